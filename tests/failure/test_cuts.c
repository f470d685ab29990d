/* Cuts between hosts that all reach the driver, and stalls that only look like them. */
#include "failure/network.h"
#include "failure/stage.h"
#include "failure/sum.h"

#include <stdio.h>

#define HEARTBEAT 1.0
/* Long enough for a path that is taken for cut to get a task evicted. */
#define STALL (2.5 * HEARTBEAT)

#define A "10.77.0.1"
#define B "10.77.0.2"
#define C "10.77.0.3"
#define D "10.77.0.4"
#define TASKS "!= 10.77.0.254"

enum {
    HOSTS = 4
};

enum {
    UNDER_WAY,
    CUT,
    DONE
};

static struct scene {
    const char *hosts;   /* A letter for each task. */
    const char *victims; /* Their ids, as digits. */
    const char *words;   /* In the errors of the eviction. */
    stage_body *body;
    gc_status tolerated; /* May fail collectives before the eviction does. */
    double call_timeout;
    bool is_rigid;
} scene;

static bool is_filtered[HOSTS];

static bool is_victim(gc_task_id task)
{
    return scene.victims && strchr(scene.victims, '0' + task);
}

static void run_on_own_host(int id)
{
    gc_task *task;
    gc_group *world;
    network_enter(scene.hosts[id] - 'a');
    check_ok(stage_join(id, &task));
    check_ok(gc_task_group(task, "world", &world));
    check_ok(gc_task_subscribe(task, NULL));
    stage_meet();
    scene.body(task, world);
    check(gc_task_leave(task) == (is_victim(id) ? GC_ERR_EVICTED : GC_OK));
}

/* Returns the number of tasks. No wait may last the job's timeout, so that finds no cut. */
static int start_job(struct scene given)
{
    if (!network_can_cut())
        skip();
    scene = given;
    int size = (int)strlen(scene.hosts);
    stage_open((stage_plan){.size = size,
                            .elastic = !scene.is_rigid,
                            .heartbeat_timeout = HEARTBEAT,
                            .listen = network_switch()});
    for (int id = 0; id < size; id++)
        stage_spawn(id, run_on_own_host);
    return size;
}

/* Applies an nftables rule to what arrives at `host`, until the test ends. */
static void filter(char host, const char *rule)
{
    char command[512];
    snprintf(command, sizeof command,
             "nft 'table ip cut { chain in { type filter hook input priority 0; iif eth0 %s; }; }'",
             rule);
    network_run(host - 'a', command);
    is_filtered[host - 'a'] = true;
}

static int mend(void **state)
{
    (void)state;
    for (int host = 0; host < HOSTS; host++) {
        if (is_filtered[host])
            network_mend(host);
        is_filtered[host] = false;
    }
    return 0;
}

static void check_eviction(gc_task *task, gc_status status)
{
    check_error(status, is_victim(gc_task_self(task)) ? GC_ERR_EVICTED : GC_ERR_MEMBERSHIP,
                "was evicted: it could not reach task ");
    check(!scene.words || strstr(gc_last_error(), scene.words));
}

static void check_events(gc_task *task)
{
    for (size_t seen = 0; seen < strlen(scene.victims);) {
        gc_task_event event = {.struct_size = sizeof event};
        check_ok(gc_task_next_event(task, 20, &event));
        check((event.state == GC_TASK_EVICTED) == is_victim(event.task));
        seen += is_victim(event.task);
    }
}

/* It uses every pair, and has the scene's timeout. */
static gc_status exchange(gc_group *world)
{
    int sent[STAGE_TASKS] = {0}, received[STAGE_TASKS];
    return gc_run(world, &(gc_collective){.struct_size = sizeof(gc_collective),
                                          .kind = GC_ALLTOALL,
                                          .send = sent,
                                          .recv = received,
                                          .count = 1,
                                          .type = GC_INT32,
                                          .timeout = scene.call_timeout});
}

/* An elastic program's loop, until the group is down to the survivors and works. */
static void work_through_cut(gc_task *task, gc_group *world)
{
    int survivors = (int)(strlen(scene.hosts) - strlen(scene.victims));
    double deadline = gc_running_time() + stage->plan.timeout;
    for (int step = 0; gc_group_size(world) > survivors; step++) {
        check(gc_running_time() < deadline);
        gc_status status = exchange(world);
        if (status == GC_OK)
            status = checked_sum(world, step, SUM_MEBIBYTE);
        if (status == GC_OK && step == 0)
            cue_give(UNDER_WAY);
        if (status == GC_OK)
            continue;
        if (status != scene.tolerated)
            check_eviction(task, status);
        status = gc_group_update(world, NULL);
        if (status != GC_OK) {
            check(is_victim(gc_task_self(task)));
            check_eviction(task, status);
            return;
        }
    }
    check(!is_victim(gc_task_self(task)));
    check_ok(checked_sum(world, 0, SUM_MEBIBYTE));
    check_events(task);
}

