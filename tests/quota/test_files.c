/* Quotas are read from trees that look as they do on hosts and in containers. */
#include "support/check.h"

#include "base/cpu_quota.h"

#include <errno.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define V2(root, point) "30 20 0:26 " root " " point " rw shared:4 - cgroup2 cgroup2 rw\n"
#define V1(root, point, names) "31 20 0:27 " root " " point " rw - cgroup cgroup rw," names "\n"

static int enter_new_folder(void **state)
{
    char folder[] = "/tmp/groupcomm-quota-XXXXXX";
    *state = mkdtemp(folder) ? strdup(folder) : NULL;
    return *state ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int remove_folder(void **state)
{
    int failed = chdir("/") || nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return failed;
}

static void put(const char *folder, const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    for (char *slash = path; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        check(mkdir(path, 0700) == 0 || errno == EEXIST);
    }
    FILE *file = fopen(path, "w");
    check(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

static void put_v1(const char *folder, const char *quota, const char *period)
{
    put(folder, "cpu.cfs_quota_us", quota);
    put(folder, "cpu.cfs_period_us", period);
}

static gc_cpu_quotas read_quotas(const char *cgroups, const char *mounts)
{
    put(".", "cgroups", cgroups);
    put(".", "mounts", mounts);
    return gc_cpu_quotas_read("cgroups", "mounts");
}

/* -1 for none. */
static int64_t tightest(const char *cgroups, const char *mounts)
{
    gc_cpu_quotas quotas = read_quotas(cgroups, mounts);
    return quotas.count ? quotas.items[0].cpus : -1;
}

static void v2_takes_the_tightest_of_all_ancestors(void **state)
{
    (void)state;
    put("fs/pods", "cpu.max", "800000 100000\n");
    put("fs/pods/a", "cpu.max", "125000 50000\n");
    put("fs/pods/a/loose", "cpu.max", "600000 100000\n");
    put("fs/pods/a/tight", "cpu.max", "50000 100000\n");
    put("fs/pods/a/free", "cpu.max", "max 100000\n");
    put("fs/pods/a/free/no:controller", "cgroup.procs", "");
    const char *mounts = V2("/", "fs");
    check(tightest("0::/\n", mounts) == -1);
    check(tightest("0::/pods/a/loose\n", mounts) == 2);
    check(tightest("0::/pods/a/free/no:controller\n", mounts) == 2);

    gc_cpu_quotas tight = read_quotas("0::/pods/a/tight\n", mounts);
    gc_cpu_quotas loose = read_quotas("0::/pods/a/loose\n", mounts);
    check(tight.count == 3 && loose.count == 2);
    check(tight.items[0].cpus == 0 && tight.items[1].cpus == 2 && tight.items[2].cpus == 8);
    check(tight.items[1].cgroup == loose.items[0].cgroup);
    check(tight.items[0].cgroup != loose.items[0].cgroup);
}

static void a_deep_tree_keeps_its_tightest(void **state)
{
    (void)state;
    char folder[32] = "fs";
    for (size_t depth = 0; depth < 8; depth++) {
        char limit[32];
        snprintf(limit, sizeof limit, "%zu 1\n", depth ? 10 - depth : 7);
        put(folder, "cpu.max", limit);
        memcpy(folder + 2 * depth + 2, "/x", sizeof "/x");
    }
    gc_cpu_quotas quotas = read_quotas("0::/x/x/x/x/x/x/x\n", V2("/", "fs"));
    check(quotas.count == GC_MOST_QUOTAS && quotas.items[0].cpus == 3);
    put("fs", "cpu.max", "2 1\n");
    quotas = read_quotas("0::/x/x/x/x/x/x/x\n", V2("/", "fs"));
    check(quotas.count == 1 && quotas.items[0].cpus == 2);
}

static void v1_is_found_among_other_controllers(void **state)
{
    (void)state;
    put_v1("cpu", "-1\n", "100000\n");
    put_v1("cpu/job", "150000\n", "50000\n");
    put_v1("cpu/job/step", "-1\n", "100000\n");
    put_v1("cpuset/job/step", "100000\n", "100000\n");
    put("unified/job/step", "cpu.max", "100000 100000\n");
    const char *mounts =
        V1("/", "cpu", "cpuacct,cpu") V1("/", "cpuset", "cpuset") V2("/", "unified");
    check(tightest("4:cpuacct,cpu:/job/step\n3:cpuset:/\n0::/job/step\n", mounts) == 3);
    check(tightest("0::/job/step\n4:cpu,cpuacct:/job/step\n", mounts) == 3);
    check(tightest("4:cpu,cpuacct:/\n3:cpuset:/job/step\n0::/job/step\n", mounts) == -1);
    /* Here v1 has only other controllers. */
    check(tightest("3:cpuset:/job\n1:name=systemd:/job\n0::/job/step\n", mounts) == 1);
}

static void a_container_sees_its_cgroup_as_the_mount(void **state)
{
    (void)state;
    put("above", "cpu.max", "100000 100000\n");
    put("above/fs", "cpu.max", "400000 100000\n");
    put("above/fs/init", "cpu.max", "max 100000\n");
    put_v1("cpu", "200000\n", "100000\n");
    /* With a cgroup namespace, and without. */
    check(tightest("0::/\n", V2("/", "above/fs")) == 4);
    check(tightest("0::/init\n", V2("/", "above/fs")) == 4);
    check(tightest("0::/pods/a/init\n", V2("/pods/a", "above/fs")) == 4);
    check(tightest("2:cpu:/docker/ab\n", V1("/docker/ab", "cpu", "cpu")) == 2);
    /* These mounts do not hold the process. */
    check(tightest("0::/pods/ainit\n", V2("/pods/a", "above/fs/")) == -1);
    check(tightest("0::/..\n", V2("/", "above/fs")) == -1);
    check(tightest("0::/\n", V2("/../..", "above/fs")) == -1);
    check(tightest("0::/../init\n", V2("/..", "above/fs")) == 4);
}

static void the_mount_that_shows_most_is_used(void **state)
{
    (void)state;
    put("own", "cpu.max", "400000 100000\n");
    put("the host/a\\b", "cpu.max", "300000 100000\n");
    put("the host/a\\b/c", "cpu.max", "400000 100000\n");
    const char *cgroups = "0::/a\\b/c\n";
    check(tightest(cgroups, V2("/", "the\\040host") V2("/a\\134b/c", "own")) == 3);
    check(tightest(cgroups, V2("/a\\134b/c", "own") V2("/", "the\\040host")) == 3);
    /* The second covers the first. */
    check(tightest(cgroups, V2("/", "own") V2("/a\\134b/c", "own")) == 4);
}

static void what_cannot_be_read_is_no_limit(void **state)
{
    (void)state;
    check(gc_cpu_quotas_read("absent", "absent").count == 0);
    const char *limits[] = {"", "max", "100000", "100000 0", "-5 100", "x y"};
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        put("fs", "cpu.max", limits[i]);
        check(tightest("0::/\n", V2("/", "fs")) == -1);
    }
    put("fs", "cpu.max", "100000 100000");
    check(tightest("\n0\n0:\n", V2("/", "fs")) == -1);
    check(tightest("0::/gone\n", V2("/", "fs")) == -1);
    check(tightest("2:cpu:/\n", "\n - \n1 - cgroup\n1 2 - cgroup x cpu\n") == -1);
    check(tightest("0::/", "1 2 - cgroup2\n" V2("/", "fs")) == 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_new_folder, remove_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(v2_takes_the_tightest_of_all_ancestors),
                                       TEST(a_deep_tree_keeps_its_tightest),
                                       TEST(v1_is_found_among_other_controllers),
                                       TEST(a_container_sees_its_cgroup_as_the_mount),
                                       TEST(the_mount_that_shows_most_is_used),
                                       TEST(what_cannot_be_read_is_no_limit)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
