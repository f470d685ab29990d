/* What using libfabric does to the rest of the process. The first test is the one that loads it. */
#include "support/check.h"
#include "support/network.h"
#include "transport/fabric/endpoint.h"

#include <dirent.h>
#include <dlfcn.h>
#include <gc/log.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static atomic_bool loaded;

static char *list_environment(void)
{
    char *text;
    size_t size;
    FILE *list = open_memstream(&text, &size);
    check(list);
    for (char **each = environ; *each; each++)
        fprintf(list, "%s\n", *each);
    fclose(list);
    return text;
}

static void handle(int number)
{
    (void)number;
}

/* Debian's libfabric takes long enough to load for this to fall in the middle. */
static void *install_handler_meanwhile(void *unused)
{
    for (int turn = 0; turn < 50 && !loaded; turn++)
        usleep(1000);
    signal(SIGUSR1, handle);
    return unused;
}

static void loading_changes_no_variable_and_no_handler(void **state)
{
    (void)state;
    check(!dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD));
    signal(SIGINT, handle);
    struct sigaction before[NSIG] = {0};
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &before[number]);
    before[SIGUSR1].sa_handler = handle;
    char *environment = list_environment();

    pthread_t thread;
    check(pthread_create(&thread, NULL, install_handler_meanwhile, NULL) == 0);
    gc_endpoint *endpoint;
    check_ok(gc_endpoint_open(test_provider("127.0.0.1"), (gc_ports){0}, &endpoint));
    loaded = true;
    pthread_join(thread, NULL);
    gc_endpoint_close(endpoint);

    for (int number = 1; number < NSIG; number++) {
        struct sigaction now = {0};
        sigaction(number, NULL, &now);
        check(now.sa_handler == before[number].sa_handler);
    }
    char *afterwards = list_environment();
    assert_string_equal(afterwards, environment);
    free(environment);
    free(afterwards);
}

static int count_entries(const char *path)
{
    DIR *folder = opendir(path);
    check(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

/* The provider accepts the caller, waits for its first bytes, and forgets it. */
static void closing_leaves_no_socket_of_a_silent_caller(void **state)
{
    (void)state;
    int before = count_entries("/proc/self/fd");
    gc_endpoint *endpoint;
    check_ok(gc_endpoint_open(test_provider("127.0.0.1"), (gc_ports){0}, &endpoint));
    size_t size;
    const struct sockaddr *address = gc_endpoint_address(endpoint, &size);
    int caller = socket(AF_INET, SOCK_STREAM, 0), unaccepted = count_entries("/proc/self/fd");
    check(caller >= 0 && connect(caller, address, size) == 0);
    gc_transfer *ended[GC_ENDPOINT_BATCH];
    for (gc_time deadline = gc_now() + 20 * GC_SECOND;
         count_entries("/proc/self/fd") <= unaccepted;)
        check(gc_endpoint_poll(endpoint, GC_MILLISECOND, ended) == 0 && gc_now() < deadline);
    gc_endpoint_close(endpoint);
    check(count_entries("/proc/self/fd") == before + 1);
    close(caller);
}

static void count_warnings(gc_log_level level, const char *line, void *count)
{
    *(int *)count += level == GC_LOG_WARNING && strstr(line, "unset FI_TCP_MAX_SAVED_SIZE");
}

static void tcp_gets_a_warning_for_a_setting_that_turns_rendezvous_on(void **state)
{
    (void)state;
    int warnings = 0;
    gc_set_log(GC_LOG_WARNING, count_warnings, &warnings);
    setenv("FI_TCP_MAX_SAVED_SIZE", "4096", 1);
    const gc_provider *provider = test_provider("127.0.0.2");
    unsetenv("FI_TCP_MAX_SAVED_SIZE");
    gc_set_log(GC_LOG_OFF, NULL, NULL);
    check(warnings == (strcmp(provider->name, "tcp") == 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loading_changes_no_variable_and_no_handler),
        cmocka_unit_test(closing_leaves_no_socket_of_a_silent_caller),
        cmocka_unit_test(tcp_gets_a_warning_for_a_setting_that_turns_rendezvous_on)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
