#include "census.h"

#include "notes.h"

#include <err.h>
#include <fcntl.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The reporter's answer. If the task measures, the plan's two arrays follow. */
typedef struct assignment {
    int hosts, endpoints, host, own;
} assignment;

/* As the library tells hosts apart: by kernel, network namespace, host name and GC_HOST. */
static void name_host(introduction *own)
{
    struct {
        char boot[64], name[128], setting[128];
        uint64_t network;
    } place = {0};
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        if (read(fd, place.boot, sizeof place.boot) < 0)
            place.boot[0] = '\0';
        close(fd);
    }
    struct stat network;
    if (stat("/proc/self/ns/net", &network) == 0)
        place.network = network.st_ino;
    gethostname(place.name, sizeof place.name - 1);
    const char *setting = getenv("GC_HOST");
    snprintf(place.setting, sizeof place.setting, "%s", setting ? setting : "");
    crypto_shorthash((unsigned char *)&own->place, (const unsigned char *)&place, sizeof place,
                     (const unsigned char[crypto_shorthash_KEYBYTES]){0});
    /* There is room left for telling namesakes apart. */
    snprintf(own->host, sizeof own->host, "%.112s", place.setting[0] ? place.setting : place.name);
}

/* A name is one word of a table, and JSON cannot hold every byte. */
static void make_word(char *text)
{
    for (; *text; text++)
        if (*text <= ' ' || *text > '~')
            *text = '?';
}

static introduction introduce(gc_task *task)
{
    introduction own = {.network = {sizeof own.network, "-", "-", "-"}};
    name_host(&own);
    make_word(own.host);
    /* The check goes on, and this task's pairs fail. */
    if (gc_task_network(task, &own.network) != GC_OK)
        warnx("%s: %s", own.host, gc_last_error());
    make_word(own.network.provider);
    make_word(own.network.interface);
    return own;
}

static int compare_hosts(const introduction *a, const introduction *b)
{
    int order = strverscmp(a->host, b->host);
    return order ? order : (a->place > b->place) - (a->place < b->place);
}

static int compare_endpoints(const introduction *a, const introduction *b)
{
    int order = compare_hosts(a, b);
    return order ? order : strverscmp(a->network.interface, b->network.interface);
}

/* The reporter has the lowest task id, so it comes first on its interface and measures. */
static int compare_members(const void *left, const void *right)
{
    const member *a = left, *b = right;
    int order = compare_endpoints(&a->said, &b->said);
    return order ? order : a->task - b->task;
}

static gc_status allocate_plan(census *taken, int hosts, int endpoints)
{
    taken->plan.first = calloc(hosts + 1, sizeof *taken->plan.first);
    taken->tasks = calloc(endpoints, sizeof *taken->tasks);
    return taken->plan.first && taken->tasks ? GC_OK : gc_set_error(GC_ERR_NOMEM, "out of memory");
}

static gc_status gather_members(gc_task *task, gc_group *world, census *taken)
{
    for (int rank = 0; rank < taken->member_count; rank++) {
        member *each = &taken->members[rank];
        *each = (member){.task = gc_group_member(world, rank)};
        gc_status status = GC_OK;
        if (rank == 0)
            each->said = introduce(task);
        else
            status = note_receive(task, each->task, PATIENCE, &each->said, sizeof each->said);
        if (status == GC_ERR_MEMBERSHIP)
            each->endpoint = -1;
        else if (status != GC_OK)
            return status;
    }
    qsort(taken->members, taken->member_count, sizeof *taken->members, compare_members);
    return GC_OK;
}

static void number_endpoints(census *taken)
{
    int hosts = 0;
    const introduction *last = NULL;
    for (member *each = taken->members; each < taken->members + taken->member_count; each++) {
        if (each->endpoint < 0)
            continue;
        if (!last || compare_hosts(last, &each->said) != 0)
            taken->plan.first[hosts++] = taken->endpoints;
        if (!last || compare_endpoints(last, &each->said) != 0) {
            taken->tasks[taken->endpoints] = each->task;
            taken->about[taken->endpoints++] = &each->said;
        }
        each->endpoint = taken->endpoints - 1;
        last = &each->said;
    }
    taken->plan.first[hosts] = taken->endpoints;
    taken->plan = round_robin_of(hosts, taken->plan.first);
}

