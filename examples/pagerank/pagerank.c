/*
 * PageRank on sharded state that survives losses:  gcrun -n 4 --elastic gc-pagerank [TASK@STEP...]
 *
 * Page p belongs to rank p % size. Every ten steps each task saves its shard, and the next rank
 * saves a copy. After a loss or a join, all go back to that step. Scores are integers, so they add
 * up to the same bits on any number of tasks. Each TASK@STEP kills that task at that step.
 */
#include <err.h>
#include <gc/groupcomm.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TRY(call)                                                                                  \
    do {                                                                                           \
        gc_status tried = (call);                                                                  \
        if (tried != GC_OK)                                                                        \
            return tried;                                                                          \
    } while (0)

enum {
    PAGES = 10000,
    AVERAGE = 1000000000, /* The score that stands for 1. */
    DAMPING = 85,         /* Per cent. */
    STEPS = 60,
    SAVE_EVERY = 10
};

typedef struct entry {
    uint64_t page, score;
} entry;

typedef struct list {
    entry *items;
    size_t count, capacity;
} list;

typedef struct state {
    gc_group *world;
    uint64_t step, saved_step, fatal_step;
    list shard; /* Page p is item p / size. */
    list saved; /* Two shards as they were at saved_step, or none on a joiner. */
    list outbox, inbox;
} state;

static void resize(list *entries, size_t count)
{
    entries->count = count;
    if (count < entries->capacity)
        return;
    entries->capacity = 2 * count + 1;
    entries->items = reallocarray(entries->items, entries->capacity, sizeof(entry));
    if (!entries->items)
        err(1, "cannot hold %zu entries", count);
}

static void append(list *entries, entry item)
{
    resize(entries, entries->count + 1);
    entries->items[entries->count - 1] = item;
}

/* The links follow from a page's number, so they need no copy: any task can draw them again. */
static uint64_t draw(uint64_t page, uint64_t index)
{
    uint64_t bits = (page * 16 + index + 1) * 0x9e3779b97f4a7c15;
    return (bits ^ bits >> 32) * 0xd6e8feb86659fd93 >> 32;
}

/* Makes this rank's shard in the current epoch, with one score for all its pages. */
static void fill_shard(state *self, uint64_t score)
{
    self->shard.count = 0;
    for (int page = gc_group_rank(self->world); page < PAGES; page += gc_group_size(self->world))
        append(&self->shard, (entry){page, score});
}

/* Sends each entry to the rank `shift` after its page's owner, and fills the inbox. */
static gc_status deliver(state *self, const list *entries, int shift)
{
    int size = gc_group_size(self->world);
    size_t send_counts[size], recv_counts[size], ends[size], total = 0;
    memset(send_counts, 0, sizeof send_counts);
    for (size_t i = 0; i < entries->count; i++)
        send_counts[(entries->items[i].page + shift) % size]++;
    TRY(gc_alltoall(self->world, send_counts, recv_counts, 1, GC_OPAQUE(sizeof(size_t))));
    for (int rank = 0; rank < size; rank++) {
        ends[rank] = (rank ? ends[rank - 1] : 0) + send_counts[rank];
        total += recv_counts[rank];
    }
    resize(&self->inbox, total);

    list sorted = {0};
    resize(&sorted, entries->count);
    for (size_t i = 0; i < entries->count; i++)
        sorted.items[--ends[(entries->items[i].page + shift) % size]] = entries->items[i];
    gc_status status = gc_run(self->world, &(gc_collective){.struct_size = sizeof(gc_collective),
                                                            .kind = GC_ALLTOALL,
                                                            .send = sorted.items,
                                                            .recv = self->inbox.items,
                                                            .send_counts = send_counts,
                                                            .recv_counts = recv_counts,
                                                            .type = GC_OPAQUE(sizeof(entry))});
    free(sorted.items);
    return status;
}

/* One step: each page shares its score among 1 to 8 others, of which low numbers are likelier. */
static gc_status advance(state *self)
{
    self->outbox.count = 0;
    for (size_t i = 0; i < self->shard.count; i++) {
        entry from = self->shard.items[i];
        uint64_t links = 1 + draw(from.page, 0) % 8;
        for (uint64_t link = 1; link <= links; link++) {
            uint64_t root = draw(from.page, link) % PAGES;
            append(&self->outbox, (entry){root * root / PAGES, from.score * DAMPING / 100 / links});
        }
    }
    TRY(deliver(self, &self->outbox, 0));
    fill_shard(self, AVERAGE / 100 * (100 - DAMPING));
    for (const entry *in = self->inbox.items; in < self->inbox.items + self->inbox.count; in++)
        self->shard.items[in->page / gc_group_size(self->world)].score += in->score;
    self->step++;
    return GC_OK;
}

