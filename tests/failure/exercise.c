#include "failure/exercise.h"

#include "operators/kind.h"
#include "support/check.h"

/* Word i of a rank's input is its weight times (i + 1), so sums have a closed form. */
static uint64_t weight_of(int first, int end)
{
    uint64_t sum = 0;
    for (int rank = first; rank < end; rank++)
        sum += (uint64_t)7919 << 8 * rank | 1;
    return sum;
}

exercise exercise_open(gc_group *group, gc_kind kind, size_t count, gc_task *mapped_by)
{
    int rank = gc_group_rank(group), size = gc_group_size(group);
    exercise self = {.group = group,
                     .sent = count * (gc_kind_sends_per_rank(kind) ? size : 1),
                     .received = count * (gc_kind_receives_per_rank(kind) ? size : 1),
                     .is_mapped = mapped_by};
    if (rank != 0 && (kind == GC_REDUCE || kind == GC_GATHER))
        self.received = 0;
    size_t bytes = (self.sent + self.received) * sizeof *self.send;
    void *memory = mapped_by ? NULL : malloc(bytes);
    check(mapped_by ? gc_alloc(mapped_by, bytes, &memory) == GC_OK : memory != NULL);
    self.send = memory;
    self.recv = self.send + self.sent;
    uint64_t weight = weight_of(rank, rank + 1);
    for (size_t i = 0; i < self.sent; i++)
        self.send[i] = weight * (i + 1);
    self.call = (gc_collective){.struct_size = sizeof self.call,
                                .kind = kind,
                                .send = self.send,
                                .recv = self.recv,
                                .count = count,
                                .type = GC_UINT64,
                                .op = GC_SUM};
    return self;
}

void exercise_close(exercise *self)
{
    if (self->is_mapped)
        gc_free(NULL, self->send);
    else
        free(self->send);
    *self = (exercise){0};
}

static void check_words(const exercise *self, const uint64_t *words, size_t count, uint64_t weight,
                        size_t start)
{
    for (size_t i = 0; i < count; i++)
        if (words[i] != weight * (start + i + 1))
            fail_msg("%s on rank %d: word %zu of %s is wrong", gc_kind_name(self->call.kind),
                     gc_group_rank(self->group), i, words == self->send ? "send" : "a result");
}

gc_status exercise_run(const exercise *self)
{
    gc_kind kind = self->call.kind;
    int rank = gc_group_rank(self->group), size = gc_group_size(self->group);
    memset(self->recv, 0, self->received * sizeof *self->recv);
    gc_status status = gc_run(self->group, &self->call);
    check_words(self, self->send, self->sent, weight_of(rank, rank + 1), 0);
    size_t count = self->call.count, start = gc_kind_sends_per_rank(kind) ? rank * count : 0;
    for (int block = 0; status == GC_OK && block * count < self->received; block++)
        check_words(self, self->recv + block * count, count,
                    weight_of(block, gc_kind_reduces(kind) ? size : block + 1), start);
    return status;
}

void exercise_scribble(const exercise *self)
{
    memset(self->send, 0x5a, (self->sent + self->received) * sizeof *self->send);
}
