/*
 * A libFuzzer target: frames go through the parser into the state machine, as from four tasks
 * that have proved the token. Whatever the driver sends back must parse too.
 */
#include "driver/job.h"
#include "task/membership/members.h"

#include <stdlib.h>
#include <string.h>

enum {
    FIRST_TASKS = 3,
    TASKS = 4,
    LONGEST_BODY = 1024
};

/* A frame in brief, so that mutations reach the state machine. `size` bytes of input follow it. */
typedef struct brief {
    uint8_t action, type, group, epoch, sequence, call;
    int8_t value;
    uint8_t size;
} brief;

static gc_members worlds[TASKS];

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* In a block of the frame's exact size, so that the sanitizer sees any read past it. */
static char *encode(gc_message message, size_t *size)
{
    message.magic = GC_PROTOCOL_MAGIC;
    message.version = GC_PROTOCOL_VERSION;
    *size = GC_HEADER_SIZE + (message.body_size + 7) / 8 * 8;
    char *frame = calloc(1, *size);
    require(frame);
    memcpy(frame, &message, GC_HEADER_SIZE);
    if (message.body_size)
        memcpy(frame + GC_HEADER_SIZE, message.body, message.body_size);
    return frame;
}

static void check_sent(void *context, gc_task_id task, const gc_message *message)
{
    (void)context;
    size_t size, used;
    gc_message parsed;
    char *frame = encode(*message, &size);
    require(gc_message_parse(frame, size, GC_MAX_BODY, &parsed, &used) == GC_OK && used == size);
    require(task >= 0 && task < TASKS);
    if (parsed.type == GC_MSG_EPOCH && parsed.group == 1) {
        gc_members next;
        if (parsed.epoch != worlds[task].change.epoch + 1)
            gc_members_release(&worlds[task]);
        /* Only one that left and came straight back is mistaken here for a survivor. */
        if (gc_members_advance(&worlds[task], &parsed, task, &next) == GC_OK) {
            gc_members_release(&worlds[task]);
            worlds[task] = next;
        }
    }
    free(frame);
}

static void ignore_event(void *context, gc_task_id task, gc_task_state state)
{
    (void)context, (void)task, (void)state;
}

static void feed(gc_job *job, gc_task_id task, char *frame, size_t size, gc_time now)
{
    size_t used;
    gc_message message;
    gc_status status = gc_message_parse(frame, size, GC_MAX_BODY, &message, &used);
    require(used <= size);
    if (status == GC_OK && used)
        status = gc_job_receive(job, task, &message, now);
    if (status != GC_OK)
        require(status != GC_ERR_NOMEM && gc_job_lose(job, task, GC_TASK_DEAD) == GC_OK);
    free(frame);
}

/* Bodies that begin with names get short ones, which can meet again in a later frame. */
static uint32_t expand_body(const brief *in, const uint8_t *bytes, char body[LONGEST_BODY])
{
    int type = in->type % GC_MSG_TYPE_END;
    memset(body, 0, LONGEST_BODY);
    if (type == GC_MSG_ENTER) {
        memcpy(body, in->group % 2 ? "world" : "other", sizeof "world");
        for (size_t i = 0; i < in->size % 8u; i++)
            memcpy(body + sizeof(gc_wire_group) + 4 * i, &(int32_t){(int8_t)bytes[i] % 5}, 4);
        return sizeof(gc_wire_group) + 4 * (in->size % 8u);
    }
    if (type == GC_MSG_DECLARE || type == GC_MSG_FETCH) {
        gc_wire_operator spec = {.name = {(char)in->sequence}, .kind = in->call, .root = in->value};
        memcpy(body, &spec, sizeof spec);
        return sizeof spec;
    }
    memcpy(body, bytes, in->size);
    return in->size;
}

static char *expand(const brief *in, const uint8_t *bytes, size_t *size)
{
    char body[LONGEST_BODY];
    gc_message message = {.type = in->type % GC_MSG_TYPE_END,
                          .group = in->group % 4,
                          .epoch = in->epoch % 4,
                          .sequence = (uint64_t)(int8_t)in->sequence,
                          .step = in->epoch / 4,
                          .call = in->call,
                          .task = in->value,
                          .value = in->value,
                          .body = body,
                          .body_size = expand_body(in, bytes, body)};
    return encode(message, size);
}

static gc_job *start_job(void)
{
    gc_job *job;
    gc_job_config config = {.size = FIRST_TASKS,
                            .min_size = FIRST_TASKS,
                            .elastic = true,
                            .send = check_sent,
                            .event = ignore_event,
                            .heartbeat_timeout = GC_SECOND};
    gc_wire_group world = {.name = "world"};
    gc_message enter = {.type = GC_MSG_ENTER, .call = 1, .body = &world, .body_size = sizeof world};
    require(gc_job_create(&config, &job) == GC_OK);
    for (gc_task_id task = 0; task < TASKS; task++) {
        require(gc_job_admit(job, &(gc_placement){.host = task / 2}, 0, &(int){-1}) == GC_OK);
        require(gc_job_receive(job, task, &(gc_message){.type = GC_MSG_READY}, 0) == GC_OK);
    }
    for (gc_task_id task = 0; task < FIRST_TASKS - 1; task++)
        require(gc_job_receive(job, task, &enter, 0) == GC_OK);
    return job;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    gc_job *job = start_job();
    gc_time now = GC_SECOND;
    for (brief in; size >= sizeof in; data += in.size, size -= in.size) {
        memcpy(&in, data, sizeof in);
        data += sizeof in;
        size -= sizeof in;
        in.size = in.size < size ? in.size : (uint8_t)size;
        gc_task_id task = in.action % TASKS;
        size_t frame_size = in.size;
        if (in.action >= 240) {
            char *frame = malloc(frame_size ? frame_size : 1);
            require(frame);
            feed(job, task, memcpy(frame, data, frame_size), frame_size, now);
        } else if (in.action >= 224) {
            gc_job_tick(job, now += in.type * 10 * GC_MILLISECOND);
        } else {
            char *frame = expand(&in, data, &frame_size);
            feed(job, task, frame, frame_size, now);
        }
    }
    for (gc_task_id task = 0; task < TASKS; task++)
        require(gc_job_lose(job, task, GC_TASK_EVICTED) == GC_OK);
    require(gc_job_is_over(job));
    for (gc_task_id task = 0; task < TASKS; task++)
        gc_members_release(&worlds[task]);
    gc_job_free(job);
    return 0;
}