static void work_after_cut(gc_task *task, gc_group *world)
{
    cue_await(CUT, 1);
    work_through_cut(task, world);
}

static void cut_before_contact(struct scene given, char host, const char *rule)
{
    given.body = given.body ? given.body : work_after_cut;
    start_job(given);
    filter(host, rule);
    cue_give(CUT);
    stage_close();
}

static void cut_in_transfer(struct scene given, char host, const char *rule)
{
    given.body = given.body ? given.body : work_through_cut;
    cue_await(UNDER_WAY, start_job(given));
    filter(host, rule);
    cue_give(CUT);
    stage_close();
}

static void of_two_that_never_connect_task_0_stays(void **state)
{
    (void)state;
    cut_before_contact(
        (struct scene){.hosts = "abc", .victims = "2", .words = "reach task 0 for 1 s (no answer)"},
        'a', "ip saddr " C " drop");
}

static void a_task_cut_from_many_in_a_transfer_goes_alone(void **state)
{
    (void)state;
    cut_in_transfer((struct scene){.hosts = "abcd", .victims = "0"}, 'a',
                    "ip saddr " TASKS " drop");
}

static void resets_that_go_on_are_a_cut(void **state)
{
    (void)state;
    cut_in_transfer((struct scene){.hosts = "abc",
                                   .victims = "1",
                                   .words = "(connections are refused)",
                                   .tolerated = GC_ERR_TRANSPORT},
                    'b', "ip saddr " TASKS " tcp flags & rst == 0 reject with tcp reset");
}

static void a_host_that_is_said_to_be_unreachable_is_cut(void **state)
{
    (void)state;
    cut_before_contact((struct scene){.hosts = "ab", .victims = "1", .tolerated = GC_ERR_TRANSPORT},
                       'b', "ip saddr " A " reject with icmp type admin-prohibited");
}

static void of_two_hosts_the_one_with_fewer_tasks_goes(void **state)
{
    (void)state;
    cut_in_transfer((struct scene){.hosts = "ababbc", .victims = "02"}, 'b', "ip saddr " A " drop");
}

static void several_cuts_cost_the_fewest_tasks(void **state)
{
    (void)state;
    start_job((struct scene){.hosts = "abcd", .victims = "13", .body = work_after_cut});
    filter('a', "ip saddr " B " drop");
    filter('c', "ip saddr { " B ", " D " } drop");
    cue_give(CUT);
    stage_close();
}

static void a_cut_is_found_although_every_wait_times_out_sooner(void **state)
{
    (void)state;
    const char *rules[] = {"ip saddr " A " drop",
                           "ip saddr " A " tcp flags & rst == 0 reject with tcp reset"};
    for (int i = 0; i < 2; i++) {
        cut_before_contact(
            (struct scene){
                .hosts = "ab", .victims = "1", .tolerated = GC_ERR_TIMEOUT, .call_timeout = 0.2},
            'b', rules[i]);
        mend(NULL);
    }
}

static gc_status send_or_receive(gc_group *world, size_t size)
{
    static char bytes[4 << 20];
    return gc_group_rank(world) == 0 ? gc_send(world, 1, 0, bytes, size)
                                     : gc_receive(world, 0, 0, bytes, size, NULL);
}

/* Task 0 sends to task 1, and any others only wait. */
static void send_through_cut(gc_task *task, gc_group *world)
{
    gc_status status = GC_OK;
    for (int step = 0; gc_task_self(task) < 2 && status == GC_OK; step++) {
        status = send_or_receive(world, step % 2 ? 4 << 20 : 8);
        if (step == 1)
            cue_give(UNDER_WAY);
    }
    if (gc_task_self(task) < 2)
        check_eviction(task, status);
    else
        cue_give(UNDER_WAY);
    if (!is_victim(gc_task_self(task)))
        check_events(task);
}

static void send_after_cut(gc_task *task, gc_group *world)
{
    cue_await(CUT, 1);
    send_through_cut(task, world);
}

