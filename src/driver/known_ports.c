#include "driver/known_ports.h"

#define RETRY_PERIOD (500 * GC_MILLISECOND)
#define LOOKUP_POLL_PERIOD (20 * GC_MILLISECOND)
/* For so long a joining task waits for the first round of lookups. */
#define FIRST_ROUND_TIMEOUT GC_SECOND

static gc_sockaddrs own_addresses_at(const gc_known_ports *ports, unsigned port)
{
    gc_sockaddrs own = {0};
    for (int i = 0; i < ports->own.count; i++)
        gc_sockaddrs_add(&own, ports->own.items[i], port);
    return own;
}

/* No other host calls at loopback, and a job on loopback must open nothing else. */
static void take_answer(const gc_known_ports *ports, gc_known_port *port, const gc_sockaddrs *found)
{
    if (gc_sockaddrs_have_loopback(found) == gc_sockaddrs_have_loopback(&ports->own))
        port->addresses = *found;
    else if (gc_name_hides_own_address(&port->name, found))
        port->addresses = own_addresses_at(ports, port->name.port);
    else
        port->addresses.count = 0;
}

/* Goes on with the round until `deadline`, and returns when it should be called again. */
static gc_time look_up_names(gc_known_ports *ports, gc_time deadline)
{
    if (gc_now() < ports->next_round)
        return ports->next_round;
    for (; ports->next_name < ports->listed.count; ports->next_name++) {
        gc_known_port *port = &ports->listed.items[ports->next_name];
        gc_sockaddrs found = {.count = 1};
        if (gc_sockaddr_parse(port->name.host, port->name.port, found.items)) {
            take_answer(ports, port, &found);
        } else if (ports->lookup || gc_lookup_start(&port->name, &ports->lookup) == GC_OK) {
            if (!gc_lookup_await(ports->lookup, deadline))
                return gc_now() + LOOKUP_POLL_PERIOD;
            if (gc_lookup_result(ports->lookup, &found) == GC_OK)
                take_answer(ports, port, &found);
            gc_lookup_free(ports->lookup);
            ports->lookup = NULL;
        }
    }
    ports->next_name = 0;
    ports->next_round = gc_now() + ports->round_gap;
    ports->round_gap = gc_earlier(2 * ports->round_gap, GC_FOREVER);
    return ports->next_round;
}

gc_status gc_known_ports_find(gc_known_ports *ports, const gc_sockaddrs *own, const char *list)
{
    *ports = (gc_known_ports){
        .own = *own, .round_gap = gc_address_list_has_name(list) ? RETRY_PERIOD : GC_FOREVER};
    char address[GC_ADDRESS_TEXT_SIZE];
    for (gc_known_port port = {0}; gc_address_list_next(&list, address);)
        if (gc_address_split(address, &port.name) == GC_OK)
            GC_TRY(gc_array_append(&ports->listed, port));
    look_up_names(ports, gc_now() + FIRST_ROUND_TIMEOUT);
    return GC_OK;
}

gc_time gc_known_ports_listen(gc_known_ports *ports, gc_server *server)
{
    if (server->joiners_listener.count || ports->listed.count == 0)
        return GC_FOREVER;
    gc_time next_lookup = look_up_names(ports, 0);
    /* A lost leader frees its port, and a task 0 that found it free would start another job. */
    uint64_t term = gc_node_followed_term(&server->node);
    if (gc_now() >= ports->next_try || term != ports->term) {
        ports->term = term;
        for (int i = 0; i < ports->listed.count; i++)
            gc_server_listen_for_joiners(server, &ports->listed.items[i].addresses);
        /* This one is in no list, and another job may need it. */
        if (gc_node_has_failed_over(&server->node)) {
            gc_sockaddrs unlisted = own_addresses_at(ports, ports->listed.items[0].name.port);
            gc_server_listen_for_joiners(server, &unlisted);
        }
        ports->next_try = gc_now() + RETRY_PERIOD;
    }
    return gc_earlier(ports->next_try, next_lookup);
}

void gc_known_ports_release(gc_known_ports *ports)
{
    gc_lookup_free(ports->lookup);
    free(ports->listed.items);
}
