#include "control/protocol.h"

#include "base/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A body is `fixed` bytes and then up to `most` items. Types not listed have none. */
static const struct body_rule {
    size_t fixed, item, most;
    int names; /* It starts with this many gc_names. */
    bool text, history;
    size_t contact; /* Where it has a gc_contact, or 0. */
} rules[GC_MSG_TYPE_END] = {
    [GC_MSG_HELLO] = {.fixed = sizeof(gc_hello), .contact = offsetof(gc_hello, contact)},
    [GC_MSG_ERROR] = {.text = true},
    [GC_MSG_ENTER] = {.fixed = sizeof(gc_wire_group),
                      .item = sizeof(gc_task_id),
                      .most = GC_MAX_GROUP_SIZE,
                      .names = 1},
    [GC_MSG_UPDATE] = {.history = true},
    [GC_MSG_LEAVE] = {.history = true},
    [GC_MSG_REJECTED] = {.text = true},
    [GC_MSG_FAULT] = {.text = true},
    [GC_MSG_DRAINED] = {.history = true},
    [GC_MSG_BROKEN] = {.text = true},
    [GC_MSG_REPORT] = {.history = true},
    [GC_MSG_VOTE] = {.history = true},
    [GC_MSG_SPLIT] = {.history = true},
    [GC_MSG_PUBLISH] = {.fixed = 1, .item = 1, .most = GC_MAX_ADDRESS - 1},
    [GC_MSG_TRIAL_ADDRESS] = {.fixed = 1, .item = 1, .most = GC_MAX_ADDRESS - 1},
    [GC_MSG_TRIED] = {.text = true},
    [GC_MSG_DECLARE] = {.fixed = sizeof(gc_wire_operator), .names = 3},
    [GC_MSG_FETCH] = {.fixed = sizeof(gc_wire_operator), .names = 3},
    [GC_MSG_CHALLENGE] = {.fixed = GC_NONCE_SIZE},
    [GC_MSG_WELCOME] = {.fixed = sizeof(gc_welcome)},
    [GC_MSG_FATAL] = {.text = true},
    [GC_MSG_EXTERNAL_HOST] = {.text = true},
    [GC_MSG_TRIAL] = {.item = 1, .most = GC_MAX_ADDRESS},
    [GC_MSG_NETWORK] = {.text = true},
    [GC_MSG_REPLY] = {.item = 1, .most = GC_ERROR_TEXT_SIZE},
    [GC_MSG_REFUSAL] = {.text = true},
    [GC_MSG_EPOCH] = {.fixed = sizeof(gc_wire_epoch), .item = 4, .most = GC_MAX_BODY / 4},
    [GC_MSG_REVOKE] = {.text = true},
    [GC_MSG_ADDRESS] = {.item = 1, .most = GC_MAX_ADDRESS},
    [GC_MSG_CHECK] = {.item = 1, .most = GC_MAX_ADDRESS},
    [GC_MSG_CUT_OFF] = {.text = true},
    [GC_MSG_PEER_ERROR] = {.text = true},
    [GC_MSG_EVENTS] = {.fixed = sizeof(gc_wire_event),
                       .item = sizeof(gc_wire_event),
                       .most = GC_EVENT_BATCH - 1},
    [GC_MSG_BOOKED] = {.item = sizeof(gc_task_id), .most = GC_MAX_GROUP_SIZE},
    [GC_MSG_CLAIM] = {.fixed = sizeof(gc_hello), .contact = offsetof(gc_hello, contact)},
    [GC_MSG_LEASE] = {.item = sizeof(gc_task_id), .most = 2 * GC_MAX_REPLICAS},
    [GC_MSG_SNAPSHOT] = {.item = 1, .most = GC_MAX_BODY},
    [GC_MSG_ENTRY] = {.fixed = GC_HEADER_SIZE, .item = 8, .most = GC_MAX_BODY / 8},
    [GC_MSG_BALLOT] = {.item = sizeof(gc_task_id), .most = 2 * GC_MAX_REPLICAS},
    [GC_MSG_ANSWER] = {.fixed = sizeof(gc_welcome)},
    [GC_MSG_REDIRECT] = {.fixed = sizeof(gc_welcome), .contact = offsetof(gc_welcome, leader)},
    [GC_MSG_ADD_OPERATOR] = {.fixed = sizeof(gc_wire_declaration), .names = 4},
    [GC_MSG_CANNOT_ACCEPT] = {.text = true},
    [GC_MSG_VIEW] = {.item = sizeof(gc_task_id), .most = GC_MAX_REPLICAS},
};

