#include "driver/known_ports.h"

#define RETRY_PERIOD (500 * GC_MILLISECOND)

gc_status gc_known_ports_find(gc_known_ports *ports, gc_contact own, const char *list)
{
    char address[GC_ADDRESS_TEXT_SIZE];
    own.port = 0;
    while (gc_address_list_next(&list, address)) {
        gc_contact listed = {0};
        /* A host's own name may mean loopback, at which no other host calls. */
        if (gc_contact_resolve(address, &listed) == GC_OK &&
            gc_contact_is_loopback(&listed) == gc_contact_is_loopback(&own))
            GC_TRY(gc_array_append(&ports->contacts, listed));
        own.port = own.port ? own.port : listed.port;
    }
    return gc_array_append(&ports->contacts, own);
}

gc_time gc_known_ports_listen(gc_known_ports *ports, gc_server *server)
{
    if (server->joiners_listener >= 0 || ports->contacts.count == 0)
        return GC_FOREVER;
    /* A lost leader frees its port, and a task 0 that found it free would start another job. */
    uint64_t term = gc_node_followed_term(&server->node);
    if (gc_now() >= ports->next_try || term != ports->term) {
        ports->term = term;
        /* The last is in no list, and another job may need it. */
        int count = ports->contacts.count - !gc_node_has_failed_over(&server->node);
        for (int i = 0; i < count; i++)
            gc_server_listen_for_joiners(server, &ports->contacts.items[i]);
        ports->next_try = gc_now() + RETRY_PERIOD;
    }
    return ports->next_try;
}
