/* The driver counts the tasks under each quota, on machines of eight cores. */
#include "support/check.h"

#include "driver/state.h"

static void ignore_message(void *context, gc_task_id task, const gc_message *message)
{
    (void)context, (void)task, (void)message;
}

static void ignore_event(void *context, gc_task_id task, gc_task_state state)
{
    (void)context, (void)task, (void)state;
}

typedef struct place {
    uint64_t machine;
    gc_cpu_quotas quotas;
} place;

static gc_job *start_job(const place *places, int size)
{
    gc_job *job;
    gc_job_config config = {.size = size,
                            .min_size = size,
                            .elastic = true,
                            .heartbeat_timeout = GC_SECOND,
                            .send = ignore_message,
                            .event = ignore_event};
    check_ok(gc_job_create(&config, &job));
    for (gc_task_id id = 0; id < size; id++) {
        gc_placement placement = {
            .machine = places[id].machine, .cpus = {0xff}, .quotas = places[id].quotas};
        check_ok(gc_job_admit(job, &placement, 0, &(gc_task_id){id}));
        check_ok(gc_job_receive(job, id, &(gc_message){.type = GC_MSG_READY}, 0));
    }
    return job;
}

static bool is_short(gc_job *job, gc_task_id id)
{
    return gc_quotas_are_short(job, gc_job_task_of(job, id));
}

static void only_tasks_of_one_cgroup_and_machine_share(void **state)
{
    (void)state;
    const place places[] = {{1, {{{7, 1}}, 1}}, {1, {{{7, 1}}, 1}}, {1, {{{8, 1}}, 1}},
                            {2, {{{7, 1}}, 1}}, {1, {{{9, 0}}, 1}}, {.machine = 1}};
    gc_job *job = start_job(places, 6);
    check(is_short(job, 0) && is_short(job, 1) && is_short(job, 4));
    check(!is_short(job, 2) && !is_short(job, 3) && !is_short(job, 5));
    check_ok(gc_job_lose(job, 1, GC_TASK_DEAD));
    check(!is_short(job, 0));
    gc_job_free(job);
}

static void a_looser_quota_may_be_the_short_one(void **state)
{
    (void)state;
    place places[9];
    for (int size = 2; size <= 9; size++) {
        /* Nine tasks have eight cores, and so cannot use up eight CPUs. */
        for (int i = 0; i < size; i++)
            places[i] = (place){1, {{{100 + i, 1}, {7, size == 9 ? 8 : 3}}, 2}};
        gc_job *job = start_job(places, size);
        check(is_short(job, 0) == (size > 3 && size < 9));
        gc_job_free(job);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_tasks_of_one_cgroup_and_machine_share),
                                       cmocka_unit_test(a_looser_quota_may_be_the_short_one)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
