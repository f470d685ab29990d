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

#define WRITE_JOB(addresses)                                                                       \
    "echo '{\"driver\": \"'" addresses "'\", \"token\": \"t\", \"elastic\": true,"                 \
    " \"failover\": true, \"later\": 7}' >job;"

static void gcruns_that_join_at_once_are_each_listed_once(void **state)
{
    (void)state;
    shell_run(WRITE_JOB("10.77.0.1:4000") "chmod 640 job; ln -s job link;"
                                          "for h in a b c d a b c d; do ip netns exec $h gcrun "
                                          "--join link -n 1 true & done;"
                                          "wait",
              0);
    assert_string_equal(shell_run("grep -o '[0-9]:4000' job | sort | xargs", 0)->out,
                        "1:4000 2:4000 3:4000 4:4000\n");
    assert_string_equal(shell_run("stat -c '%n %A' *; grep -o '.later.*' job", 0)->out,
                        "job -rw-r-----\nlink lrwxrwxrwx\n\"later\": 7}\n");
}

static void the_list_keeps_its_first_address_and_its_newest(void **state)
{
    (void)state;
    shell_run(WRITE_JOB("$(seq -s, -f 10.77.0.%g:9 101 117)") ON("b") "--join job -n 1 true", 0);
    shell_run("grep \"\\\"10.77.0.101:9,$(seq -s, -f 10.77.0.%g:9 104 117),10.77.0.2:9\\\"\" job",
              0);
}

static void a_file_that_cannot_take_an_address_still_serves(void **state)
{
    (void)state;
    const shell *piped = shell_run(WRITE_JOB("10.77.0.1:9") "mkfifo pipe; cat job >pipe &" ON(
                                       "b") "--join pipe -n 1 printenv GC_DRIVER",
                                   0);
    assert_string_equal(piped->out, "10.77.0.1:9\n");
    shell_run(
        "mkdir locked; cp job locked; unshare --mount sh -ec 'mount --bind -o ro locked locked;" ON(
            "b") "--join locked/job -n 1 true'; cmp job locked/job",
        0);
    shell_run(WRITE_JOB("127.0.0.1:9") ON("b") "--join job -n 1 true", 0);
    check_addresses("127.0.0.1:9");
}

static void an_ipv6_address_gets_brackets(void **state)
{
    (void)state;
    shell_run("ip -netns b address add fd77::2/64 dev eth0 nodad;" WRITE_JOB("'[fd77::1]:9'")
                  ON("b") "--join job -n 1 true",
              0);
    check_addresses("[fd77::1]:9,[fd77::2]:9");
}

int main(void)
{
    check(getenv("TEST_SWITCH_ADDRESS"));
    const struct CMUnitTest tests[] = {
        shell_test(a_job_moves_to_hosts_that_it_did_not_start_on),
        shell_test(a_driver_alone_that_is_cut_off_says_why),
        shell_test(a_first_gcrun_that_is_cut_off_fails_with_its_tasks),
        shell_test(gcruns_that_join_at_once_are_each_listed_once),
        shell_test(the_list_keeps_its_first_address_and_its_newest),
        shell_test(a_file_that_cannot_take_an_address_still_serves),
        shell_test(an_ipv6_address_gets_brackets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
