/* gc_alloc() and gc_free(). The heap belongs to the process, so each case has its own. */
#include "support/job.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MEBIBYTE = 1 << 20,
    HELD = 48,
    THREADS = 4
};

static size_t page;

static bool is_filled(const char *bytes, size_t size, char value)
{
    return bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0;
}

/* A new buffer, which must be aligned and zeroed, filled with `value`. */
static char *take(gc_task *task, size_t size, char value)
{
    void *buffer;
    check_ok(gc_alloc(task, size, &buffer));
    check(buffer && (uintptr_t)buffer % page == 0 && is_filled(buffer, size, 0));
    return memset(buffer, value, size);
}

static void give_back(gc_task *task, char *buffer, size_t size, char value)
{
    check(is_filled(buffer, size, value));
    gc_free(task, buffer);
}

/* Where a buffer lies, as the kernel has it. */
typedef struct place {
    unsigned long offset, inode;
} place;

/* The inode is 0 if no file is mapped there. */
static place locate(const void *buffer)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    check(maps);
    place found = {0};
    for (char line[512]; !found.inode && fgets(line, sizeof line, maps);) {
        unsigned long start, end, offset, inode, address = (uintptr_t)buffer;
        if (sscanf(line, "%lx-%lx %*s %lx %*s %lu", &start, &end, &offset, &inode) == 4 &&
            start <= address && address < end)
            found = (place){offset + address - start, inode};
    }
    fclose(maps);
    return found;
}

static struct stat shared_file(unsigned long inode)
{
    DIR *folder = opendir("/proc/self/fd");
    check(folder);
    struct stat about = {0};
    while (about.st_ino != inode || about.st_nlink) {
        const struct dirent *entry = readdir(folder);
        check(entry);
        fstatat(dirfd(folder), entry->d_name, &about, 0);
    }
    closedir(folder);
    return about;
}

static void await_success(pid_t child)
{
    int status;
    check(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void reused_space_is_zeroed(gc_task *task)
{
    const size_t sizes[] = {1, page - 1, page, page + 1, MEBIBYTE + 3};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        char *first = take(task, sizes[i], 1), *last = take(task, sizes[i], 2);
        place was = locate(first);
        give_back(task, first, sizes[i], 1);
        first = take(task, sizes[i], 3);
        check(locate(first).offset == was.offset);
        give_back(task, last, sizes[i], 2);
        give_back(task, first, sizes[i], 3);
    }
}

static void no_bytes_and_bad_arguments_give_no_buffer(gc_task *task)
{
    void *buffer = &buffer;
    check(gc_alloc(task, 0, &buffer) == GC_OK && !buffer);
    check_error(gc_alloc(NULL, 1, &buffer), GC_ERR_INVALID, "task");
    check_error(gc_alloc(task, 1, NULL), GC_ERR_INVALID, "buffer");
}

static void absurd_sizes_are_refused(gc_task *task)
{
    const size_t sizes[] = {SIZE_MAX, SIZE_MAX - page + 1, PTRDIFF_MAX, (size_t)1 << 50};
    for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++) {
        void *buffer = &buffer;
        check_error(gc_alloc(task, sizes[i], &buffer), GC_ERR_NOMEM, "memory");
        check(!buffer);
    }
    check(shared_file(locate(take(task, 1, 1)).inode).st_size == (off_t)page);
}

static void set_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    check(getrlimit(resource, &limit) == 0);
    limit.rlim_cur = value < limit.rlim_max ? value : limit.rlim_max;
    check(setrlimit(resource, &limit) == 0);
}

/* SIGXFSZ would end the process. */
static void a_limit_on_file_size_is_an_error(gc_task *task)
{
    void *buffer;
    set_limit(RLIMIT_FSIZE, 4 * page);
    check_error(gc_alloc(task, 4 * page + 1, &buffer), GC_ERR_SYSTEM, "ulimit -f");
    char *first = take(task, 3 * page, 1), *last = take(task, page, 2);
    check_error(gc_alloc(task, 1, &buffer), GC_ERR_SYSTEM, "ulimit -f");
    check(!buffer);
    give_back(task, first, 3 * page, 1);
    take(task, 2 * page, 3);
    set_limit(RLIMIT_FSIZE, RLIM_INFINITY);
    take(task, 5 * page, 4);
    give_back(task, last, page, 2);
}

