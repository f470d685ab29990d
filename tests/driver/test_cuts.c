/* The driver's handling of cuts, against tasks and a network that exist only in simulated time. */
#include "support/check.h"
#include "support/graphs.h"

#include "base/array.h"
#include "driver/job.h"

#include <stdio.h>

#define HEARTBEAT (10 * GC_SECOND)
#define STEP (50 * GC_MILLISECOND)
#define REPORT_PERIOD (700 * GC_MILLISECOND)

enum {
    WORLD = 1,
    MOST_TASKS = 2048,
    MOST_STALLS = 16
};

typedef struct answer {
    gc_time due;
    gc_task_id sender;
    gc_message message;
} answer;

static struct world {
    gc_job *job;
    int size;
    gc_time now, began;
    uint32_t group; /* That the stalls are in. */
    gc_edge stalls[MOST_STALLS];
    int stall_count;
    uint8_t is_cut[MOST_TASKS][MOST_TASKS / 8];
    gc_check_outcome symptom;
    gc_time round_trip;
    bool reopens_when_checked;
    gc_task_id frozen;
    GC_ARRAY(answer) answers;

    int checks, evictions;
    gc_time evicted_at[MOST_TASKS];
    char fatal[GC_ERROR_TEXT_SIZE], revocation[GC_ERROR_TEXT_SIZE], news[GC_ERROR_TEXT_SIZE];
} world;

static void answer_after(gc_time delay, gc_task_id task, const gc_message *asked, int outcome)
{
    gc_message message = {
        .type = GC_MSG_CHECKED, .call = asked->call, .task = asked->task, .value = outcome};
    if (task != world.frozen)
        check(gc_array_push(&world.answers, (answer){world.now + delay, task, message}));
}

static void carry_out_check(gc_task_id task, const gc_message *asked)
{
    gc_time length = (gc_time)asked->step;
    world.checks++;
    if (!asked->body_size) {
        answer_after(0, task, asked, GC_CHECK_ALIVE);
    } else if (world.is_cut[task][asked->task / 8] >> asked->task % 8 & 1) {
        if (world.symptom == GC_CHECK_REFUSED)
            answer_after(0, task, asked, GC_CHECK_REFUSING);
        answer_after(length, task, asked, world.symptom);
    } else if (world.round_trip > length) {
        answer_after(length, task, asked, GC_CHECK_SILENT);
    } else {
        answer_after(world.round_trip, task, asked, GC_CHECK_REACHED);
    }
}

static void send_down(void *context, gc_task_id task, const gc_message *message)
{
    (void)context;
    char *kept = message->type == GC_MSG_FATAL     ? world.fatal
                 : message->type == GC_MSG_REVOKE  ? world.revocation
                 : message->type == GC_MSG_CUT_OFF ? world.news
                                                   : NULL;
    if (kept)
        snprintf(kept, GC_ERROR_TEXT_SIZE, "%s", (const char *)message->body);
    check(message->type != GC_MSG_FATAL || message->value == GC_ERR_EVICTED);
    if (message->type == GC_MSG_CHECK)
        carry_out_check(task, message);
}

static void note_event(void *context, gc_task_id task, gc_task_state state)
{
    (void)context;
    if (state == GC_TASK_EVICTED) {
        world.evicted_at[task] = world.now - world.began;
        world.evictions++;
    }
}

static void tell(gc_task_id task, gc_message message)
{
    check_ok(gc_job_receive(world.job, task, &message, world.now));
}

static void publish(gc_task_id task)
{
    tell(task, (gc_message){.type = GC_MSG_PUBLISH,
                            .group = world.group,
                            .body = &world.now,
                            .body_size = sizeof world.now});
}

static void end_job(void)
{
    gc_job_free(world.job);
    free(world.answers.items);
    memset(&world, 0, sizeof world);
}

