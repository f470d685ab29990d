/* Which provider a job gets, and what the library spares each. Every task is on a host of its own.
 */
#include "network/exchange.h"
#include "network/stand_in.h"

#include <stdio.h>

enum {
    UNDER_WAY,
    LOGGED
};

static const char *settings[3]; /* GC_PROVIDER, by task. An empty one sets FI_PROVIDER=shm. */
static const char *expected;    /* NULL for TCP. */
static const char *reason;      /* That the log must give. */
static stage_body *body;

static void look_for_reason(gc_log_level level, const char *line, void *context)
{
    (void)context;
    if (level == GC_LOG_WARNING && reason && strstr(line, "the job uses TCP") &&
        strstr(line, reason))
        cue_give(LOGGED);
}

static void expect_provider(gc_task *task, const char *name)
{
    gc_network_info network = network_of(task);
    check(name ? strcmp(network.provider, name) == 0
               : strcmp(network.provider, "tcp") == 0 || strcmp(network.provider, "net") == 0);
}

static void run_task(int id)
{
    gc_task *task;
    gc_group *world;
    setenv("GC_PROVIDER", settings[id], 1);
    if (!settings[id][0])
        setenv("FI_PROVIDER", "shm", 1);
    gc_set_log(GC_LOG_WARNING, look_for_reason, NULL);
    check_ok(stage_join(id, &task));
    check_ok(gc_task_group(task, "world", &world));
    if (body)
        body(task, world);
    exchange(world);
    expect_provider(task, expected);
    check_ok(gc_task_leave(task));
}

static int reset(void **state)
{
    (void)state;
    *stand_in = (stand_in_board){0};
    expected = reason = NULL;
    body = NULL;
    return 0;
}

static void begin(stage_plan plan, const char *setting, const char *last_setting)
{
    settings[0] = settings[1] = setting;
    settings[2] = last_setting;
    plan.hosts = "abc";
    stage_open(plan);
    for (int id = 0; id < plan.size; id++)
        stage_spawn(id, run_task);
}

static void play(const char *setting)
{
    begin((stage_plan){.size = 3}, setting, setting);
    stage_close();
}

/* The others have gone to sleep by the time that it comes. */
static void come_late(gc_task *task, gc_group *world)
{
    exchange(world);
    if (gc_task_self(task) == 0)
        pause_for(0.03);
}

static void providers_that_cannot_wait_are_not_asked_to(void **state)
{
    (void)state;
    body = come_late;
    play(expected = "efa");
    play(expected = "opx");
    check(stand_in->sends > 0 && stand_in->registrations == 0);
}

static void buffers_are_registered_for_a_provider_that_insists(void **state)
{
    (void)state;
    play(expected = "pinning");
    check(stand_in->registrations > 0);
}

static void a_provider_that_passes_its_trials_is_used(void **state)
{
    (void)state;
    expected = "efa";
    play("efa,tcp");
}

static void a_provider_that_is_missing_gives_way(void **state)
{
    (void)state;
    reason = "libfabric has no provider \"absent\"";
    play("absent,tcp");
    assert_int_equal(stage->cues[LOGGED], 3);
}

static void one_task_without_it_settles_the_job_on_tcp(void **state)
{
    (void)state;
    reason = "task 2 does not offer it";
    begin((stage_plan){.size = 3}, "efa,tcp", "tcp");
    stage_close();
    assert_int_equal(stage->cues[LOGGED], 2);
}

static void chat_over_efa(gc_task *task, gc_group *world)
{
    if (gc_task_self(task) == 2)
        return;
    expect_provider(task, "efa");
    chat_until_joined(world, UNDER_WAY);
}

static void messages_move_to_tcp_for_a_joiner_and_none_is_lost(void **state)
{
    (void)state;
    body = chat_over_efa;
    begin((stage_plan){.size = 2, .elastic = true}, "efa,tcp", "tcp");
    cue_await(UNDER_WAY, 2);
    stage_spawn(2, run_task);
    stage_close();
}

static void be_refused(int id)
{
    setenv("GC_PROVIDER", "opx", 1);
    check_error(stage_join(id, &(gc_task *){NULL}), GC_ERR_DRIVER, "GC_PROVIDER differs");
}

static void a_task_that_insists_on_another_provider_is_refused(void **state)
{
    (void)state;
    body = chat_over_efa;
    expected = "efa";
    begin((stage_plan){.size = 2, .elastic = true}, "efa", "efa");
    cue_await(UNDER_WAY, 2);
    stage_spawn(2, be_refused);
    stage_reap(&stage->tasks[2]);
    stage_spawn(2, run_task);
    stage_close();
}

static void fail_on_shm(gc_task *task, gc_group *world)
{
    (void)task;
    check(gc_barrier(world) != GC_OK && strstr(gc_last_error(), "provider \"shm\" is refused"));
    _Exit(0);
}

static void shm_is_refused_by_name(void **state)
{
    (void)state;
    body = fail_on_shm;
    play("shm");
    play("");
}

static void a_provider_that_moves_nothing_fails_its_trial(void **state)
{
    (void)state;
    stand_in->is_down = true;
    reason = "nothing arrived within 5 s";
    play("efa,tcp");
    assert_int_equal(stage->cues[LOGGED], 3);
}

static void lose_the_network(gc_task *task, gc_group *world)
{
    exchange(world);
    expect_provider(task, "efa");
    stage_meet();
    stand_in->is_down = true;
    check_error(checked_sum(world, 0, 1), GC_ERR_TRANSPORT, "a trial between tasks");
    check_ok(gc_group_update(world, NULL));
}

static void a_job_whose_network_goes_down_goes_on_over_tcp(void **state)
{
    (void)state;
    body = lose_the_network;
    begin((stage_plan){.size = 3, .heartbeat_timeout = 3}, "efa,tcp", "efa,tcp");
    stage_close();
}

static void compute_for_long(gc_task *task, gc_group *world)
{
    exchange(world);
    if (gc_task_self(task) == 0)
        pause_for(4);
    check_ok(gc_barrier(world));
}

static void a_task_that_is_late_does_not_cost_the_job_its_provider(void **state)
{
    (void)state;
    body = compute_for_long;
    expected = "efa";
    begin((stage_plan){.size = 3, .heartbeat_timeout = 3}, "efa,tcp", "efa,tcp");
    stage_close();
}

#define TEST(name) cmocka_unit_test_setup(name, reset)

int main(int argc, char **argv)
{
    (void)argv;
    const struct CMUnitTest quick[] = {TEST(providers_that_cannot_wait_are_not_asked_to),
                                       TEST(buffers_are_registered_for_a_provider_that_insists),
                                       TEST(a_provider_that_passes_its_trials_is_used),
                                       TEST(a_provider_that_is_missing_gives_way),
                                       TEST(one_task_without_it_settles_the_job_on_tcp),
                                       TEST(messages_move_to_tcp_for_a_joiner_and_none_is_lost),
                                       TEST(a_task_that_insists_on_another_provider_is_refused),
                                       TEST(shm_is_refused_by_name)};
    const struct CMUnitTest slow[] = {TEST(a_provider_that_moves_nothing_fails_its_trial),
                                      TEST(a_job_whose_network_goes_down_goes_on_over_tcp),
                                      TEST(a_task_that_is_late_does_not_cost_the_job_its_provider)};
    stand_in_install();
    return argc > 1 ? cmocka_run_group_tests(slow, NULL, NULL)
                    : cmocka_run_group_tests(quick, NULL, NULL);
}
