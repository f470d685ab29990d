/* What the driver sends and receives for each task does not grow with the job. */
#include "support/check.h"

#include "driver/job.h"
#include "task/membership/members.h"

enum {
    WORLD = 1,
    PER_HOST = 8,
    JOINERS = 4
};

typedef enum stage {
    START_UP,
    SPLIT,
    STALL,
    RECOVERY,
    GROWTH,
    LEAVING,
    STAGES
} stage;

typedef struct traffic {
    double messages, bytes;
} traffic;

typedef struct crowd {
    gc_job *job;
    int size, lost;
    uint64_t epoch;
    traffic *counted;
    int heard[GC_MSG_TYPE_END];
    gc_members members; /* As task 1 sees them. */
} crowd;

static void count(const crowd *self, const gc_message *message)
{
    self->counted->messages++;
    self->counted->bytes += (double)(GC_HEADER_SIZE + message->body_size);
}

static void send_down(void *context, gc_task_id task, const gc_message *message)
{
    crowd *self = context;
    count(self, message);
    self->heard[message->type]++;
    if (task == 1 && message->type == GC_MSG_EPOCH && message->group == WORLD) {
        gc_members next;
        check_ok(gc_members_advance(&self->members, message, task, &next));
        gc_members_release(&self->members);
        self->members = next;
    }
}

static void ignore_event(void *context, gc_task_id task, gc_task_state state)
{
    (void)context, (void)task, (void)state;
}

static void tell(crowd *self, gc_task_id task, gc_message message)
{
    message.group = message.group ? message.group : WORLD;
    message.epoch = self->epoch;
    count(self, &message);
    check_ok(gc_job_receive(self->job, task, &message, GC_SECOND));
}

static void all_tell(crowd *self, gc_message message)
{
    for (gc_task_id task = 0; task < self->size; task++)
        if (task != self->lost)
            tell(self, task, message);
}

static void arrive(crowd *self, gc_task_id task, gc_task_id wanted)
{
    gc_placement placement = {.machine = task / PER_HOST, .host = task / PER_HOST};
    check_ok(gc_job_admit(self->job, &placement, 0, &wanted));
    tell(self, task, (gc_message){.type = GC_MSG_READY});
}

/* Each publishes its address and asks for those of its partners in a log-step exchange. */
static void exchange_addresses(crowd *self)
{
    const gc_roster *roster = &self->members.roster;
    int asked = self->heard[GC_MSG_ADDRESS];
    all_tell(self,
             (gc_message){.type = GC_MSG_PUBLISH, .body = "sixteen bytes...", .body_size = 16});
    for (int rank = 0; rank < roster->size; rank++)
        for (int distance = 1; distance < roster->size; distance *= 2, asked++)
            tell(self, roster->tasks[rank],
                 (gc_message){.type = GC_MSG_RESOLVE, .value = (rank + distance) % roster->size});
    check(self->heard[GC_MSG_ADDRESS] == asked);
}

static void update(crowd *self, int size)
{
    int announced = self->heard[GC_MSG_EPOCH];
    all_tell(self, (gc_message){.type = GC_MSG_UPDATE, .sequence = 5});
    self->epoch++;
    check(self->heard[GC_MSG_EPOCH] == announced + size && self->members.roster.size == size);
}

static void live_through(int size, traffic stages[STAGES])
{
    crowd self = {.size = size, .lost = -1, .counted = &stages[START_UP]};
    gc_job_config config = {.size = size,
                            .min_size = size,
                            .elastic = true,
                            .send = send_down,
                            .event = ignore_event,
                            .context = &self,
                            .heartbeat_timeout = GC_SECOND};
    gc_wire_group world = {.name = "world"};
    gc_message enter = {.type = GC_MSG_ENTER, .call = 1, .body = &world, .body_size = sizeof world};
    check_ok(gc_job_create(&config, &self.job));
    for (int turn = 0; turn < size; turn++)
        arrive(&self, turn * 7919 % size, turn * 7919 % size);
    all_tell(&self, enter);
    check(self.heard[GC_MSG_EPOCH] == size && self.members.roster.size == size);
    exchange_addresses(&self);
    all_tell(&self, (gc_message){.type = GC_MSG_SUBSCRIBE});

    self.counted = &stages[SPLIT];
    all_tell(&self, (gc_message){.type = GC_MSG_SPLIT, .call = 4});
    check(self.heard[GC_MSG_EPOCH] == 2 * size);
    all_tell(&self, (gc_message){.type = GC_MSG_LEAVE, .group = WORLD + 1, .call = 5});
    self.heard[GC_MSG_REVOKE] = 0;

    self.counted = &stages[STALL];
    gc_signature barrier = {.kind = GC_BARRIER};
    all_tell(&self, (gc_message){.type = GC_MSG_STALLED});
    all_tell(&self,
             (gc_message){
                 .type = GC_MSG_REPORT, .call = 1, .body = &barrier, .body_size = sizeof barrier});
    check(self.heard[GC_MSG_PROBE] == size);

    self.counted = &stages[RECOVERY];
    self.lost = size / 3;
    check_ok(gc_job_lose(self.job, self.lost, GC_TASK_DEAD));
    check(self.heard[GC_MSG_REVOKE] == size - 1);
    all_tell(&self, (gc_message){.type = GC_MSG_VOTE});
    check(self.heard[GC_MSG_VERDICT] == size - 1);
    update(&self, size - 1);
    exchange_addresses(&self);

    self.counted = &stages[GROWTH];
    for (gc_task_id task = size; task < size + JOINERS; task++) {
        arrive(&self, task, -1);
        tell(&self, task, enter);
    }
    update(&self, size - 1 + JOINERS);
    self.size += JOINERS;

    self.counted = &stages[LEAVING];
    check(self.heard[GC_MSG_EVENTS] == size - 1);
    all_tell(&self, (gc_message){.type = GC_MSG_SUBSCRIBE});
    all_tell(&self,
             (gc_message){
                 .type = GC_MSG_LEAVE, .sequence = 5, .call = 2, .value = GC_STOP_AWAITS_DRAIN});
    all_tell(&self, (gc_message){.type = GC_MSG_GOODBYE, .call = 3});
    check(gc_job_is_over(self.job));
    gc_members_release(&self.members);
    gc_job_free(self.job);
}

static void ten_thousand_tasks_cost_each_about_what_a_thousand_do(void **state)
{
    (void)state;
    static const char *const names[] = {"start-up", "split",  "stall",
                                        "recovery", "growth", "leaving"};
    traffic small[STAGES] = {0}, large[STAGES] = {0};
    live_through(1000, small);
    live_through(10000, large);
    for (int each = 0; each < STAGES; each++) {
        print_message("%-9s a task: %5.1f messages, %6.0f bytes of 1,000; %5.1f, %6.0f of 10,000\n",
                      names[each], small[each].messages / 1000, small[each].bytes / 1000,
                      large[each].messages / 10000, large[each].bytes / 10000);
        /* Only the addresses grow, with the logarithm: from 10 partners to 14. */
        check(large[each].messages < 14 * small[each].messages);
        check(large[each].bytes < 14 * small[each].bytes && large[each].bytes < 10000 * 4096);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ten_thousand_tasks_cost_each_about_what_a_thousand_do)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
