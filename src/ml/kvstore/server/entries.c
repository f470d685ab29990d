/* What an entry of the log holds, and how a backup applies it. */
#include "ml/kvstore/server/private.h"

#include <string.h>

/* An entry's description is this, the ids of the workers, and then receipts up to its end. */
typedef struct header {
    gc_kv_layout layout;
    gc_optimiser_spec spec;
    uint64_t generation, step, term;
    int64_t number; /* A state's steps, or a command's number. */
    int parts;      /* Of a state; 0 before the key's init has succeeded. */
    gc_kv_kind command;
    int workers;
    bool optimises, has_updater;
} header;

/* The text of its error follows it. */
typedef struct sent_receipt {
    int64_t number;
    gc_task_id worker;
    uint32_t sequence;
    gc_status status;
    uint32_t error_size;
} sent_receipt;

/* With a NULL `start` these only measure. Each returns the new length. */
static size_t write_bytes(char *start, size_t length, const void *bytes, size_t size)
{
    if (start && size)
        memcpy(start + length, bytes, size);
    return length + size;
}

static size_t write_receipt(char *start, size_t length, const gc_kv_receipt *receipt)
{
    sent_receipt sent = {receipt->number, receipt->worker, receipt->sequence, receipt->status,
                         receipt->error ? (uint32_t)strlen(receipt->error) + 1 : 0};
    length = write_bytes(start, length, &sent, sizeof sent);
    return write_bytes(start, length, receipt->error, sent.error_size);
}

static size_t write_description(char *start, const gc_kv_entry *entry, const header *head)
{
    const gc_kv_shard *shard = entry->shard;
    size_t length = write_bytes(start, 0, head, sizeof *head);
    length = write_bytes(start, length, shard->share->server->workers.items,
                         head->workers * sizeof(gc_task_id));
    if (entry->change == GC_KV_CHANGE_STATE || entry->change == GC_KV_CHANGE_CONTROL) {
        for (int i = 0; i < shard->receipts.count; i++)
            length = write_receipt(start, length, &shard->receipts.items[i]);
        return length;
    }
    for (const gc_kv_request *request = STAILQ_FIRST(&shard->unanswered); request;
         request = STAILQ_NEXT(request, next))
        length = write_receipt(start, length, gc_kv_receipt_find(request));
    return length;
}

/* A round leaves its sum in its first request. */
static gc_status encode_sum(const gc_kv_shard *shard, gc_tensor **data, bool *is_dense)
{
    const gc_kv_value *sum = &STAILQ_FIRST(&shard->unanswered)->value;
    *is_dense = sum->dense;
    if (sum->dense)
        return gc_tensor_share(sum->dense, data);
    return gc_kv_rows_pack(shard->share->server->node->context, sum->rows->host_indices,
                           sum->rows->values, sum->rows->width,
                           (gc_kv_range){0, shard->param.value->count}, data);
}

static gc_status encode_data(const gc_kv_entry *entry, header *head, gc_tensor **data,
                             bool *is_dense)
{
    const gc_kv_shard *shard = entry->shard;
    *is_dense = entry->change == GC_KV_CHANGE_VALUE;
    if (entry->change == GC_KV_CHANGE_SUM)
        return encode_sum(shard, data, is_dense);
    if (entry->change == GC_KV_CHANGE_VALUE)
        return gc_tensor_share(shard->param.value, data);
    if (entry->change == GC_KV_CHANGE_STATE && shard->param.value)
        return gc_kv_shard_pack(shard, &head->parts, &head->number, data);
    if (entry->change != GC_KV_CHANGE_COMMAND)
        return gc_kv_bytes_create(0, data);
    const gc_kv_command *command = &shard->share->commands.items[entry->command];
    head->command = command->kind;
    head->number = command->number;
    return gc_tensor_share(command->body, data);
}