static void a_lack_of_descriptors_is_an_error(gc_task *task)
{
    void *buffer;
    int lowest_free = open("/dev/null", O_RDONLY);
    close(lowest_free);
    set_limit(RLIMIT_NOFILE, lowest_free);
    check_error(gc_alloc(task, 1, &buffer), GC_ERR_SYSTEM, strerror(EMFILE));
    set_limit(RLIMIT_NOFILE, 1024);
    take(task, 1, 1);
}

/* Whether the file's first `total` pages have `needed` free ones in a row. */
static bool has_room(const bool *used, size_t total, size_t needed)
{
    size_t run = 0;
    for (size_t i = 0; i < total && run < needed; i++)
        run = used[i] ? 0 : run + 1;
    return run == needed;
}

static void buffers_never_overlap_and_the_file_grows_only_for_need(gc_task *task)
{
    static bool used[1 << 14]; /* By page of the file. */
    struct {
        char *base;
        size_t size, first, pages;
    } held[HELD] = {{0}};
    unsigned short seed[3] = {14};
    size_t file_pages = 0;
    for (int turn = 0; turn < 3000; turn++) {
        int slot = (int)(nrand48(seed) % HELD);
        __typeof__(&held[0]) own = &held[slot];
        if (own->base) {
            give_back(task, own->base, own->size, (char)(slot + 1));
            memset(used + own->first, false, own->pages);
            own->base = NULL;
            continue;
        }
        own->size = 1 + nrand48(seed) % (page * (turn % 7 ? 4 : 40));
        own->pages = (own->size + page - 1) / page;
        own->base = take(task, own->size, (char)(slot + 1));
        place where = locate(own->base);
        own->first = where.offset / page;
        check(own->first + own->pages <= sizeof used);
        if (own->first + own->pages > file_pages) {
            check(!has_room(used, file_pages, own->pages));
            check(own->first == 0 || used[own->first - 1]);
            file_pages = own->first + own->pages;
        }
        check(shared_file(where.inode).st_size == (off_t)(file_pages * page));
        check(has_room(used + own->first, own->pages, own->pages));
        memset(used + own->first, true, own->pages);
    }
    for (int slot = 0; slot < HELD; slot++)
        gc_free(task, held[slot].base);
    check(locate(take(task, file_pages * page, 1)).offset == 0);
}

static void freed_memory_returns_to_the_system(gc_task *task)
{
    const size_t size = 16 * MEBIBYTE;
    char *first = take(task, size, 1), *last = take(task, size, 2);
    unsigned long inode = locate(first).inode;
    check(shared_file(inode).st_blocks * 512 == 2 * size);
    gc_free(task, first);
    check(locate(first).inode != inode && shared_file(inode).st_blocks * 512 == size);
    give_back(task, last, size, 2);
    check(shared_file(inode).st_blocks == 0);
}

static void foreign_addresses_are_ignored(gc_task *task)
{
    char *plain = calloc(1, page);
    char *mapped = mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    check(plain && mapped != MAP_FAILED);
    *mapped = 1;
    gc_free(task, mapped); /* There is no heap yet. */

    char *own = take(task, 3 * page, 2), *freed = take(task, page, 3);
    gc_free(task, freed);
    void *others[] = {NULL, plain, mapped, &page, own + 1, own + page, freed, (void *)UINTPTR_MAX};
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        gc_free(task, others[i]);
    check(*mapped == 1 && is_filled(plain, page, 0));
    char *one = take(task, page, 4), *another = take(task, page, 5);
    give_back(task, one, page, 4);
    give_back(task, another, page, 5);
    give_back(task, own, 3 * page, 2);
    free(plain);
}

/* A task that is a job by itself. */
static gc_task *join_alone(void)
{
    gc_task *task;
    check_ok(gc_task_join(NULL, &task));
    return task;
}

