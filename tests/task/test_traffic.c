/* Several threads of several tasks mix all kinds of messages, while links reset and a task dies. */
#include "operators/sweep.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    TASKS = 4,
    VICTIM = TASKS - 1,
    TAGS = 2, /* Each has a sending and a receiving thread in every task. */
    LONGEST = 9 << 20,
    RESETS = 3
};

typedef struct worker {
    gc_group *world;
    int self, tag;
    unsigned seed;
    pthread_t thread;
} worker;

static unsigned job_seed;
static int sends = 100;
static unsigned char pattern[LONGEST + 256];
static bool was_open[256]; /* Before any message: the connection to the driver. */

static void post_semaphore(gc_status status, void *semaphore)
{
    (void)status;
    sem_post(semaphore);
}

static gc_status run_somehow(worker *self, gc_collective call)
{
    int way = rand_r(&self->seed) % 5, index;
    if (way == 0)
        return gc_run(self->world, &call);
    sem_t done;
    sem_init(&done, 0, 0);
    call.on_done = way == 1 ? post_semaphore : NULL;
    call.context = &done;
    gc_request *request;
    check_ok(gc_start(self->world, &call, &request));
    if (way == 1)
        sem_wait(&done);
    while (way == 2 && !gc_test(request))
        usleep(50);
    if (way == 3)
        check_ok(gc_wait_any(&request, 1, rand_r(&self->seed) % 500 * 1e-6, &index));
    if (way == 3 && call.kind == GC_RECEIVE)
        check_ok(gc_cancel(request));
    return gc_wait(request);
}

static bool is_link(int fd)
{
    struct sockaddr_storage address = {0};
    return getpeername(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0 &&
           address.ss_family == AF_INET && !was_open[fd];
}

static void reset_a_link(unsigned *seed)
{
    int connected[256], count = 0;
    for (int fd = 0; fd < 256; fd++)
        if (is_link(fd))
            connected[count++] = fd;
    /* By now the descriptor may be a new endpoint's listener, which would stop listening. */
    int fd = count ? connected[rand_r(seed) % count] : -1;
    /* Past the thread sanitizer, to which the use of another thread's descriptor is a race. */
    if (count && is_link(fd))
        syscall(SYS_connect, fd, &(struct sockaddr){AF_UNSPEC, ""}, sizeof(struct sockaddr));
}

/* A message's bytes start at its number in the pattern. An empty one is the last. */
static void *send_all(void *context)
{
    static const size_t sizes[] = {1, 32, 33, 1000, 20000, 70000, 256 << 10, 1 << 20};
    worker *self = context;
    int sent[TASKS] = {0};
    for (int i = 0; i < sends + TASKS; i++) {
        int peer = i < sends ? rand_r(&self->seed) % TASKS : i - sends;
        size_t size = rand_r(&self->seed) % 64 ? sizes[rand_r(&self->seed) % 8] : LONGEST;
        gc_status status = run_somehow(self, (gc_collective){.struct_size = sizeof(gc_collective),
                                                             .kind = GC_SEND,
                                                             .send = pattern + sent[peer]++ % 256,
                                                             .count = i < sends ? size : 0,
                                                             .type = GC_UINT8,
                                                             .peer = peer,
                                                             .tag = self->tag});
        check(status == GC_OK || (peer == VICTIM && status == GC_ERR_MEMBERSHIP));
        if (self->self == VICTIM && i == sends / 2)
            raise(SIGKILL);
        if (rand_r(&self->seed) % (sends * TAGS * TASKS) < RESETS)
            reset_a_link(&self->seed);
    }
    return NULL;
}

static void *receive_all(void *context)
{
    worker *self = context;
    char *bytes = malloc(LONGEST);
    check(bytes);
    int received[TASKS] = {0};
    double deadline = gc_running_time() + 60;
    for (int finished = 0; finished < TASKS - 1;) {
        check(gc_running_time() < deadline);
        bool names_peer = rand_r(&self->seed) % 4 == 0, found;
        gc_envelope envelope = {.struct_size = sizeof envelope};
        gc_collective call = {.struct_size = sizeof call,
                              .kind = GC_RECEIVE,
                              .recv = bytes,
                              .count = rand_r(&self->seed) % 8 ? LONGEST : 100,
                              .type = GC_UINT8,
                              .peer = names_peer ? rand_r(&self->seed) % TASKS : GC_ANY_TASK,
                              .tag = self->tag,
                              .envelope = &envelope,
                              .timeout = names_peer || rand_r(&self->seed) % 2 ? 1e-3 : 60};
        if (rand_r(&self->seed) % 8 == 0)
            check_ok(gc_probe(self->world, GC_ANY_TASK, GC_ANY_TAG, 0, &found, NULL));
        gc_status status = run_somehow(self, call);
        check(status == GC_OK || status == GC_ERR_ABORTED || status == GC_ERR_TRUNCATED ||
              status == GC_ERR_TIMEOUT || (status == GC_ERR_MEMBERSHIP && call.peer == VICTIM));
        if (status != GC_OK)
            continue;
        check(memcmp(bytes, pattern + received[envelope.source]++ % 256, envelope.bytes) == 0);
        finished += envelope.bytes == 0;
    }
    free(bytes);
    return NULL;
}

static void mix_messages(gc_task *task, gc_group *world, void *context)
{
    (void)context;
    for (int fd = 0; fd < 256; fd++) {
        struct sockaddr_storage address;
        was_open[fd] =
            getpeername(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0;
    }
    int self = gc_task_self(task);
    worker workers[2 * TAGS];
    for (int i = 0; i < 2 * TAGS; i++) {
        workers[i] = (worker){world, self, i / 2, (job_seed * TASKS + self) * 2 * TAGS + i, 0};
        check(
            !pthread_create(&workers[i].thread, NULL, i % 2 ? send_all : receive_all, &workers[i]));
    }
    for (int i = 0; i < 2 * TAGS; i++)
        pthread_join(workers[i].thread, NULL);
    check_error(gc_receive(world, VICTIM, TAGS, NULL, 0, NULL), GC_ERR_MEMBERSHIP, "died");
    for (int peer = 0; peer < VICTIM; peer++)
        check_ok(gc_send(world, peer, TAGS, NULL, 0));
    for (int peer = 0; peer < VICTIM; peer++)
        check_ok(gc_receive(world, peer, TAGS, NULL, 0, NULL));
}

static void messages_arrive_once_whole_and_in_order(void **state)
{
    test_run_described((test_job){
        .size = TASKS, .body = mix_messages, .hosts = *state, .elastic = true, .deaths = 1});
}

int main(void)
{
    const char *seed = getenv("TEST_SEED");
    job_seed = seed ? (unsigned)strtoul(seed, NULL, 10) : 1;
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (unsigned char)(i + i / 256 * 7 + i / 65536 * 13);
    const struct CMUnitTest tests[] = {
        {"one host", messages_arrive_once_whole_and_in_order, NULL, NULL, "aaaa"},
        {"two hosts", messages_arrive_once_whole_and_in_order, NULL, NULL, "aabb"},
        {"four hosts", messages_arrive_once_whole_and_in_order, NULL, NULL, "abcd"}};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