/* Each task is on a host of its own. The first `published` have an endpoint for `group`. */
static void start_job(int size, bool elastic, uint32_t group, int published)
{
    end_job();
    world.size = size;
    world.now = world.began = GC_SECOND;
    world.group = group;
    world.symptom = GC_CHECK_SILENT;
    world.frozen = -1;
    gc_job_config config = {.size = size,
                            .min_size = size,
                            .elastic = elastic,
                            .send = send_down,
                            .event = note_event,
                            .heartbeat_timeout = HEARTBEAT};
    check_ok(gc_job_create(&config, &world.job));
    for (gc_task_id task = 0; task < size; task++) {
        check_ok(gc_job_admit(world.job, &(gc_placement){.host = task}, 0, &(int){task}));
        tell(task, (gc_message){.type = GC_MSG_READY});
    }
    gc_wire_group spec = {.name = "world"};
    for (gc_task_id task = 0; task < size; task++) {
        tell(task, (gc_message){
                       .type = GC_MSG_ENTER, .call = 1, .body = &spec, .body_size = sizeof spec});
        if (task < published)
            publish(task);
    }
}

static void block(gc_task_id from, gc_task_id to)
{
    world.is_cut[from][to / 8] |= 1 << to % 8;
}

static void cut(gc_task_id one, gc_task_id other)
{
    block(one, other);
    block(other, one);
}

/* The second task will report, again and again, that it waits for the first. */
static void stall(gc_task_id one, gc_task_id other)
{
    world.stalls[world.stall_count++] = (gc_edge){{one, other}};
}

static void deliver_answers(void)
{
    for (int i = world.answers.count - 1; i >= 0; i--) {
        answer next = world.answers.items[i];
        if (next.due > world.now)
            continue;
        gc_array_drop(&world.answers, i);
        if (world.reopens_when_checked && next.message.value == GC_CHECK_REFUSING)
            publish(next.message.task);
        tell(next.sender, next.message);
    }
}

static void run_for(gc_time duration)
{
    for (gc_time end = world.now + duration; world.now < end; world.now += STEP) {
        deliver_answers();
        for (int i = 0; i < world.stall_count && (world.now - world.began) % REPORT_PERIOD == 0;
             i++)
            tell(world.stalls[i].ends[1], (gc_message){.type = GC_MSG_SUSPECT,
                                                       .group = world.group,
                                                       .task = world.stalls[i].ends[0]});
        gc_job_tick(world.job, world.now);
    }
}

static void check_only_victim(gc_task_id task, gc_time latest)
{
    assert_int_equal(world.evictions, 1);
    assert_in_range(world.evicted_at[task], HEARTBEAT, latest);
    assert_int_equal(gc_job_task_state(world.job, task), GC_TASK_EVICTED);
}

static void the_victims_are_a_minimum_cover_and_go_at_once(void **state)
{
    (void)state;
    for (int seed = 0; seed < 300; seed++) {
        int size = 2 + seed % 11;
        start_job(size, true, WORLD, size);
        world.symptom = GC_CHECK_SILENT + seed % 3;
        gc_edge edges[66];
        int count = draw_graph(seed, size, 10 + seed % 71, edges), component[12];
        for (int task = 0; task < size; task++)
            component[task] = task;
        for (int i = 0; i < count; i++) {
            cut(edges[i].ends[0], edges[i].ends[1]);
            int joined = component[edges[i].ends[1]], into = component[edges[i].ends[0]];
            if (joined != into) /* The others are left for the survey to find. */
                stall(edges[i].ends[0], edges[i].ends[1]);
            for (int task = 0; task < size; task++)
                component[task] = component[task] == joined ? into : component[task];
        }
        run_for(3 * HEARTBEAT);
        uint32_t expected = cover_by_brute_force(size, edges, count);
        for (int task = 0; task < size; task++) {
            gc_time when = expected >> task & 1 ? world.evicted_at[__builtin_ctz(expected)] : 0;
            if (world.evicted_at[task] != when || (when > 0) != (expected >> task & 1))
                fail_msg("seed %d: task %d of %d", seed, task, size);
        }
    }
}

