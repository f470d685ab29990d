/*
 * The driver tells a group's members why it was aborted, and that is the only text that it passes
 * on. So each piece of a note is the reason for aborting a group of the sender and the receiver.
 */
#include "notes.h"

#include <gc/clock.h>

#include <sodium.h>
#include <stdio.h>
#include <string.h>

#define MARK "gc-bench's note "
#define BASE64 sodium_base64_VARIANT_ORIGINAL

enum {
    PIECE_BYTES = 600 /* In base 64 it fits an error's text, beside the library's own words. */
};

gc_status agree_within(gc_group *group, double patience, bool vote, bool *verdict)
{
    double deadline = gc_running_time() + patience;
    bool unwanted;
    gc_status status;
    do
        status = gc_group_agree(group, vote, verdict ? verdict : &unwanted);
    while (status == GC_ERR_TIMEOUT && gc_running_time() < deadline);
    return status;
}

gc_status create_pair(gc_task *task, const char *purpose, gc_task_id first, gc_task_id second,
                      gc_group **pair)
{
    char name[64];
    snprintf(name, sizeof name, "%s %d to %d", purpose, first, second);
    gc_group_spec spec = {.struct_size = sizeof spec,
                          .name = name,
                          .members = (gc_task_id[]){first, second},
                          .member_count = 2};
    return gc_task_create_group(task, &spec, pair);
}

static gc_status send_piece(gc_task *task, gc_task_id receiver, const void *piece, size_t size)
{
    char text[sizeof MARK + sodium_base64_ENCODED_LEN(PIECE_BYTES, BASE64)] = MARK;
    sodium_bin2base64(text + strlen(MARK), sizeof text - strlen(MARK), piece, size, BASE64);
    gc_group *pair;
    gc_status status = create_pair(task, "note", gc_task_self(task), receiver, &pair);
    if (status != GC_OK)
        return status;
    gc_group_abort(pair, text);
    return gc_group_free(pair);
}

static gc_status decode(const char *error, void *piece, size_t size)
{
    const char *mark = strstr(error, MARK), *text = mark ? mark + strlen(MARK) : "", *end;
    size_t decoded;
    if (sodium_base642bin(piece, size, text, strlen(text), NULL, &decoded, &end, BASE64) != 0 ||
        decoded != size)
        return gc_set_error(GC_ERR_MISMATCH, "the tasks do not all run the same gc-bench");
    return GC_OK;
}

static gc_status receive_piece(gc_task *task, gc_task_id sender, double patience, void *piece,
                               size_t size)
{
    gc_group *pair;
    gc_status status = create_pair(task, "note", sender, gc_task_self(task), &pair);
    if (status != GC_OK)
        return status;
    /* The sender never votes, so this ends when it has left the group or is lost. */
    status = agree_within(pair, patience, true, NULL);
    if (status == GC_OK)
        status = gc_group_status(pair);
    if (status == GC_OK || status == GC_ERR_ABORTED)
        status = decode(gc_last_error(), piece, size);
    gc_status freed = gc_group_free(pair);
    return freed == GC_OK ? status : freed;
}

static size_t piece_size(size_t left)
{
    return left < PIECE_BYTES ? left : PIECE_BYTES;
}

gc_status note_send(gc_task *task, gc_task_id receiver, const void *note, size_t size)
{
    gc_status status = GC_OK;
    for (size_t done = 0; done < size && status == GC_OK; done += PIECE_BYTES)
        status = send_piece(task, receiver, (const char *)note + done, piece_size(size - done));
    return status;
}

gc_status note_receive(gc_task *task, gc_task_id sender, double patience, void *note, size_t size)
{
    gc_status status = GC_OK;
    for (size_t done = 0; done < size && status == GC_OK; done += PIECE_BYTES)
        status =
            receive_piece(task, sender, patience, (char *)note + done, piece_size(size - done));
    return status;
}