/* Hosts of one name, as containers may be, become NAME#1, NAME#2 and so on. */
static void number_namesakes(census *taken)
{
    member *end = taken->members + taken->member_count;
    for (member *first = taken->members, *next; first < end; first = next) {
        for (next = first; next < end && strcmp(next->said.host, first->said.host) == 0;)
            next++;
        int number = 0;
        for (member *each = first; each < next && first->said.place != next[-1].said.place;
             each++) {
            number += each == first || each->said.place != each[-1].said.place;
            size_t length = strlen(each->said.host);
            snprintf(each->said.host + length, sizeof each->said.host - length, "#%d", number);
        }
    }
}

static gc_status assign(gc_task *task, census *taken, const member *each)
{
    const round_robin *plan = &taken->plan;
    bool measures = each->endpoint >= 0 && taken->tasks[each->endpoint] == each->task;
    assignment given = {plan->hosts, taken->endpoints, 0, measures ? each->endpoint : -1};
    while (plan->first[given.host + 1] <= given.own)
        given.host++;
    if (each->task == taken->reporter) {
        taken->host = given.host;
        taken->own = given.own;
        return GC_OK;
    }
    gc_status status = note_send(task, each->task, &given, sizeof given);
    if (status == GC_OK && measures)
        status = note_send(task, each->task, plan->first, (plan->hosts + 1) * sizeof *plan->first);
    if (status == GC_OK && measures)
        status = note_send(task, each->task, taken->tasks, given.endpoints * sizeof *taken->tasks);
    return status;
}

static gc_status ask(gc_task *task, gc_group *world, census *taken)
{
    int size = gc_group_size(world);
    taken->members = calloc(size, sizeof *taken->members);
    taken->about = calloc(size, sizeof *taken->about);
    if (allocate_plan(taken, size, size) != GC_OK || !taken->members || !taken->about)
        return gc_set_error(GC_ERR_NOMEM, "out of memory");
    taken->member_count = size;
    gc_status status = gather_members(task, world, taken);
    if (status != GC_OK)
        return status;
    number_endpoints(taken);
    number_namesakes(taken);
    for (int i = 0; i < size && status == GC_OK; i++)
        status = assign(task, taken, &taken->members[i]);
    return status;
}

static gc_status answer(gc_task *task, census *taken)
{
    introduction own = introduce(task);
    assignment given;
    gc_status status = note_send(task, taken->reporter, &own, sizeof own);
    if (status == GC_OK)
        status = note_receive(task, taken->reporter, PATIENCE, &given, sizeof given);
    if (status != GC_OK || given.own < 0)
        return status;
    status = allocate_plan(taken, given.hosts, given.endpoints);
    if (status == GC_OK)
        status = note_receive(task, taken->reporter, PATIENCE, taken->plan.first,
                              (given.hosts + 1) * sizeof *taken->plan.first);
    if (status == GC_OK)
        status = note_receive(task, taken->reporter, PATIENCE, taken->tasks,
                              given.endpoints * sizeof *taken->tasks);
    if (status != GC_OK)
        return status;
    taken->plan = round_robin_of(given.hosts, taken->plan.first);
    taken->endpoints = given.endpoints;
    taken->host = given.host;
    taken->own = given.own;
    return GC_OK;
}

gc_status census_take(gc_task *task, gc_group *world, census *taken)
{
    *taken = (census){.reporter = gc_group_member(world, 0), .own = -1};
    return gc_group_rank(world) == 0 ? ask(task, world, taken) : answer(task, taken);
}

void census_release(census *taken)
{
    free(taken->plan.first);
    free(taken->tasks);
    free(taken->members);
    free(taken->about);
}