void gc_split_name(gc_name name, const gc_message *split)
{
    snprintf(name, sizeof(gc_name), "split %" PRIu32 ".%" PRIu64 ".%" PRIu64 " colour %d",
             split->group, split->epoch, split->sequence + 1, split->value);
}

bool gc_message_has_history(const gc_message *message)
{
    return rules[message->type].history;
}

gc_message gc_message_with_text(gc_message message, const char *text)
{
    message.body = text;
    message.body_size = (uint32_t)strlen(text) + 1;
    return message;
}

static bool body_fits(const struct body_rule *rule, const char *body, size_t size)
{
    if (rule->text)
        return size >= 1 && size <= GC_ERROR_TEXT_SIZE && body[size - 1] == '\0';
    if (rule->history)
        return size % sizeof(gc_signature) == 0 && size <= GC_HISTORY * sizeof(gc_signature);
    if (size < rule->fixed || size - rule->fixed > rule->item * rule->most ||
        (rule->item && (size - rule->fixed) % rule->item != 0))
        return false;
    for (int i = 1; i <= rule->names; i++)
        if (body[i * sizeof(gc_name) - 1] != '\0')
            return false;
    return !rule->contact || (body[rule->contact + offsetof(gc_contact, port) - 1] == '\0' &&
                              body[rule->contact + sizeof(gc_contact) - 1] == '\0');
}

void gc_message_write(const gc_message *message, char *frame)
{
    gc_message header = *message;
    header.magic = GC_PROTOCOL_MAGIC;
    header.version = GC_PROTOCOL_VERSION;
    memset(frame + gc_message_frame_size(message) - 8, 0, 8);
    memcpy(frame, &header, GC_HEADER_SIZE);
    if (message->body_size)
        memcpy(frame + GC_HEADER_SIZE, message->body, message->body_size);
}

gc_status gc_message_parse(const void *bytes, size_t size, size_t max_body, gc_message *message,
                           size_t *used)
{
    *used = 0;
    /* Magic and version open a frame in every version of the protocol. */
    if (size < offsetof(gc_message, type))
        return GC_OK;
    memcpy(message, bytes, size < GC_HEADER_SIZE ? size : GC_HEADER_SIZE);
    if (message->magic != GC_PROTOCOL_MAGIC)
        return gc_fail(GC_ERR_FORMAT, "the other side does not speak groupcomm's protocol");
    if (message->version != GC_PROTOCOL_VERSION)
        return gc_fail(GC_ERR_UNSUPPORTED,
                       "protocol version %u is refused: groupcomm %s speaks protocol version %u",
                       message->version, gc_version(), GC_PROTOCOL_VERSION);
    if (size < GC_HEADER_SIZE)
        return GC_OK;
    if (message->body_size > max_body)
        return gc_fail(GC_ERR_FORMAT, "a control frame of %u bytes exceeds the limit of %zu",
                       message->body_size, max_body);

    size_t frame_size = gc_message_frame_size(message);
    if (size < frame_size)
        return GC_OK;
    message->body = (const char *)bytes + GC_HEADER_SIZE;
    if (message->type == 0 || message->type >= GC_MSG_TYPE_END ||
        !body_fits(&rules[message->type], message->body, message->body_size))
        return gc_fail(GC_ERR_FORMAT, "a control frame of type %u is malformed", message->type);
    *used = frame_size;
    return GC_OK;
}
