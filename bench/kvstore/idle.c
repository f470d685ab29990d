/* Measures the CPU time that a whole job takes while its store, once used, lies idle. */
#include "job.h"

#include <unistd.h>

enum {
    SETTLING_SECONDS = 2,
    IDLE_SECONDS = 5,
    ELEMENTS = 1000000 /* Every server holds some. */
};

/* A command subtracts this process's CPU time from the total, or adds it. */
static gc_status read_clock(int sign, const void *body, size_t bytes, void *total)
{
    (void)body, (void)bytes;
    *(double *)total += sign * seconds(CLOCK_PROCESS_CPUTIME_ID);
    return GC_OK;
}

/* Rank 0 also answers for the servers, and for gcrun, which runs the driver. */
static void read_clocks(gc_kvstore *store, int sign, double *total)
{
    clockid_t driver;
    read_clock(sign, NULL, 0, total);
    if (gc_kvstore_rank(store) != 0)
        return;
    must(gc_kvstore_send_command(store, sign, NULL, 0));
    if (clock_getcpuclockid(getppid(), &driver) != 0)
        must(gc_set_error(GC_ERR_SYSTEM, "cannot read gcrun's CPU time"));
    *total += sign * seconds(driver);
}

static void work(gc_kvstore *store, double *total)
{
    gc_tensor *value;
    must(gc_tensor_create(NULL, GC_FLOAT32, GC_SHAPE(ELEMENTS), &value));
    must(gc_kvstore_init(store, &GC_KV_ITEM(.value = value), 1));
    must(gc_kvstore_push_pull(store, &GC_KV_ITEM(.value = value, .out = value), 1));
    must(gc_kvstore_wait(store));
    must(gc_kvstore_barrier(store));
    sleep(SETTLING_SECONDS);
    read_clocks(store, -1, total);
    sleep(IDLE_SECONDS);
    read_clocks(store, 1, total);
    sleep(1); /* Leaving wakes the others, who may not have read their clocks. */
    gc_tensor_free(value);
}

int main(void)
{
    double total = 0;
    job own = join_job();
    if (gc_kvstore_role(own.store) == GC_KV_WORKER)
        work(own.store, &total);
    else
        must(gc_kvstore_run_server(own.store, read_clock, &total));
    must(gc_kvstore_free(own.store));
    must(gc_allreduce(own.world, &total, &total, 1, GC_FLOAT64, GC_SUM));
    if (gc_group_rank(own.world) == 0)
        printf("%d idle nodes take %.2f%% of a core\n", gc_group_size(own.world),
               100 * total / IDLE_SECONDS);
    must(gc_task_leave(own.task));
    return 0;
}
