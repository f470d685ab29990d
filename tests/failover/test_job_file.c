/* Under with-hosts 4: gcruns on several hosts, and the addresses that their job file gathers. */
#include "gcrun/shell.h"

#include <stdio.h>

#define ON(host) "exec ip netns exec " host " gcrun "
#define FIRST ON("a") "--failover --listen 10.77.0.1:4000 --job-file job "
#define SERVE " actor world serve=stop"

static void check_addresses(const char *expected)
{
    char text[512];
    snprintf(text, sizeof text, "{\"driver\": \"%s\",", expected);
    check_contains(shell_run("cat job", 0)->out, text);
}

static void a_job_moves_to_hosts_that_it_did_not_start_on(void **state)
{
    (void)state;
    shell *a = shell_start(FIRST "--elastic -n 1" SERVE);
    shell_await(a, "size 1", 1);
    shell *b = shell_start(ON("b") "--join job -n 2" SERVE);
    shell_await(b, "size 3", 2);
    shell_kill(a);
    shell_await(b, "size 2", 2);
    shell *c =
        shell_start(ON("c") "--join job -n 1 --restarts 1 sh -c 'echo $$ >pid; exec" SERVE "'");
    shell_await(c, "size 3", 1);
    shell_kill(b);
    shell_await(c, "size 1", 1);
    shell *d = shell_start(ON("d") "--join job -n 3" SERVE);
    shell_await(d, "size 4", 3);
    shell_await(c, "size 4", 1);
    check_addresses("10.77.0.1:4000,10.77.0.2:4000,10.77.0.3:4000,10.77.0.4:4000");

    /* The replacement needs an address that was added after its gcrun had started. */
    shell_run("kill -KILL $(cat pid)", 0);
    shell_await(c, "size 4", 2);
    shell_run("touch stop", 0);
    shell_finish(c, 0);
    shell_finish(d, 0);
}

static void a_driver_alone_that_is_cut_off_says_why(void **state)
{
    (void)state;
    shell *driver = shell_start("GC_HEARTBEAT_TIMEOUT=1.5 " FIRST "--driver-only -n 2");
    shell_until("test -s job");
    shell *tasks =
        shell_start(ON("b") "--join job -n 2 actor world meet say=ready await=cut meet sum");
    shell_await(tasks, "ready", 2);
    shell_run("ip link set dev port-a nomaster; touch cut", 0);
    assert_int_equal(count_text(shell_finish(tasks, 0)->out, "sum 1 of 2"), 2);
    check_contains(shell_finish(driver, 1)->err, "majority");
    shell_run("ip link set dev port-a master switch; test -s job", 0);
}

static void a_first_gcrun_that_is_cut_off_fails_with_its_tasks(void **state)
{
    (void)state;
    shell *first = shell_start("GC_HEARTBEAT_TIMEOUT=1.5 " FIRST "--elastic -n 1 --size 3" SERVE);
    shell_until("test -s job");
    shell *second = shell_start(ON("b") "--join job -n 2" SERVE);
    shell_await(first, "size 3", 1);
    shell_run("ip link set dev port-a nomaster", 0);
    shell_await(second, "size 2", 2);
    check_contains(shell_finish(first, 9)->err, "gcrun: the driver has stopped");
    check_contains(first->err, "actor: GC_ERR_DRIVER");
    shell_run("ip link set dev port-a master switch; touch stop; test -s job", 0);
    shell_finish(second, 0);
}

static void a_host_that_is_lost_before_its_tasks_join_can_be_replaced(void **state)
{
    (void)state;
    shell *first = shell_start_job("GC_HEARTBEAT_TIMEOUT=1.5 " ON(
        "a") "--listen 10.77.0.1:4000 --job-file job -n 1 --size 2 actor world");
    shell_await(shell_start(ON("b") "--join job -n 1 actor say=here await=never"), "here", 1);
    shell_run("ip link set dev port-b nomaster", 0);
    shell_until("ip netns exec c gcrun --join job -n 1 sh -c 'echo $MASTER_ADDR; actor world rank' "
                ">out 2>&1");
    assert_string_equal(shell_run("cat out", 0)->out, "10.77.0.1\nRANK=1 is 1\n");
    shell_finish(first, 0);
    shell_run("ip link set dev port-b master switch", 0);
}