static void messages_find_a_cut_in_a_transfer(void **state)
{
    (void)state;
    cut_in_transfer((struct scene){.hosts = "abc", .victims = "1", .body = send_through_cut}, 'a',
                    "ip saddr " B " drop");
}

static void messages_find_which_end_is_cut_from_all(void **state)
{
    (void)state;
    cut_before_contact((struct scene){.hosts = "abc", .victims = "0", .body = send_after_cut}, 'a',
                       "ip saddr " TASKS " drop");
}

static void messages_find_resets_that_go_on(void **state)
{
    (void)state;
    cut_in_transfer((struct scene){.hosts = "ab", .victims = "1", .body = send_through_cut}, 'b',
                    "ip saddr " A " tcp flags & rst == 0 reject with tcp reset");
}

static void collectives_and_messages_find_a_missing_route(void **state)
{
    (void)state;
    for (int turn = 0; turn < 2; turn++) {
        start_job((struct scene){.hosts = "ab",
                                 .victims = "1",
                                 .words = "(no route)",
                                 .body = turn ? send_after_cut : work_after_cut,
                                 .tolerated = GC_ERR_TRANSPORT});
        network_run(0, "ip route add unreachable " B);
        cue_give(CUT);
        stage_close();
        network_run(0, "ip route del unreachable " B);
    }
}

static void time_out_until_told_why(gc_task *task, gc_group *world)
{
    (void)task;
    cue_await(CUT, 1);
    for (int epoch = 0;; epoch++) {
        check(epoch < 10 && exchange(world) == GC_ERR_TIMEOUT);
        bool is_told = strstr(gc_last_error(), "; task 0 cannot reach task 1 (no answer)");
        check_ok(gc_group_update(world, NULL));
        check(gc_group_size(world) == 2);
        check_ok(gc_group_agree(world, is_told, &is_told));
        if (is_told)
            return;
    }
}

static void a_job_that_is_not_elastic_times_out_and_names_the_cut(void **state)
{
    (void)state;
    cut_before_contact((struct scene){.hosts = "ab",
                                      .body = time_out_until_told_why,
                                      .call_timeout = STALL,
                                      .is_rigid = true},
                       'b', "ip saddr " A " drop");
}

/* The lower rank connects, which in this subgroup is the higher task. */
static void wait_for_late_rank(gc_task *task, gc_group *world)
{
    gc_group *reversed;
    cue_await(CUT, 1);
    check_ok(gc_group_split_by_key(world, 0, -gc_task_self(task), &reversed));
    check_ok(exchange(reversed));
    if (gc_task_self(task) == 1)
        pause_for(STALL);
    check_ok(checked_sum(reversed, 0, (size_t)4 * SUM_MEBIBYTE));
}

static void a_late_rank_stays_behind_a_firewall_that_admits_only_the_needed(void **state)
{
    (void)state;
    cut_before_contact((struct scene){.hosts = "abc", .body = wait_for_late_rank}, 'b',
                       "ip saddr " A " tcp flags & (syn | ack) == syn drop");
}

/* Every epoch's end closes the endpoints that are being checked. */
static void time_out_for_late_rank(gc_task *task, gc_group *world)
{
    for (int epoch = 0; epoch < 12; epoch++) {
        gc_status status = exchange(world);
        while (gc_task_self(task) == 0 && gc_group_status(world) == GC_OK)
            pause_for(0.002);
        while (status == GC_OK)
            status = exchange(world);
        check(status == GC_ERR_TIMEOUT);
        check_ok(gc_group_update(world, NULL));
    }
    check(gc_group_size(world) == 3);
}

static void timeouts_in_every_epoch_for_a_late_rank_evict_nobody(void **state)
{
    (void)state;
    start_job((struct scene){.hosts = "abc", .body = time_out_for_late_rank, .call_timeout = 0.2});
    stage_close();
}

static void compute(gc_status status, void *context)
{
    (void)context;
    check_ok(status);
    cue_give(UNDER_WAY);
    pause_for(STALL);
    cue_give(DONE);
}

/* Callbacks run on the threads that move messages, so task 1 answers none meanwhile. */
static void send_to_busy_task(gc_task *task, gc_group *world)
{
    if (gc_task_self(task) == 1) {
        gc_collective receive = {.struct_size = sizeof receive,
                                 .kind = GC_RECEIVE,
                                 .type = GC_UINT8,
                                 .tag = 1,
                                 .on_done = compute};
        check_ok(gc_start(world, &receive, NULL));
        cue_await(DONE, 1);
    } else {
        check_ok(gc_send(world, 1, 1, "", 0));
        cue_await(UNDER_WAY, 1);
    }
    check_ok(send_or_receive(world, 4 << 20));
    check_ok(gc_barrier(world));
}

