#include "base/cpu_quota.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct cgroup {
    int version; /* Of the hierarchy that has the CPU controller; 0 if there is none. */
    char path[PATH_MAX];
    char folder[PATH_MAX];
    size_t mount_length; /* How much of `folder` is the mount point. */
} cgroup;

static bool lists_cpu(char *names)
{
    for (const char *name; (name = strsep(&names, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

/* "ID:CONTROLLERS:PATH". On a hybrid system the controller is v1's, if a line names it. */
static void read_membership(char *line, cgroup *own)
{
    strsep(&line, ":");
    char *controllers = strsep(&line, ":");
    if (!line || own->version == 1)
        return;
    int version = !controllers[0] ? 2 : lists_cpu(controllers);
    if (version && snprintf(own->path, sizeof own->path, "%s", line) < (int)sizeof own->path)
        own->version = version;
}

/* The kernel writes white space and backslashes in octal. */
static char *unescape(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (from[0] == '\\' && strspn(from + 1, "01234567") >= 3) {
            *to++ = (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0'));
            from += 3;
        } else {
            *to++ = *from;
        }
    }
    *to = '\0';
    return text;
}

/* The part of `path` below `root`, or NULL. Outside a cgroup namespace, paths start with "/..". */
static const char *path_below(const char *root, const char *path)
{
    size_t length = strcmp(root, "/") == 0 ? 0 : strlen(root);
    if (strncmp(path, root, length) != 0)
        return NULL;
    const char *rest = strcmp(path + length, "/") == 0 ? "" : path + length;
    bool climbs = strncmp(rest, "/..", 3) == 0 && (!rest[3] || rest[3] == '/');
    return (!rest[0] || rest[0] == '/') && !climbs ? rest : NULL;
}

/* "ID PARENT DEVICE ROOT POINT OPTIONS [TAG...] - TYPE SOURCE CONTROLLERS" */
static void read_mount(char *line, cgroup *own)
{
    char *tail = strstr(line, " - "), *fields[5];
    if (!tail)
        return;
    *tail = '\0';
    tail += strlen(" - ");
    for (int i = 0; i < 5; i++)
        fields[i] = strsep(&line, " ");
    const char *type = strsep(&tail, " ");
    strsep(&tail, " ");
    bool fits = own->version == 2 ? strcmp(type, "cgroup2") == 0
                                  : strcmp(type, "cgroup") == 0 && lists_cpu(tail);
    const char *rest = fits && fields[4] ? path_below(unescape(fields[3]), own->path) : NULL;
    /* The best shows the most ancestors. One that another covers lacks the folder. */
    if (!rest || strlen(rest) < strlen(own->folder + own->mount_length))
        return;
    const char *point = unescape(fields[4]);
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s", point, rest) < (int)sizeof folder &&
        stat(folder, &(struct stat){0}) == 0) {
        memcpy(own->folder, folder, sizeof folder);
        own->mount_length = strlen(point);
    }
}

static void read_lines(const char *path, void (*read_line)(char *, cgroup *), cgroup *own)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, file) > 0;) {
        line[strcspn(line, "\n")] = '\0';
        read_line(line, own);
    }
    free(line);
    fclose(file);
}

/* The file's number in that `column`; 0 if there is none, as for "max". */
static long long read_number(const cgroup *own, const char *name, int column)
{
    char path[PATH_MAX + 32], text[64] = "", *next = text;
    snprintf(path, sizeof path, "%s/%s", own->folder, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    long long number = 0;
    if (fgets(text, sizeof text, file))
        for (int i = 0; i <= column; i++)
            number = strtoll(next, &next, 10);
    fclose(file);
    return number;
}

static void add_quota(const cgroup *own, gc_cpu_quotas *quotas)
{
    bool is_v1 = own->version == 1;
    long long time = read_number(own, is_v1 ? "cpu.cfs_quota_us" : "cpu.max", 0);
    if (time <= 0)
        return;
    long long period = read_number(own, is_v1 ? "cpu.cfs_period_us" : "cpu.max", !is_v1);
    struct stat folder;
    if (period <= 0 || stat(own->folder, &folder))
        return;
    gc_cpu_quota quota = {(uint64_t)folder.st_dev << 48 ^ folder.st_ino, time / period};
    /* A descendant's matters only if it is tighter. */
    while (quotas->count && quotas->items[quotas->count - 1].cpus >= quota.cpus)
        quotas->items[--quotas->count] = (gc_cpu_quota){0};
    if (quotas->count < GC_MOST_QUOTAS)
        quotas->items[quotas->count++] = quota;
}

gc_cpu_quotas gc_cpu_quotas_read(const char *cgroups, const char *mounts)
{
    gc_cpu_quotas quotas = {0};
    cgroup own = {0};
    read_lines(cgroups, read_membership, &own);
    if (own.version)
        read_lines(mounts, read_mount, &own);
    while (own.folder[0]) {
        add_quota(&own, &quotas);
        char *last = strrchr(own.folder + own.mount_length, '/');
        *(last ? last : own.folder) = '\0';
    }
    return quotas;
}

gc_cpu_quotas gc_cpu_quotas_of(pid_t process)
{
    char cgroups[32] = "/proc/self/cgroup";
    if (process)
        snprintf(cgroups, sizeof cgroups, "/proc/%d/cgroup", process);
    return gc_cpu_quotas_read(cgroups, "/proc/self/mountinfo");
}
