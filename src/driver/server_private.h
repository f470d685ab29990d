#ifndef GC_DRIVER_SERVER_PRIVATE_H
#define GC_DRIVER_SERVER_PRIVATE_H

#include "driver/server.h"

/* clients.c */
int gc_server_watch(const gc_server *server, int operation, int fd, uint32_t events, void *what);
void gc_client_queue(gc_server *server, gc_client *client, const gc_message *message);
void gc_client_flush(gc_server *server, gc_client *client);
void gc_client_set_state(gc_server *server, gc_client *client, gc_client_state state);
/* NULL, with errno set, leaves `fd` to the caller. */
gc_client *gc_client_add(gc_server *server, int fd, gc_client_state state);
/* It is not freed yet: the message in hand, and this turn's events, may point into it. */
void gc_client_disconnect(gc_server *server, gc_client *client);
void gc_clients_free_closed(gc_server *server);
void gc_client_send_last(gc_server *server, gc_client *client, gc_status status, const char *text);

/* links.c */
gc_node_io gc_links_io(gc_server *server);
gc_status gc_links_receive(gc_server *server, gc_client *client, const gc_message *message);

#endif
