/* What the library adds to a rank's memory does not grow with the message. */
#include "operators/sweep.h"

#include <malloc.h>
#include <stdio.h>

enum {
    BYTES = 24 << 20,
    MOST_ADDED = 16 << 20
};

/* Private memory, and this process's part of what it shares. */
static long bytes_held(void)
{
    FILE *file = fopen("/proc/self/smaps_rollup", "re");
    check(file);
    long total = 0;
    for (char line[128]; fgets(line, sizeof line, file);)
        if (strstr(line, "Pss_Anon:") || strstr(line, "Pss_Shmem:"))
            total += strtol(strchr(line, ':') + 1, NULL, 10) << 10;
    fclose(file);
    return total;
}

static void check_added(gc_group *world, const test_job *job, const char *remark)
{
    int64_t added = bytes_held() - 2 * (long)BYTES;
    check_ok(gc_allreduce(world, &added, &added, 1, GC_INT64, GC_MAX));
    if (gc_group_rank(world) == 0)
        printf("%d ranks on hosts %s%s: %.1f MiB\n", gc_group_size(world), job->hosts, remark,
               (double)added / (1 << 20));
    check(added > 0 && added <= MOST_ADDED);
}

static void run_everything(gc_task *task, gc_group *world, void *job)
{
    (void)task;
    /* Then whatever is freed stays counted, and the last reading is the peak. */
    mallopt(M_MMAP_MAX, 0);
    mallopt(M_TRIM_THRESHOLD, -1);
    char *send = malloc(2 * (size_t)BYTES), *recv = send + BYTES;
    check(send);
    memset(send, 1, 2 * (size_t)BYTES);
    size_t count = BYTES / 2, block = count / gc_group_size(world);
    check_ok(gc_broadcast(world, send, count, GC_BFLOAT16, 0));
    check_ok(gc_reduce(world, send, recv, count, GC_BFLOAT16, GC_SUM, 0));
    check_ok(gc_allreduce(world, send, recv, count, GC_BFLOAT16, GC_SUM));
    check_ok(gc_reduce_scatter(world, send, recv, block, GC_BFLOAT16, GC_SUM));
    check_ok(gc_allgather(world, send, recv, block, GC_BFLOAT16));
    check_ok(gc_gather(world, send, recv, block, GC_BFLOAT16, 0));
    check_ok(gc_scatter(world, send, recv, block, GC_BFLOAT16, 0));
    check_ok(gc_alltoall(world, send, recv, block, GC_BFLOAT16));
    check_ok(gc_run(world, &(gc_collective){.struct_size = sizeof(gc_collective),
                                            .kind = GC_SCAN,
                                            .send = send,
                                            .recv = recv,
                                            .count = count,
                                            .type = GC_BFLOAT16,
                                            .op = GC_SUM}));
    check_added(world, job, "");
    check_ok(gc_quantised_allreduce(world, (float *)send, (float *)send, BYTES / sizeof(float),
                                    GC_SUM, (float *)recv));
    check_added(world, job, ", with the quantised allreduce");
    free(send);
}

static void a_rank_adds_at_most_16_mib(void **state)
{
    (void)state;
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    skip(); /* Their own memory is counted too. */
#endif
    const char *const layouts[] = {"aa", "aaaaaaaa", "ab", "abcde", "aaabbbcc", "aaaabbbb"};
    for (size_t i = 0; i < sizeof layouts / sizeof *layouts; i++)
        test_run_described((test_job){
            .size = (int)strlen(layouts[i]), .body = run_everything, .hosts = layouts[i]});
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_rank_adds_at_most_16_mib)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