static void everyone_is_told_why_within_a_quarter_more_than_the_heartbeat_timeout(void **state)
{
    (void)state;
    start_job(4, true, WORLD, 4);
    tell(0, (gc_message){.type = GC_MSG_WATCH, .task = 1});
    cut(1, 2);
    cut(1, 3);
    stall(1, 2);
    run_for(3 * HEARTBEAT);
    check_only_victim(1, HEARTBEAT * 5 / 4);
    assert_string_equal(world.fatal, "task 1 was evicted: it could not reach task 2, task 3 for "
                                     "10 s (no answer)");
    assert_string_equal(world.news, world.fatal);
    assert_string_equal(world.revocation,
                        "rank 1 (task 1) of group \"world\" was evicted: it could "
                        "not reach task 2, task 3 for 10 s (no answer)");
}

static void one_stall_uncovers_two_whole_sides(void **state)
{
    (void)state;
    start_job(7, true, WORLD, 7);
    for (int low = 0; low < 4; low++)
        for (int high = 4; high < 7; high++)
            cut(low, high);
    stall(3, 4);
    run_for(2 * HEARTBEAT);
    assert_int_equal(world.evictions, 3);
    check(world.evicted_at[4] && world.evicted_at[5] && world.evicted_at[6]);
}

static void a_cut_that_spreads_is_judged_as_it_is_in_the_end(void **state)
{
    (void)state;
    start_job(4, true, WORLD, 4);
    cut(1, 3);
    stall(1, 3);
    run_for(HEARTBEAT / 2);
    cut(1, 2);
    run_for(2 * HEARTBEAT);
    check_only_victim(1, 2 * HEARTBEAT);
}

static void a_task_cut_from_thousands_goes_after_a_bounded_survey(void **state)
{
    (void)state;
    start_job(MOST_TASKS, true, WORLD, MOST_TASKS);
    for (int other = 1; other < MOST_TASKS; other++)
        cut(0, other);
    for (int other = 1; other < MOST_TASKS; other *= 2)
        stall(0, other);
    run_for(2 * HEARTBEAT);
    check_only_victim(0, 2 * HEARTBEAT);
    assert_in_range(world.checks, MOST_TASKS, 100 * MOST_TASKS);
}

static void a_cut_from_members_that_have_no_endpoint_yet_counts(void **state)
{
    (void)state;
    start_job(4, true, WORLD, 2);
    for (int other = 1; other < 4; other++)
        cut(0, other);
    stall(0, 1);
    run_for(3 * HEARTBEAT);
    check_only_victim(0, HEARTBEAT * 5 / 2);
}

static void of_two_that_exchange_messages_the_worse_off_goes(void **state)
{
    (void)state;
    start_job(4, true, GC_NO_GROUP, 2);
    for (int other = 1; other < 4; other++)
        cut(0, other);
    stall(0, 1);
    run_for(2 * HEARTBEAT);
    check_only_victim(0, HEARTBEAT * 5 / 4);
}

static void tasks_that_do_not_talk_may_stay_apart(void **state)
{
    (void)state;
    start_job(5, true, GC_NO_GROUP, 5);
    for (int worker = 2; worker < 5; worker++)
        for (int other = 1; other < worker; other++)
            cut(worker, other);
    cut(0, 2);
    stall(0, 2);
    run_for(4 * HEARTBEAT);
    check_only_victim(2, HEARTBEAT * 5 / 4);
}

/* A pair that stalls, for a test to spoil the path of. */
static void start_pair(bool elastic, uint32_t group)
{
    start_job(2, elastic, group, 2);
    stall(0, 1);
}

static void check_nobody_goes(void)
{
    run_for(10 * HEARTBEAT);
    check(world.checks > 0);
    assert_int_equal(world.evictions, 0);
}