static void a_task_that_computes_in_a_callback_stays(void **state)
{
    (void)state;
    start_job((struct scene){.hosts = "ab", .body = send_to_busy_task});
    stage_close();
}

static void sum_and_send(gc_task *task, gc_group *world)
{
    (void)task;
    cue_await(CUT, 1);
    check_ok(checked_sum(world, 0, SUM_MEBIBYTE / 4));
    check_ok(send_or_receive(world, 300 << 10));
    check_ok(gc_barrier(world));
}

static void a_slow_link_is_no_cut(void **state)
{
    (void)state;
    start_job((struct scene){.hosts = "ab", .body = sum_and_send});
    network_run(0, "tc qdisc add dev eth0 root tbf rate 1mbit burst 4k latency 100ms");
    cue_give(CUT);
    stage_close();
    network_run(0, "tc qdisc del dev eth0 root");
}

static void reset_and_linger(gc_task *task, gc_group *world)
{
    check_ok(exchange(world));
    check_ok(send_or_receive(world, 8));
    stage_meet();
    if (gc_task_self(task) == 1)
        network_reset_own_connections();
    stage_meet();
    check_ok(send_or_receive(world, 8));
    check(gc_barrier(world) == GC_ERR_TRANSPORT);
    pause_for(STALL);
    recover_from(world, -1);
}

static void one_reset_is_no_cut(void **state)
{
    (void)state;
    start_job((struct scene){.hosts = "ab", .body = reset_and_linger});
    stage_close();
}

static void wait_through_suspension(gc_task *task, gc_group *world)
{
    check_ok(exchange(world));
    cue_give(UNDER_WAY);
    if (gc_task_self(task) == 1)
        cue_await(DONE, 1);
    check_ok(checked_sum(world, 0, 1));
}

static void a_job_that_is_suspended_during_a_stall_goes_on(void **state)
{
    (void)state;
    cue_await(UNDER_WAY, start_job((struct scene){.hosts = "ab", .body = wait_through_suspension}));
    pause_for(0.7);
    const pid_t processes[] = {stage->driver, stage->tasks[0], stage->tasks[1]};
    for (int i = 0; i < 3; i++)
        stage_freeze(processes[i]);
    pause_for(1.5 * HEARTBEAT);
    for (int i = 0; i < 3; i++)
        check(kill(processes[i], SIGCONT) == 0);
    pause_for(0.5);
    cue_give(DONE);
    stage_close();
}

static int prepare(void **state)
{
    (void)state;
    network_prepare(HOSTS);
    return 0;
}

#define TEST(name) cmocka_unit_test_teardown(name, mend)

/* Each half is a test of its own, so that they can run side by side. */
int main(int count, char **arguments)
{
    const struct CMUnitTest cuts[] = {
        TEST(of_two_that_never_connect_task_0_stays),
        TEST(a_task_cut_from_many_in_a_transfer_goes_alone),
        TEST(resets_that_go_on_are_a_cut),
        TEST(a_host_that_is_said_to_be_unreachable_is_cut),
        TEST(of_two_hosts_the_one_with_fewer_tasks_goes),
        TEST(several_cuts_cost_the_fewest_tasks),
        TEST(a_cut_is_found_although_every_wait_times_out_sooner),
        TEST(messages_find_a_cut_in_a_transfer),
        TEST(messages_find_which_end_is_cut_from_all),
        TEST(messages_find_resets_that_go_on),
        TEST(collectives_and_messages_find_a_missing_route),
    };
    const struct CMUnitTest stalls[] = {
        TEST(a_job_that_is_not_elastic_times_out_and_names_the_cut),
        TEST(a_late_rank_stays_behind_a_firewall_that_admits_only_the_needed),
        TEST(timeouts_in_every_epoch_for_a_late_rank_evict_nobody),
        TEST(a_task_that_computes_in_a_callback_stays),
        TEST(a_slow_link_is_no_cut),
        TEST(one_reset_is_no_cut),
        TEST(a_job_that_is_suspended_during_a_stall_goes_on),
    };
    if (count > 1 && strcmp(arguments[1], "stalls") == 0)
        return cmocka_run_group_tests(stalls, prepare, NULL);
    return cmocka_run_group_tests(cuts, prepare, NULL);
}
