/* The version of IP and the provider that tasks use, and each task's place on its host. */
#include "driver/state.h"

enum {
    LACKS_BOTH = GC_REACH_LACKS_IPV4 | GC_REACH_LACKS_IPV6,
    PLACES = 64
};

/* A task that has no family in common with the others changes nothing for them. */
uint32_t gc_networks_merge(uint32_t reach, uint32_t added)
{
    return ((reach | added) & LACKS_BOTH) == LACKS_BOTH ? reach : reach | added;
}

gc_network_choice gc_networks_choose(const gc_job *job, uint32_t reach)
{
    const gc_job_network *network = &job->network;
    gc_network_choice provider = network->passed && !network->refusal[0] ? GC_NETWORK_PREFERRED : 0;
    if (!(reach & GC_REACH_REMOTE))
        return provider;
    bool wants_ipv6 =
        reach & (GC_REACH_LACKS_IPV4 | GC_REACH_PREFERS_IPV6) || !(reach & GC_REACH_USES_IPV4);
    return provider |
           (wants_ipv6 && !(reach & GC_REACH_LACKS_IPV6) ? GC_NETWORK_IPV6 : GC_NETWORK_IPV4);
}

gc_status gc_networks_check(const gc_job *job, const gc_network_offer *offer)
{
    if (job->network.has_first && offer->provider != job->network.first.provider)
        return gc_fail(GC_ERR_DRIVER, "this task's GC_PROVIDER differs from that of task %d",
                       job->network.first_task);
    return GC_OK;
}

static void tell(gc_job *job, gc_task_id id)
{
    const gc_job_network *network = &job->network;
    gc_message message = {
        .type = GC_MSG_NETWORK, .value = network->choice, .step = gc_job_task_of(job, id)->place};
    gc_job_send(job, id, gc_message_with_text(message, network->refusal));
}

/* The tasks move their endpoints for messages, so the addresses that they gave are void. */
void gc_networks_update(gc_job *job)
{
    gc_network_choice choice = gc_networks_choose(job, job->network.reach);
    if (choice == job->network.choice)
        return;
    job->network.choice = choice;
    for (int id = 0; id < job->tasks.count && job->started; id++) {
        gc_job_task *task = gc_job_task_of(job, id);
        free(task->endpoint.address);
        task->endpoint.address = NULL;
        if (task->state == GC_TASK_RUNNING)
            tell(job, id);
    }
}

/* Hosts are numbered in the order of task ids, which keeps rosters short. */
gc_status gc_networks_place(gc_job *job, gc_task_id id)
{
    gc_job_task *task = gc_job_task_of(job, id);
    task->host = job->hosts.count - 1;
    while (task->host >= 0 && job->hosts.items[task->host].id != task->host_id)
        task->host--;
    if (task->host < 0) {
        task->host = job->hosts.count;
        GC_TRY(gc_array_append(&job->hosts, (gc_job_host){.id = task->host_id}));
    }
    /* A replacement takes a lost task's place, which keeps the interfaces evenly used. */
    uint64_t *taken = &job->hosts.items[task->host].places;
    task->place = ~*taken ? __builtin_ctzll(~*taken) : PLACES + id;
    task->has_place = task->place < PLACES;
    *taken |= task->has_place ? UINT64_C(1) << task->place : 0;
    if (job->network.choice || job->network.refusal[0])
        tell(job, id);
    return GC_OK;
}

void gc_networks_vacate(gc_job *job, gc_task_id id)
{
    const gc_job_task *task = gc_job_task_of(job, id);
    if (task->has_place)
        job->hosts.items[task->host].places &= ~(UINT64_C(1) << task->place);
}
