/* The driver's trials of a preferred provider, with arrivals, answers and deaths in any order. */
#include "support/check.h"

#include "driver/job.h"

enum {
    TASKS = 24,
    HOSTS = 6
};

typedef struct task {
    bool admitted, ready, dead, started, has_reported;
    gc_message order; /* Of its trial. */
    gc_network_choice network;
    int place;
} task;

static struct {
    gc_job *job;
    task tasks[TASKS];
    int trials;
    unsigned short random[3];
} run;

static int draw(int count)
{
    return (int)((nrand48(run.random) >> 8) % count);
}

static void on_send(void *context, gc_task_id id, const gc_message *message)
{
    (void)context;
    task *own = &run.tasks[id];
    if (message->type == GC_MSG_TRIAL) {
        check(!own->order.call || !message->call); /* One at a time. */
        check(!message->call || message->task % HOSTS != id % HOSTS);
        own->order = *message;
        own->has_reported = false;
        run.trials += message->call != 0;
    } else if (message->type == GC_MSG_NETWORK) {
        own->network = message->value;
        own->place = (int)message->step;
    }
    own->started |= message->type == GC_MSG_START;
}

static void ignore_event(void *context, gc_task_id id, gc_task_state state)
{
    (void)context, (void)id, (void)state;
}

static void report(gc_task_id id, gc_status status)
{
    gc_message message = {
        .type = GC_MSG_TRIED, .call = run.tasks[id].order.call, .value = status, .step = true};
    run.tasks[id].has_reported = true;
    message = gc_message_with_text(message, status == GC_OK ? "" : "nothing arrived");
    check_ok(gc_job_receive(run.job, id, &message, 0));
}

/* Returns false if the task has nothing to do. `broken` is a host that fails its trials, or -1. */
static bool step(gc_task_id id, int broken)
{
    task *own = &run.tasks[id];
    gc_placement placement = {.host = 1 + id % HOSTS,
                              .offer = {.reach = GC_REACH_REMOTE, .preferred = 1}};
    if (own->dead || (own->ready && (!own->order.call || own->has_reported)))
        return false;
    if (!own->admitted) {
        own->admitted = true;
        check_ok(gc_job_admit(run.job, &placement, 0, &(int){id}));
    } else if (!own->ready) {
        own->ready = true;
        check_ok(gc_job_receive(run.job, id, &(gc_message){.type = GC_MSG_READY}, 0));
    } else {
        bool fails = id % HOSTS == broken || own->order.task % HOSTS == broken;
        report(id, fails ? GC_ERR_TIMEOUT : GC_OK);
    }
    return true;
}

/* Its partner finds the exchange broken before the driver knows why. */
static void kill_task(gc_task_id id)
{
    task *own = &run.tasks[id];
    if (!own->admitted || own->dead)
        return;
    if (own->order.call && !own->has_reported && !run.tasks[own->order.task].has_reported)
        report(own->order.task, GC_ERR_TRANSPORT);
    own->dead = true;
    check_ok(gc_job_lose(run.job, id, GC_TASK_DEAD));
}

static void play(unsigned short seed, int broken, int deaths)
{
    run = (__typeof__(run)){.random = {seed}};
    gc_job_config config = {.size = TASKS,
                            .min_size = 1 + draw(TASKS),
                            .elastic = true,
                            .send = on_send,
                            .event = ignore_event};
    check_ok(gc_job_create(&config, &run.job));
    for (int idle = 0; idle < 20 * TASKS;) {
        idle = step(draw(TASKS), broken) ? 0 : idle + 1;
        if (deaths && draw(16) == 0 && deaths--)
            kill_task(draw(TASKS));
    }
    uint32_t places[HOSTS] = {0};
    for (int id = 0; id < TASKS; id++) {
        const task *own = &run.tasks[id];
        if (own->dead)
            continue;
        check(own->started && !own->order.call);
        assert_int_equal(own->network, GC_NETWORK_IPV6 | (broken < 0 ? GC_NETWORK_PREFERRED : 0));
        check(own->place < TASKS / HOSTS && !(places[id % HOSTS] >> own->place & 1));
        places[id % HOSTS] |= 1u << own->place;
    }
    gc_job_free(run.job);
}

static void each_host_but_the_first_takes_one_trial(void **state)
{
    (void)state;
    for (unsigned short seed = 0; seed < 200; seed++) {
        play(seed, -1, 0);
        assert_int_equal(run.trials, 2 * (HOSTS - 1));
    }
}

static void no_death_costs_the_job_its_provider_or_leaves_a_task_waiting(void **state)
{
    (void)state;
    for (unsigned short seed = 0; seed < 2000; seed++)
        play(seed, -1, 1 + seed % 8);
}

static void one_host_that_fails_settles_all_on_tcp(void **state)
{
    (void)state;
    for (unsigned short seed = 0; seed < 200; seed++)
        play(seed, seed % HOSTS, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_host_but_the_first_takes_one_trial),
        cmocka_unit_test(no_death_costs_the_job_its_provider_or_leaves_a_task_waiting),
        cmocka_unit_test(one_host_that_fails_settles_all_on_tcp)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