/* Succeeds on every survivor or on none. One that has failed is in an update, which votes no. */
static gc_status commit(gc_group *world)
{
    bool verdict;
    TRY(gc_group_agree(world, true, &verdict));
    return verdict ? GC_OK : GC_ERR_MEMBERSHIP;
}

/* The old save stays until all have the new one, so a loss on the way does no harm. */
static gc_status save(state *self)
{
    TRY(deliver(self, &self->shard, 1));
    TRY(commit(self->world));
    self->saved_step = self->step;
    self->saved.count = 0;
    for (size_t i = 0; i < self->shard.count; i++)
        append(&self->saved, self->shard.items[i]);
    for (size_t i = 0; i < self->inbox.count; i++)
        append(&self->saved, self->inbox.items[i]);
    return GC_OK;
}

/* Sends what was saved to its new owners. No score is 0, so a 0 is a page that nobody had. */
static gc_status restore(state *self)
{
    TRY(deliver(self, &self->saved, 0));
    fill_shard(self, 0);
    for (const entry *in = self->inbox.items; in < self->inbox.items + self->inbox.count; in++)
        self->shard.items[in->page / gc_group_size(self->world)] = *in;
    struct {
        uint64_t step, lost;
    } found = {self->saved_step, false};
    for (size_t i = 0; i < self->shard.count; i++)
        found.lost |= self->shard.items[i].score == 0;
    TRY(gc_allreduce(self->world, &found, &found, 2, GC_UINT64, GC_MAX));

    self->step = found.lost ? 0 : found.step;
    if (found.lost)
        fill_shard(self, AVERAGE);
    if (found.step && gc_group_rank(self->world) == 0)
        warnx("%s step %" PRIu64 " on %d tasks",
              found.lost ? "a shard and its copy are both lost: starting again from"
                         : "resuming from",
              self->step, gc_group_size(self->world));
    return GC_OK;
}

static gc_status report(const state *self)
{
    uint64_t best = 0, checksum = 0;
    for (size_t i = 0; i < self->shard.count; i++) {
        entry own = self->shard.items[i];
        if (own.score * PAGES + own.page > best)
            best = own.score * PAGES + own.page;
        checksum += own.score * draw(own.page, 0);
    }
    TRY(gc_allreduce(self->world, &best, &best, 1, GC_UINT64, GC_MAX));
    TRY(gc_allreduce(self->world, &checksum, &checksum, 1, GC_UINT64, GC_SUM));
    TRY(commit(self->world)); /* Nobody leaves while another may still need its shards. */
    printf("page %" PRIu64 " leads with %" PRIu64 " times the average; checksum %016" PRIx64 "\n",
           best % PAGES, best / PAGES / AVERAGE, checksum);
    return GC_OK;
}

/* Returns GC_ERR_MEMBERSHIP if a task was lost, or one waits to join. */
static gc_status run_epoch(state *self)
{
    TRY(restore(self));
    TRY(save(self)); /* After a loss, some pages are saved only once. */
    while (self->step < STEPS) {
        if (self->step == self->fatal_step)
            raise(SIGKILL);
        TRY(advance(self));
        if (self->step % SAVE_EVERY == 0) {
            bool someone_waits;
            TRY(gc_group_poll(self->world, &someone_waits));
            TRY(save(self));
            if (someone_waits)
                return GC_ERR_MEMBERSHIP;
        }
    }
    return report(self);
}

int main(int argc, char **argv)
{
    gc_task *task;
    static state self = {.fatal_step = STEPS};
    if (gc_task_join(NULL, &task) != GC_OK || gc_task_group(task, "world", &self.world) != GC_OK)
        errx(1, "%s", gc_last_error());
    for (int i = 1; i < argc; i++) {
        int victim, step;
        if (sscanf(argv[i], "%9d@%9d%c", &victim, &step, &(char){0}) != 2)
            errx(2, "\"%s\" is not TASK@STEP", argv[i]);
        if (victim == gc_task_self(task))
            self.fatal_step = step;
    }

    gc_status status = run_epoch(&self);
    while (status == GC_ERR_MEMBERSHIP && (status = gc_group_update(self.world, NULL)) == GC_OK)
        status = run_epoch(&self);
    if (status != GC_OK || gc_task_leave(task) != GC_OK)
        errx(1, "%s", gc_last_error());
}