gc_status gc_kv_entry_encode(const gc_kv_entry *entry, gc_tensor **data, bool *is_dense,
                             gc_tensor **description)
{
    const gc_kv_share *share = entry->shard->share;
    header head;
    memset(&head, 0, sizeof head);
    head.layout = entry->shard->layout;
    head.spec = share->rule.spec;
    head.generation = share->rule.generation;
    head.optimises = share->rule.optimises;
    head.has_updater = share->rule.updater;
    head.step = share->step;
    head.term = share->term;
    /* Through another share, an admission could reach a server before its barrier does. */
    if (entry->change == GC_KV_CHANGE_CONTROL && share->index == 0)
        head.workers = share->server->workers.count;
    GC_TRY(encode_data(entry, &head, data, is_dense));
    GC_TRY(gc_kv_bytes_create(write_description(NULL, entry, &head), description));
    write_description((*description)->data, entry, &head);
    return GC_OK;
}

static gc_status apply_sum(gc_kv_shard *shard, gc_kv_request *data)
{
    gc_context *context = shard->share->server->node->context;
    gc_kv_value rows = {0};
    if (!data->pooled)
        GC_TRY(gc_kv_rows_unpack(context, shard->param.value, data->value.dense->data,
                                 data->record.bytes, &rows.rows));
    gc_status status = gc_kv_param_apply(context, &shard->share->rule, shard->label, &shard->layout,
                                         data->pooled ? &data->value : &rows, true, &shard->param);
    gc_kv_value_release(&rows);
    return status;
}

static gc_status apply_state(gc_kv_shard *shard, const header *head, const gc_tensor *packed)
{
    if (!head->parts)
        return GC_OK;
    if (!shard->param.value)
        GC_TRY(gc_kv_shard_allocate(shard, &head->layout));
    return gc_kv_shard_unpack(shard, head->parts, head->number, packed);
}

static gc_status apply_control(gc_kv_share *share, const header *head)
{
    const gc_kv_node *node = share->server->node;
    if (head->has_updater && !node->rule.updater)
        return gc_fail(GC_ERR_MISMATCH,
                       "server %d has no updater, but task %d, which it backs up, has one",
                       node->position.rank, share->partner);
    share->rule = (gc_kv_rule){.updater = head->has_updater ? node->rule.updater : NULL,
                               .context = node->rule.context,
                               .optimises = head->optimises,
                               .spec = head->spec,
                               .generation = head->generation};
    share->step = head->step;
    share->term = head->term;
    return gc_kv_workers_add(share->server, (const gc_task_id *)(head + 1), head->workers);
}

static gc_status apply_receipts(gc_kv_shard *shard, const char *next, const char *end)
{
    for (sent_receipt sent; next < end; next += sizeof sent + sent.error_size) {
        memcpy(&sent, next, sizeof sent);
        gc_kv_receipt receipt = {sent.worker, sent.sequence, sent.status, sent.number, NULL};
        GC_TRY(gc_kv_receipt_keep(shard, receipt, next + sizeof sent));
    }
    return GC_OK;
}

gc_status gc_kv_entry_apply(gc_kv_request *data, const gc_kv_request *description)
{
    gc_kv_shard *shard = data->shard;
    const header *head = description->value.dense->data;
    GC_TRY(apply_receipts(shard, (const char *)(head + 1) + head->workers * sizeof(gc_task_id),
                          (const char *)head + description->record.bytes));
    gc_tensor *payload = data->value.dense;
    switch (description->record.number) {
    case GC_KV_CHANGE_SUM:
        return apply_sum(shard, data);
    case GC_KV_CHANGE_VALUE:
        data->value.dense = shard->param.value;
        shard->param.value = payload;
        return GC_OK;
    case GC_KV_CHANGE_STATE:
        return apply_state(shard, head, payload);
    case GC_KV_CHANGE_CONTROL:
        return apply_control(shard->share, head);
    case GC_KV_CHANGE_COMMAND:
        return gc_kv_command_keep(shard->share,
                                  (gc_kv_command){head->command, head->number, payload});
    default:
        return gc_kv_failover_complete(shard->share);
    }
}
