/* The variables that scripts written for torchrun read. */
#include "shell.h"
#include "support/port.h"

#include <unistd.h>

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

#define MASTER "echo $MASTER_ADDR $MASTER_PORT $TORCHELASTIC_RUN_ID >>masters"

static void joined_tasks_have_their_ranks_before_they_join(void **state)
{
    (void)state;
    shell *first = shell_start_job("gcrun -n 1 --size 5 --job-file job sh -c '" RANKS ";" MASTER
                                   "; actor world'");
    shell *second = shell_start("cp job copy; " POD "gcrun --join copy -n 2 sh -c '" RANKS
                                ";" MASTER "; actor await=go world rank'");
    shell_await(second, "default", 2);
    /* These come first, and so would otherwise get the lowest ids. */
    shell *third = shell_start("gcrun --join job -n 2 sh -c '" RANKS ";" MASTER
                               "; sleep 0.$((2 - LOCAL_RANK)); actor say=here world rank'");
    shell_await(third, "here", 2);
    shell_check_error("gcrun --join job -n 1 true", 1, "room for 0 more of its 5 tasks");
    shell_run("touch go", 0);

    assert_string_equal(shell_finish(first, 0)->out, "0/5 0/1 0/ default 0/5\n");
    static const char *const lines[] = {
        "1/5 0/2 1/ default 1/5", "2/5 1/2 1/ default 2/5", "RANK=1 is 1", "RANK=2 is 2",
        "3/5 0/2 2/ default 3/5", "4/5 1/2 2/ default 4/5", "RANK=3 is 3", "RANK=4 is 4"};
    shell_finish(second, 0);
    shell_finish(third, 0);
    for (int i = 0; i < 8; i++)
        check_contains((i < 4 ? second : third)->out, lines[i]);
    check_output("uniq -c masters | awk '{ print $1, $2, NF }'", "5 127.0.0.1 4\n");
}

static void gcruns_that_join_at_once_share_out_the_ranks(void **state)
{
    (void)state;
    shell *driver = shell_start_job("gcrun --failover --driver-only -n 10 --job-file job");
    check_output("(for n in 1 2 3 4; do gcrun --join job -n $n actor world rank & done; wait) |"
                 "grep -c 'RANK=\\(.\\) is \\1'",
                 "10\n");
    shell_finish(driver, 0);
}

static void ranks_that_were_not_used_go_to_the_next_gcrun(void **state)
{
    (void)state;
    shell *first = shell_start_job("gcrun -n 1 --size 2 --job-file job actor world");
    shell_run("gcrun --join job -n 1 ./misspelt", 127);
    shell *killed = shell_start("exec gcrun --join job -n 1 actor say=here await=never");
    shell_await(killed, "here", 1);
    shell_kill(killed);
    check_output(
        "gcrun --join job -n 1 sh -c 'echo $GROUP_RANK; GC_LAUNCHER=auto actor world rank'",
        "1\nRANK=1 is 1\n");
    shell_finish(first, 0);
}

static void added_tasks_are_never_rank_0_or_alone(void **state)
{
    (void)state;
    shell *first = shell_start_job("gcrun -n 1 --elastic --job-file job actor world serve=stop");
    shell_await(first, "size 1", 1);
    check_output("gcrun --join job -n 2 sh -c '" RANKS "' | sort",
                 "1/3 0/2 1/ default 1/3\n2/3 1/2 1/ default 2/3\n");
    shell *second = shell_start("gcrun --join job -n 1 actor world rank serve=stop");
    shell_await(second, "RANK=1 is 1", 1);
    check_output("gcrun --join job -n 1 printenv RANK WORLD_SIZE", "2\n3\n");
    shell_run("touch stop", 0);
    shell_finish(second, 0);
    shell_finish(first, 0);
}

static void a_joined_replacement_has_the_lost_tasks_ranks(void **state)
{
    (void)state;
    shell *first =
        shell_start_job("gcrun -n 1 --size 2 --elastic --job-file job actor world until=2");
    check_output(
        "gcrun --join job -n 1 --restarts 2 sh -c 'echo $RANK $LOCAL_RANK;"
        "case $TORCHELASTIC_RESTART_COUNT in 0) exit 1;; 1) exec actor world rank kill;; esac;"
        "actor world until=2 rank'",
        "1 0\n1 0\nRANK=1 is 1\n1 0\nRANK=1 is 1\n");
    shell_finish(first, 0);
}

static void a_job_file_need_not_have_the_master_port(void **state)
{
    (void)state;
    int reservation = test_reserve_port("LISTEN", "127.0.0.1:");
    shell *first =
        shell_start_job("gcrun -n 1 --size 2 --listen $LISTEN --job-file job actor world");
#define WITH_PORT(text) "sed 's/, .master_port[^}]*/" text "/' job >copy; gcrun --join copy -n 1 "
    shell_check_error(WITH_PORT(", \"master_port\": 65536") "true", 1, "not a job file");
    check_output(WITH_PORT("") "sh -c 'echo $MASTER_PORT; actor world'", "29500\n");
    shell_finish(first, 0);
    shell_check_error("GC_TIMEOUT=0.1 gcrun --join copy -n 1 true", 1,
                      "cannot join the job in copy");
    close(reservation);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        shell_test(inherited_variables_are_overridden),
        shell_test(servers_have_a_role_of_their_own),
        shell_test(a_replacement_has_the_lost_tasks_ranks),
        shell_test(a_task_can_listen_at_the_master_port),
        shell_test(joined_tasks_have_their_ranks_before_they_join),
        shell_test(gcruns_that_join_at_once_share_out_the_ranks),
        shell_test(ranks_that_were_not_used_go_to_the_next_gcrun),
        shell_test(added_tasks_are_never_rank_0_or_alone),
        shell_test(a_joined_replacement_has_the_lost_tasks_ranks),
        shell_test(a_job_file_need_not_have_the_master_port),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
