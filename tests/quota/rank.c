/*
 * Usage: quota-rank threads|sums
 *
 *   threads  Prints how many threads OpenBLAS uses, and how many the process has after a product.
 *   sums     Prints whether this rank's waits are rationed, and a hash of some allreduces.
 */
#include <cblas.h>
#include <err.h>
#include <gc/groupcomm.h>
#include <gc/ml.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum {
    SIDE = 256,
    COUNT = SIDE * SIDE
};

static float values[COUNT], product[COUNT];

static void require(gc_status status)
{
    if (status != GC_OK)
        errx(1, "%s", gc_last_error());
}

static void print_threads(void)
{
    require(
        gc_context_set_solver(NULL, &(gc_solver){.struct_size = sizeof(gc_solver), .count = 1}));
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, SIDE, SIDE, SIDE, 1, values, SIDE,
                values, SIDE, 0, product, SIDE);
    struct stat threads;
    if (stat("/proc/self/task", &threads))
        err(1, "/proc/self/task");
    printf("%d of %d\n", openblas_get_num_threads(), (int)threads.st_nlink - 2);
}

static void note_line(gc_log_level level, const char *line, void *is_rationed)
{
    (void)level;
    if (strstr(line, "CPU quota"))
        *(bool *)is_rationed = true;
}

static void print_sums(void)
{
    static bool is_rationed;
    gc_set_log(GC_LOG_INFO, note_line, &is_rationed);
    gc_task *task;
    gc_group *world;
    require(gc_task_join(NULL, &task));
    require(gc_task_group(task, "world", &world));
    uint32_t hash = 0, bits;
    for (int count = 1; count <= COUNT; count *= 16) {
        for (int i = 0; i < count; i++)
            values[i] = 1.0f / (float)(3 + i + 7 * gc_group_rank(world));
        require(gc_allreduce(world, values, values, count, GC_FLOAT32, GC_SUM));
        for (int i = 0; i < count; i++) {
            memcpy(&bits, &values[i], sizeof bits);
            hash = hash * 31 + bits;
        }
    }
    printf("%d %s %08x\n", gc_group_rank(world), is_rationed ? "rationed" : "free", hash);
    require(gc_task_leave(task));
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "threads") == 0)
        print_threads();
    else if (argc == 2 && strcmp(argv[1], "sums") == 0)
        print_sums();
    else
        errx(2, "usage: quota-rank threads|sums");
}
