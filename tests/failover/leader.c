#include "failover/leader.h"

#include <gc/log.h>
#include <stdio.h>
#include <sys/mman.h>

enum {
    SLOT_BITS = 8,
    TERM_ID_BITS = 21 /* A term's low bits are its leader's id. */
};

/* The term, and below it one more than the slot. */
static atomic_long *latest;
static int own_slot;
static bool verbose;

void leader_track(int first_slot)
{
    if (latest)
        munmap(latest, sizeof *latest);
    latest = mmap(NULL, sizeof *latest, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    check(latest != MAP_FAILED);
    *latest = first_slot + 1;
}

static void read_line(gc_log_level level, const char *line, void *context)
{
    (void)level, (void)context;
    static const char words[] = "takes over as the driver in term ";
    if (verbose)
        fprintf(stderr, "%.3f slot %d: %s\n", seconds_on(CLOCK_MONOTONIC), own_slot, line);
    const char *found = strstr(line, words);
    if (!found)
        return;
    long claim = strtol(found + strlen(words), NULL, 10) << SLOT_BITS | (own_slot + 1);
    for (long seen = *latest; seen < claim && !atomic_compare_exchange_weak(latest, &seen, claim);)
        continue;
}

void leader_report_as(int slot)
{
    own_slot = slot;
    verbose = getenv("TEST_LOG");
    gc_set_log(verbose ? GC_LOG_DEBUG : GC_LOG_INFO, read_line, NULL);
}

int leader_slot(void)
{
    return (int)(*latest % (1 << SLOT_BITS)) - 1;
}

_Atomic pid_t *leader_process(void)
{
    int slot = leader_slot();
    return slot == LEADER_APART ? &stage->driver : &stage->tasks[slot];
}

long leader_term(void)
{
    return *latest >> SLOT_BITS >> TERM_ID_BITS;
}
