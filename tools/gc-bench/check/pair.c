#include "pair.h"

#include "../timing.h"
#include "notes.h"

#include <stdio.h>

#define LATENCY_SECONDS 0.02
#define SAMPLE_SECONDS 0.03 /* The least, beside four round trips. */

enum {
    FEWEST_ROUND_TRIPS = 5,
    MOST_ROUND_TRIPS = 200,
    FIRST_SAMPLE_BYTES = 4096,
    SAMPLES = 3
};

/* Gives both ends one view of whether a step worked, and if it did not, of why. */
static gc_status settle(gc_group *group, gc_status step, bool *worked, pair_result *result)
{
    if (step != GC_OK && gc_group_status(group) == GC_OK)
        gc_group_abort(group, gc_last_error());
    gc_status status = agree_within(group, PATIENCE, step == GC_OK, worked);
    if (status == GC_OK && !*worked && !result->cause[0] && gc_group_status(group) != GC_OK)
        snprintf(result->cause, sizeof result->cause, "%s", gc_last_error());
    return status == GC_OK ? gc_group_free(group) : status;
}

/* In a group, the lower rank is the one that connects. */
gc_status contact_start(gc_task *task, const gc_task_id ends[2], double timeout, contact *attempt)
{
    gc_collective barrier = {.struct_size = sizeof barrier, .kind = GC_BARRIER, .timeout = timeout};
    *attempt = (contact){0};
    for (int side = 0; side < 2; side++) {
        gc_status status =
            create_pair(task, "contact", ends[side], ends[!side], &attempt->groups[side]);
        if (status != GC_OK)
            return status;
        /* It fails only by revoking the group, which keeps the cause. */
        if (gc_start(attempt->groups[side], &barrier, &attempt->requests[side]) != GC_OK)
            attempt->requests[side] = NULL;
    }
    return GC_OK;
}

gc_status contact_finish(contact *attempt, pair_result *result)
{
    *result = (pair_result){0};
    gc_status status = GC_OK;
    for (int side = 0; side < 2; side++) {
        gc_status step =
            attempt->requests[side] ? gc_wait(attempt->requests[side]) : GC_ERR_TRANSPORT;
        if (attempt->groups[side] && status == GC_OK)
            status = settle(attempt->groups[side], step, &result->figures.connects[side], result);
    }
    return status;
}

typedef struct line {
    gc_group *group;
    double timeout;
    void *buffer;
} line;

static gc_status pass(const line *pair, int sender, void *data, size_t bytes)
{
    gc_collective broadcast = {.struct_size = sizeof broadcast,
                               .kind = GC_BROADCAST,
                               .root = sender,
                               .send = data,
                               .recv = data,
                               .count = bytes,
                               .type = GC_UINT8,
                               .timeout = pair->timeout};
    return gc_run(pair->group, &broadcast);
}

/* Rank 0 times round trips. Each starts with the result, which is 0 until there is one. */
static gc_status measure_latency(const line *pair, double *latency)
{
    double trips[MOST_ROUND_TRIPS], spent = 0, answer = 0;
    *latency = 0;
    /* The first makes the connection. */
    for (int count = -1; *latency == 0; count++) {
        if (gc_group_rank(pair->group) == 0 &&
            (count == MOST_ROUND_TRIPS || (count >= FEWEST_ROUND_TRIPS && spent > LATENCY_SECONDS)))
            *latency = median(trips, count) / 2;
        struct timespec start = start_timing();
        gc_status status = pass(pair, 0, latency, sizeof *latency);
        if (status == GC_OK)
            status = pass(pair, 1, &answer, sizeof answer);
        if (status != GC_OK)
            return status;
        if (count >= 0 && count < MOST_ROUND_TRIPS)
            spent += trips[count] = seconds_since(start);
    }
    return GC_OK;
}

/* The receiver asks for some bytes. */
static gc_status pull(const line *pair, int sender, uint64_t *bytes)
{
    gc_status status = pass(pair, !sender, bytes, sizeof *bytes);
    for (uint64_t done = 0; done < *bytes && status == GC_OK; done += PAIR_BUFFER_BYTES)
        status = pass(pair, sender, pair->buffer,
                      *bytes - done < PAIR_BUFFER_BYTES ? *bytes - done : PAIR_BUFFER_BYTES);
    return status;
}

/*
 * The receiver times the samples, so that no buffer on the way counts as speed. They double until
 * they last long enough, which bounds the time on any link, opens TCP's window, and uses up a
 * shaper's burst. Asking for no bytes ends them.
 */
static gc_status measure_bandwidth(const line *pair, int sender, double latency, double *bandwidth)
{
    bool receives = gc_group_rank(pair->group) != sender;
    double rates[SAMPLES], round_trip = 2 * latency;
    int count = 0;
    for (uint64_t bytes = FIRST_SAMPLE_BYTES; bytes;) {
        if (count == SAMPLES) {
            *bandwidth = median(rates, SAMPLES);
            bytes = 0;
        }
        struct timespec start = start_timing();
        gc_status status = pull(pair, sender, &bytes);
        if (status != GC_OK)
            return status;
        double seconds = seconds_since(start) - round_trip;
        if (!receives || !bytes)
            continue;
        if (seconds >= SAMPLE_SECONDS + 4 * round_trip) {
            rates[count++] = (double)bytes / seconds;
        } else {
            bytes *= 2;
            count = 0; /* Any long one so far was only held up. */
        }
    }
    return pass(pair, !sender, bandwidth, sizeof *bandwidth);
}

gc_status pair_measure(gc_task *task, const gc_task_id ends[2], double timeout, void *buffer,
                       pair_result *result)
{
    line pair = {.timeout = timeout, .buffer = buffer};
    gc_status status = create_pair(task, "pair", ends[0], ends[1], &pair.group);
    if (status != GC_OK)
        return status;
    *result = (pair_result){.figures.connects = {true, true}};
    pair_figures *figures = &result->figures;
    gc_status step = measure_latency(&pair, &figures->latency);
    for (int sender = 0; sender < 2 && step == GC_OK; sender++)
        step = measure_bandwidth(&pair, sender, figures->latency, &figures->bandwidth[sender]);
    return settle(pair.group, step, &figures->measured, result);
}
