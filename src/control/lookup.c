/* getaddrinfo() has no deadline and cannot be interrupted, so it runs on a thread of its own. */
#include "control/lookup.h"

#include "base/error.h"
#include "base/log.h"
#include "base/thread.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>

/* Even at the deadline, so that the last attempt does not blame a sound name server. */
#define SHORTEST_LOOKUP (250 * GC_MILLISECOND)
#define CANNOT_RESOLVE "cannot resolve \"%s\""

struct gc_lookup {
    gc_host_port name;
    gc_thread thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool ended;
    bool abandoned; /* The thread is to free it. */
    int error, system_error;
    gc_sockaddrs found;
};

static void *look_up(void *self)
{
    gc_lookup *lookup = self;
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found = NULL;
    lookup->error = getaddrinfo(lookup->name.host, NULL, &hints, &found);
    lookup->system_error = lookup->error == EAI_SYSTEM ? errno : 0;
    if (!lookup->error) {
        for (const struct addrinfo *each = found; each; each = each->ai_next)
            gc_sockaddrs_add(&lookup->found, gc_sockaddr_from(each->ai_addr), lookup->name.port);
        freeaddrinfo(found);
    }
    pthread_mutex_lock(&lookup->lock);
    lookup->ended = true;
    bool abandoned = lookup->abandoned;
    pthread_cond_signal(&lookup->changed);
    pthread_mutex_unlock(&lookup->lock);
    if (abandoned)
        free(lookup);
    return NULL;
}

gc_status gc_lookup_start(const gc_host_port *name, gc_lookup **out)
{
    gc_lookup *lookup = malloc(sizeof *lookup);
    if (!lookup)
        return gc_fail_memory();
    *lookup = (gc_lookup){
        .name = *name, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    gc_status status = gc_thread_start(&lookup->thread, "gc-lookup", look_up, lookup);
    if (status == GC_OK)
        *out = lookup;
    else
        free(lookup);
    return status;
}

bool gc_lookup_await(gc_lookup *lookup, gc_time deadline)
{
    pthread_mutex_lock(&lookup->lock);
    while (!lookup->ended && gc_cond_wait_until(&lookup->changed, &lookup->lock, deadline))
        continue;
    bool ended = lookup->ended;
    pthread_mutex_unlock(&lookup->lock);
    return ended;
}

gc_status gc_lookup_result(gc_lookup *lookup, gc_sockaddrs *found)
{
    const char *host = lookup->name.host;
    if (!gc_lookup_await(lookup, 0))
        return gc_fail(GC_ERR_TIMEOUT, CANNOT_RESOLVE ": the name server does not answer", host);
    int error = lookup->error;
    if (!error) {
        *found = lookup->found;
        return GC_OK;
    }
    errno = error == EAI_MEMORY ? ENOMEM : lookup->system_error;
    if (errno == EMFILE || errno == ENFILE || errno == ENOMEM)
        return gc_fail_errno(CANNOT_RESOLVE, host);
    gc_status status = error == EAI_NONAME || error == EAI_NODATA ? GC_ERR_DRIVER : GC_ERR_TIMEOUT;
    return gc_fail(status, CANNOT_RESOLVE ": %s", host, gai_strerror(error));
}

void gc_lookup_free(gc_lookup *lookup)
{
    if (!lookup)
        return;
    pthread_mutex_lock(&lookup->lock);
    bool abandoned = lookup->abandoned = !lookup->ended;
    if (abandoned)
        pthread_detach(lookup->thread.id);
    pthread_mutex_unlock(&lookup->lock);
    if (abandoned)
        return;
    gc_thread_join(&lookup->thread);
    free(lookup);
}

gc_status gc_resolve(const gc_host_port *name, gc_time deadline, gc_sockaddrs *found)
{
    found->count = gc_sockaddr_parse(name->host, name->port, found->items);
    if (found->count)
        return GC_OK;
    gc_lookup *lookup;
    GC_TRY(gc_lookup_start(name, &lookup));
    if (!gc_lookup_await(lookup, gc_now() + SHORTEST_LOOKUP))
        gc_lookup_await(lookup, deadline);
    gc_status status = gc_lookup_result(lookup, found);
    gc_lookup_free(lookup);
    return status;
}

bool gc_name_hides_own_address(const gc_host_port *name, const gc_sockaddrs *found)
{
    return gc_sockaddrs_have_loopback(found) && !gc_host_is_fixed(name->host);
}

bool gc_address_list_has_name(const char *list)
{
    char address[GC_ADDRESS_TEXT_SIZE];
    for (gc_host_port parts; gc_address_list_next(&list, address);)
        if (gc_address_split(address, &parts) == GC_OK && !gc_host_is_fixed(parts.host))
            return true;
    return false;
}

bool gc_name_wait_pause(gc_name_wait *wait)
{
    gc_time left = wait->deadline - gc_now();
    if (left <= GC_CLOCK_TICK)
        return false;
    if (!wait->has_warned)
        gc_log(GC_LOG_WARNING, "%s; trying again for up to %.0f s", gc_last_error(),
               gc_seconds(left));
    wait->has_warned = true;
    poll(NULL, 0, gc_milliseconds(GC_CLOCK_TICK));
    return true;
}