static void a_late_task_is_checked_seldom_and_then_forgotten(void **state)
{
    (void)state;
    start_pair(true, WORLD);
    check_nobody_goes();
    assert_in_range(world.checks, 20, 40);
    world.stall_count = 0;
    run_for(7 * HEARTBEAT);
    check(gc_job_tick(world.job, world.now) == GC_FOREVER);
}

static void outages_that_are_shorter_do_not_add_up(void **state)
{
    (void)state;
    start_pair(true, WORLD);
    for (int outage = 0; outage < 20; outage++) {
        cut(0, 1);
        run_for(HEARTBEAT * 7 / 8 - STEP);
        memset(world.is_cut, 0, 2 * sizeof *world.is_cut);
        run_for(HEARTBEAT / 2 + outage * STEP);
    }
    check_nobody_goes();
}

static void a_long_round_trip_is_no_cut(void **state)
{
    (void)state;
    start_pair(true, WORLD);
    world.round_trip = HEARTBEAT / 2;
    check_nobody_goes();
}

static void a_direction_in_which_nobody_connects_may_be_blocked(void **state)
{
    (void)state;
    start_pair(true, WORLD);
    block(1, 0);
    check_nobody_goes();
}

static void the_refusals_of_closed_endpoints_do_not_count(void **state)
{
    (void)state;
    start_pair(true, GC_NO_GROUP);
    cut(0, 1);
    world.symptom = GC_CHECK_REFUSED;
    world.reopens_when_checked = true;
    check_nobody_goes();
}

static void a_task_that_cannot_check_proves_nothing(void **state)
{
    (void)state;
    start_pair(true, WORLD);
    cut(0, 1);
    world.symptom = GC_CHECK_UNKNOWN;
    check_nobody_goes();
}

static void a_task_that_the_driver_cannot_reach_either_is_left_to_the_heartbeats(void **state)
{
    (void)state;
    start_job(2, true, WORLD, 2);
    stall(1, 0);
    cut(0, 1);
    world.frozen = 1;
    check_nobody_goes();
}

static void a_job_that_is_not_elastic_only_names_the_cut(void **state)
{
    (void)state;
    start_pair(false, WORLD);
    cut(0, 1);
    check_nobody_goes();
    tell(1, (gc_message){.type = GC_MSG_STALLED, .group = WORLD, .step = GC_SECOND});
    run_for(GC_SECOND);
    check(strstr(world.revocation, "; task 0 cannot reach task 1 (no answer)"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_victims_are_a_minimum_cover_and_go_at_once),
        cmocka_unit_test(everyone_is_told_why_within_a_quarter_more_than_the_heartbeat_timeout),
        cmocka_unit_test(one_stall_uncovers_two_whole_sides),
        cmocka_unit_test(a_cut_that_spreads_is_judged_as_it_is_in_the_end),
        cmocka_unit_test(a_task_cut_from_thousands_goes_after_a_bounded_survey),
        cmocka_unit_test(a_cut_from_members_that_have_no_endpoint_yet_counts),
        cmocka_unit_test(of_two_that_exchange_messages_the_worse_off_goes),
        cmocka_unit_test(tasks_that_do_not_talk_may_stay_apart),
        cmocka_unit_test(a_late_task_is_checked_seldom_and_then_forgotten),
        cmocka_unit_test(outages_that_are_shorter_do_not_add_up),
        cmocka_unit_test(a_long_round_trip_is_no_cut),
        cmocka_unit_test(a_direction_in_which_nobody_connects_may_be_blocked),
        cmocka_unit_test(the_refusals_of_closed_endpoints_do_not_count),
        cmocka_unit_test(a_task_that_cannot_check_proves_nothing),
        cmocka_unit_test(a_task_that_the_driver_cannot_reach_either_is_left_to_the_heartbeats),
        cmocka_unit_test(a_job_that_is_not_elastic_only_names_the_cut),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    end_job();
    return failures;
}
