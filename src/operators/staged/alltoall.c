/*
 * An alltoall on hosts of equal size. Each block has a *record*: its size, and its bytes if it is
 * short. Each pair of hosts swaps all its records in one message, and the lanes share out those
 * pairs. Long blocks then go straight to their owners.
 */
#include "operators/schedule.h"
#include "operators/staged/algorithms.h"
#include "operators/staged/private.h"

typedef uint64_t record_head;

/* A lane receives its messages in one shared buffer. */
static size_t message_room(const gc_layout *layout)
{
    int lanes = layout->most_on_a_host;
    return gc_segment_buffer_size(lanes) / ((layout->host_count - 1) / lanes + 1);
}

static size_t record_room(const gc_layout *layout)
{
    return message_room(layout) / layout->most_on_a_host / layout->most_on_a_host;
}

bool gc_staged_alltoall_suits(const gc_layout *layout)
{
    return record_room(layout) >= sizeof(record_head);
}

static int lane_between(const gc_layout *layout, int host, int other)
{
    return (host + other) % layout->most_on_a_host;
}

/* Where in its lane's buffer or scratch the message from or for `host` lies. */
static size_t place_of(const gc_layout *layout, int host)
{
    return host / layout->most_on_a_host * message_room(layout);
}

static size_t carried(const gc_call *call, size_t size)
{
    return size < call->shortest ? size : 0;
}

/* By the layout's order of their readers. */
static gc_status publish_records(gc_host *host, const gc_call *call, const gc_call *within)
{
    GC_TRY(gc_host_acquire(host));
    char *next = gc_host_buffer(host, within->rank, host->step + 1);
    for (int i = 0; i < call->size; i++) {
        gc_span block = gc_call_block_to(call, call->layout->ranks[i]);
        memcpy(next, &(record_head){block.size}, sizeof(record_head));
        next += sizeof(record_head);
        gc_copy(next, call->send + block.offset, carried(call, block.size));
        next += carried(call, block.size);
    }
    return gc_host_synchronise(host, within);
}

/* Moves `cursor` past a record, and takes its block if it is for this rank. */
static gc_status pass_record(const gc_call *call, int sender, int reader, const char **cursor)
{
    record_head size;
    memcpy(&size, *cursor, sizeof size);
    const char *bytes = *cursor + sizeof size;
    *cursor = bytes + carried(call, size);
    if (reader != call->rank || sender == reader)
        return GC_OK;
    GC_TRY(gc_call_expect(call, sender, size));
    gc_copy(call->recv + gc_call_block_from(call, sender).offset, bytes, carried(call, size));
    return GC_OK;
}

/* Takes this host's own records, and writes this lane's messages, each by reader and then by
 * sender. */
static gc_status sort_records(const gc_stages *stages, const gc_call *call, gc_chunk *chunk)
{
    gc_host *host = stages->host;
    const gc_layout *layout = call->layout;
    const char **cursors = (const char **)host->inputs;
    for (int index = 0; index < stages->host_size; index++)
        cursors[index] = gc_host_buffer(host, index, host->step);
    for (int other = 0; other < layout->host_count; other++) {
        bool sends = other != stages->own_host &&
                     lane_between(layout, stages->own_host, other) == stages->lane;
        chunk->offsets[other] = place_of(layout, other);
        chunk->counts[other] = 0;
        for (int i = layout->first[other]; i < layout->first[other + 1]; i++) {
            for (int index = 0; index < stages->host_size; index++) {
                const char *record = cursors[index];
                GC_TRY(pass_record(call, host->ranks[index], layout->ranks[i], &cursors[index]));
                size_t size = sends ? cursors[index] - record : 0;
                gc_copy(chunk->scratch + chunk->offsets[other] + chunk->counts[other], record,
                        size);
                chunk->counts[other] += size;
            }
        }
    }
    return GC_OK;
}

static void swap_messages(gc_schedule *schedule)
{
    const gc_call *lane = schedule->call;
    const gc_blocks *messages = &lane->send_blocks;
    for (int host = 0; host < lane->size; host++)
        if (messages->counts[host])
            gc_schedule_send_unsized(schedule, host, lane->send + messages->offsets[host],
                                     messages->counts[host]);
    for (int host = 0; host < lane->size; host++)
        if (messages->counts[host])
            gc_schedule_recv_unsized(schedule, host, lane->recv + messages->offsets[host],
                                     message_room(lane->outer->layout));
}

static gc_status take_messages(const gc_stages *stages, const gc_call *call)
{
    const gc_host *host = stages->host;
    const gc_layout *layout = call->layout;
    for (int other = 0; other < layout->host_count; other++) {
        if (other == stages->own_host)
            continue;
        const char *cursor =
            gc_host_buffer(host, lane_between(layout, stages->own_host, other), host->step) +
            place_of(layout, other);
        for (int reader = 0; reader <= stages->lane; reader++)
            for (int i = layout->first[other]; i < layout->first[other + 1]; i++)
                GC_TRY(pass_record(call, layout->ranks[i], host->ranks[reader], &cursor));
    }
    return GC_OK;
}

static gc_status run_schedule(gc_host *host, const gc_call *call, gc_build_fn *build)
{
    GC_TRY(host->ops->start(host->context, call, build));
    return host->ops->finish(host->context);
}

gc_status gc_staged_alltoall(gc_host *host, const gc_call *given)
{
    gc_call call = *given;
    call.algorithm = GC_ALGORITHM_DIRECT;
    call.shortest = record_room(call.layout) - sizeof(record_head) + 1;
    gc_stages stages = gc_stages_of(host, &call, call.layout->most_on_a_host);
    gc_chunk chunks[2], *chunk = chunks;
    GC_TRY(gc_stages_find_memory(&stages, host->segment->buffer_size, chunks));
    gc_call within = gc_stage_call(&stages, GC_BARRIER, NULL, NULL, 0);
    GC_TRY(publish_records(host, &call, &within));
    GC_TRY(sort_records(&stages, &call, chunk));

    GC_TRY(gc_host_acquire(host));
    gc_stages_begin_chunk(&stages, (gc_span){0}, chunk);
    chunk->between.send = chunk->scratch;
    chunk->between.recv = gc_host_buffer(host, within.rank, host->step + 1);
    chunk->between.send_blocks = (gc_blocks){.counts = chunk->counts, .offsets = chunk->offsets};
    GC_TRY(run_schedule(host, &chunk->between, swap_messages));
    GC_TRY(gc_host_synchronise(host, &within));
    GC_TRY(take_messages(&stages, &call));
    return run_schedule(host, &call, NULL);
}
