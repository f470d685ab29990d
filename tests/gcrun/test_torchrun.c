/* The variables that scripts written for torchrun read. */
#include "shell.h"

#define POD                                                                                        \
    "RANK=0 WORLD_SIZE=1 LOCAL_RANK=5 LOCAL_WORLD_SIZE=6 GROUP_RANK=7 GROUP_WORLD_SIZE=8 "         \
    "ROLE_NAME=outer MASTER_ADDR=outer MASTER_PORT=1 TORCHELASTIC_RUN_ID=outer "                   \
    "TORCHELASTIC_USE_AGENT_STORE=True TORCHELASTIC_ERROR_FILE=outer "
#define RANKS                                                                                      \
    "echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK/$GROUP_WORLD_SIZE "          \
    "$ROLE_NAME $ROLE_RANK/$ROLE_WORLD_SIZE"
#define RUN                                                                                        \
    "echo $MASTER_ADDR ${TORCHELASTIC_RUN_ID%%-*} "                                                \
    "$TORCHELASTIC_RESTART_COUNT/$TORCHELASTIC_MAX_RESTARTS $TORCHELASTIC_USE_AGENT_STORE "        \
    "$TORCHELASTIC_ERROR_FILE $OMP_NUM_THREADS"

static void check_output(const char *command, const char *expected)
{
    assert_string_equal(shell_run(command, 0)->out, expected);
}

static void inherited_variables_are_overridden(void **state)
{
    (void)state;
    check_output(POD "gcrun -n 2 sh -c '" RANKS "' | sort",
                 "0/2 0/2 0/1 default 0/2\n1/2 1/2 0/1 default 1/2\n");
    check_output(POD "OMP_NUM_THREADS= gcrun -n 2 sh -c '" RUN "' | uniq", "127.0.0.1 gcrun 0/0\n");
    check_output("gcrun -n 1 --listen 127.0.0.2 printenv MASTER_ADDR", "127.0.0.2\n");
    check_output("GC_TOKEN=sesame gcrun -n 1 env | grep sesame", "GC_TOKEN=sesame\n");
}

static void servers_have_a_role_of_their_own(void **state)
{
    (void)state;
    check_output("gcrun -n 2 --servers 1 sh -c '" RANKS "' | sort",
                 "0/3 0/3 0/1 worker 0/2\n1/3 1/3 0/1 worker 1/2\n2/3 2/3 0/1 server 0/1\n");
}

static void a_replacement_has_the_lost_tasks_ranks(void **state)
{
    (void)state;
    check_output("gcrun -n 2 --elastic --restarts 3 sh -c '[ $GC_TASK_ID = 1 ] && exit 1; " RANKS
                 " $GC_TASK_ID $TORCHELASTIC_RESTART_COUNT/$TORCHELASTIC_MAX_RESTARTS' | sort",
                 "0/2 0/2 0/1 default 0/2 0 0/3\n1/2 1/2 0/1 default 1/2 2 1/3\n");
}

/* A second gcrun's driver stands in for PyTorch's store. */
static void a_task_can_listen_at_the_master_port(void **state)
{
    (void)state;
    check_output(POD "gcrun -n 3 printenv MASTER_PORT | uniq | grep -cvx 1", "1\n");
    check_output("gcrun -n 1 sh -c 'gcrun -n 2 --listen $MASTER_ADDR:$MASTER_PORT actor world sum'",
                 "sum 1 of 2\nsum 1 of 2\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        shell_test(inherited_variables_are_overridden),
        shell_test(servers_have_a_role_of_their_own),
        shell_test(a_replacement_has_the_lost_tasks_ranks),
        shell_test(a_task_can_listen_at_the_master_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