#define JOIN_FROM_B "ip netns exec b gcrun -n 1 --join "

static void start_driver(void)
{
    shell_await(shell_start("GC_TOKEN=t " ON(
                    "a") "--driver-only --elastic --failover -n 1 --listen [::]:4000"),
                ":4000", 1);
}

/* As by a later release. The shell expands `addresses`. */
static void write_job_file(const char *addresses)
{
    static char command[256];
    snprintf(command, sizeof command,
             "echo '{\"driver\": \"'\"%s\"'\", \"token\": \"t\", \"elastic\": true,"
             " \"failover\": true, \"later\": 7}' >job",
             addresses);
    shell_run(command, 0);
}

static void check_output(const char *command, const char *expected)
{
    assert_string_equal(shell_run(command, 0)->out, expected);
}

static void gcruns_that_join_at_once_are_each_listed_once(void **state)
{
    (void)state;
    start_driver();
    write_job_file("10.77.0.1:4000");
    shell_run("chmod 640 job; ln -s job link", 0);
    shell_run(
        "for h in a b c d a b c d; do ip netns exec $h gcrun -n 1 --join link true & done; wait",
        0);
    check_output("grep -o '[0-9]:4000' job | sort | xargs", "1:4000 2:4000 3:4000 4:4000\n");
    check_output("stat -c '%n %A' *", "job -rw-r-----\nlink lrwxrwxrwx\n");
    check_output("grep -o '.later.*' job", "\"later\": 7}\n");
}

static void the_list_keeps_its_first_address_and_its_newest(void **state)
{
    (void)state;
    start_driver();
    write_job_file("10.77.0.1:4000,$(seq -s, -f 10.77.0.%g:9 102 117)");
    const shell *expected =
        shell_run("echo 10.77.0.1:4000,$(seq -s, -f 10.77.0.%g:9 104 117),10.77.0.2:4000", 0);
    check_output(JOIN_FROM_B "job printenv GC_DRIVER", expected->out);
}

static void a_file_that_cannot_take_an_address_still_serves(void **state)
{
    (void)state;
    start_driver();
    write_job_file("10.77.0.1:4000");
    check_output("mkfifo pipe; cat job >pipe & " JOIN_FROM_B "pipe printenv GC_DRIVER",
                 "10.77.0.1:4000\n");
    check_output("unshare --mount sh -ec 'mount --bind -o ro . $PWD;" JOIN_FROM_B
                 "$PWD/job printenv GC_DRIVER'",
                 "10.77.0.1:4000\n");
}

static void loopback_is_not_listed_and_ipv6_gets_brackets(void **state)
{
    (void)state;
    start_driver();
    write_job_file("localhost:4000");
    shell_run("ip netns exec a gcrun -n 1 --join job true", 0);
    check_addresses("localhost:4000");
    write_job_file("[fd77::1]:4000");
    shell_run("ip -netns a address add fd77::1/64 dev eth0 nodad;"
              "ip -netns b address add fd77::2/64 dev eth0 nodad;" JOIN_FROM_B "job true",
              0);
    check_addresses("[fd77::1]:4000,[fd77::2]:4000");
}

/* With an argument, it runs the cases that the quick set has no time for. */
int main(int argc, char **argv)
{
    (void)argv;
    check(getenv("TEST_SWITCH_ADDRESS"));
    const struct CMUnitTest tests[] = {
        shell_test(a_job_moves_to_hosts_that_it_did_not_start_on),
        shell_test(a_first_gcrun_that_is_cut_off_fails_with_its_tasks),
        shell_test(gcruns_that_join_at_once_are_each_listed_once),
        shell_test(the_list_keeps_its_first_address_and_its_newest),
        shell_test(a_file_that_cannot_take_an_address_still_serves),
        shell_test(loopback_is_not_listed_and_ipv6_gets_brackets),
    };
    const struct CMUnitTest rest[] = {
        shell_test(a_driver_alone_that_is_cut_off_says_why),
        shell_test(a_host_that_is_lost_before_its_tasks_join_can_be_replaced),
    };
    if (argc > 1)
        return cmocka_run_group_tests(rest, NULL, NULL);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