static void a_buffer_outlives_its_task(gc_task *task)
{
    gc_task *leaver = join_alone();
    char *buffer = take(leaver, MEBIBYTE, 1);
    check_ok(gc_task_leave(leaver));
    check(is_filled(buffer, MEBIBYTE, 1));
    memset(buffer, 2, MEBIBYTE);

    gc_group *world;
    char *sum = take(task, MEBIBYTE, 3);
    unsigned long inode = locate(buffer).inode;
    check_ok(gc_task_group(task, "world", &world));
    check_ok(gc_allreduce(world, buffer, sum, MEBIBYTE, GC_INT8, GC_SUM));
    give_back(NULL, buffer, MEBIBYTE, 2);
    give_back(NULL, sum, MEBIBYTE, 2);
    check(shared_file(inode).st_blocks == 0);
}

/* The parent has no task as it forks, since sanitizers need it to have no other threads. */
static void a_forked_child_has_a_heap_of_its_own(void **state)
{
    (void)state;
    gc_task *task = join_alone();
    char *hole = take(task, page, 1), *kept = take(task, page, 2), *shared = take(task, page, 3);
    gc_free(task, hole);
    check_ok(gc_task_leave(task));
    pid_t child = fork();
    if (child == 0) {
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        give_back(NULL, kept, page, 2);
        memset(shared, 4, page);
        task = join_alone();
        check(locate(take(task, page, 5)).inode != locate(kept).inode);
        give_back(task, take(task, 4 * page, 6), 4 * page, 6);
        give_back(task, kept, page, 2);
        _exit(gc_task_leave(task));
    }
    await_success(child);
    task = join_alone();
    give_back(task, take(task, page, 7), page, 7);
    give_back(task, kept, page, 2);
    give_back(task, shared, page, 4);
    check_ok(gc_task_leave(task));
}

static void *churn(void *task)
{
    static atomic_int threads;
    char mark = (char)++threads;
    char *held[8] = {0};
    for (int turn = 0; turn < 500; turn++) {
        size_t slot = turn * 5 % 8, size = (slot + 1) * page - mark;
        if (held[slot])
            give_back(task, held[slot], size, mark);
        held[slot] = take(task, size, mark);
    }
    for (int slot = 0; slot < 8; slot++)
        gc_free(task, held[slot]);
    return NULL;
}

static void threads_allocate_while_one_forks(gc_task *task)
{
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        check(pthread_create(&threads[i], NULL, churn, task) == 0);
    char *own = take(task, 1, -1);
    for (int i = 0; i < 20; i++) {
        pid_t child = fork();
        if (child == 0) {
            gc_free(task, own);
            _exit(gc_alloc(task, 1, &(void *){NULL}) != GC_ERR_INVALID);
        }
        await_success(child);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    unsigned long inode = locate(own).inode;
    give_back(task, own, 1, -1);
    check(shared_file(inode).st_blocks == 0);
}

typedef struct trial {
    void (*body)(gc_task *task);
} trial;

static void enter(gc_task *task, gc_group *world, void *context)
{
    (void)world;
    ((const trial *)context)->body(task);
}

static void in_a_task(void **state)
{
    test_job_run(&(test_job){.size = 1, .body = enter, .context = *state});
}

#define CASE(body)                                                                                 \
    {                                                                                              \
        .name = #body, .test_func = in_a_task, .initial_state = &(trial)                           \
        {                                                                                          \
            body                                                                                   \
        }                                                                                          \
    }

int main(void)
{
    page = (size_t)getpagesize();
    const struct CMUnitTest tests[] = {CASE(reused_space_is_zeroed),
                                       CASE(no_bytes_and_bad_arguments_give_no_buffer),
                                       CASE(absurd_sizes_are_refused),
                                       CASE(a_limit_on_file_size_is_an_error),
                                       CASE(a_lack_of_descriptors_is_an_error),
                                       CASE(buffers_never_overlap_and_the_file_grows_only_for_need),
                                       CASE(freed_memory_returns_to_the_system),
                                       CASE(foreign_addresses_are_ignored),
                                       CASE(a_buffer_outlives_its_task),
                                       cmocka_unit_test(a_forked_child_has_a_heap_of_its_own),
                                       CASE(threads_allocate_while_one_forks)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
