#include "support/check.h"

#include "base/thread.h"
#include "control/socket.h"

#include <netdb.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#define STOP (600 * GC_MILLISECOND)

static atomic_bool done, fell;
static _Atomic gc_time latest;

static void *read_often(void *unused)
{
    for (; !done; usleep(100)) {
        gc_time before = latest, now = gc_now();
        if (now < before)
            fell = true;
        atomic_compare_exchange_strong(&latest, &before, now);
    }
    return unused;
}

static _Noreturn void be_stopped(void)
{
    gc_thread threads[3] = {0};
    gc_time monotonic = gc_monotonic(), running = gc_now();
    for (int i = 0; i < 3; i++)
        if (gc_thread_start(&threads[i], "reader", read_often, NULL) != GC_OK)
            _exit(1);
    usleep(20000);
    raise(SIGSTOP);
    usleep(20000);
    done = true;
    for (int i = 0; i < 3; i++)
        gc_thread_join(&threads[i]);
    running = gc_now() - running;
    gc_time left_out = gc_monotonic() - monotonic - running;
    _exit(fell || running <= 0 || left_out < STOP - 2 * GC_CLOCK_TICK);
}

static void a_stop_is_left_out_and_no_thread_sees_the_clock_fall(void **state)
{
    (void)state;
    pid_t child = fork();
    check(child >= 0);
    if (child == 0)
        be_stopped();
    int status;
    check(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
    usleep(STOP / GC_MICROSECOND);
    kill(child, SIGCONT);
    check(waitpid(child, &status, 0) == child && status == 0);
}

static void a_long_wait_reads_the_clock_at_every_tick(void **state)
{
    (void)state;
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    check(gc_cond_wait_until(&never, &lock, gc_now() + GC_FOREVER));
    pthread_mutex_unlock(&lock);
    check(gc_milliseconds(GC_FOREVER) * GC_MILLISECOND == GC_CLOCK_TICK);
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): the linker's --wrap chooses this name. */
int __wrap_getaddrinfo(const char *host, const char *port, const struct addrinfo *hints,
                       struct addrinfo **found)
{
    (void)host, (void)port, (void)found;
    if (hints->ai_flags & AI_NUMERICHOST)
        return EAI_NONAME;
    while (!done)
        usleep(1000);
    return EAI_AGAIN;
}

static void a_wait_for_a_silent_name_server_ends_at_its_deadline(void **state)
{
    (void)state;
    int fd;
    gc_time deadline = gc_now() + STOP;
    check_error(gc_socket_connect("driver:1", STOP, deadline, &fd), GC_ERR_TIMEOUT,
                "cannot resolve \"driver\": the name server does not answer");
    done = true;
    check(gc_now() >= deadline);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stop_is_left_out_and_no_thread_sees_the_clock_fall),
        cmocka_unit_test(a_long_wait_reads_the_clock_at_every_tick),
        cmocka_unit_test(a_wait_for_a_silent_name_server_ends_at_its_deadline)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
