/*
 * Times push_pull.c's traffic with one server on bare TCP sockets over loopback, with no protocol
 * and no sums. It is the floor under any store whose server has one thread for the network.
 */
#include "job.h"

#include <arpa/inet.h>
#include <math.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    WORKERS = 2,
    TOTAL = 100000000,
    KEY = 4000000, /* Bytes. A key goes back once it has come from both workers. */
    CHUNK = 512 << 10,
    ROUNDS = 15
};

typedef struct connection {
    int socket;
    size_t received, sent;
} connection;

static int or_fail(long result)
{
    if (result < 0) {
        perror("bench-kvstore-sockets");
        exit(1);
    }
    return (int)result;
}

static char *touched(void)
{
    char *bytes = malloc(TOTAL);
    or_fail(bytes ? 0 : -1);
    return memset(bytes, 1, TOTAL);
}

static struct pollfd interest(const connection *own, size_t sendable)
{
    short events = (own->received < TOTAL ? POLLIN : 0) | (own->sent < sendable ? POLLOUT : 0);
    return (struct pollfd){.fd = own->socket, .events = events};
}

/* What arrives goes round the first `room` bytes of `in`. */
static void move(connection *own, short ready, const char *out, size_t sendable, char *in,
                 size_t room)
{
    if (ready & POLLOUT)
        own->sent += or_fail(
            send(own->socket, out + own->sent, MIN(sendable - own->sent, CHUNK), MSG_DONTWAIT));
    size_t at = own->received % room;
    if (ready & POLLIN)
        own->received += or_fail(recv(own->socket, in + at, MIN(room - at, CHUNK), MSG_DONTWAIT));
}

static void work(int socket, bool prints)
{
    char *pushed = touched(), *pulled = touched();
    double best = INFINITY;
    for (int round = 0; round < ROUNDS; round++) {
        double start = seconds(CLOCK_MONOTONIC);
        for (connection own = {.socket = socket}; own.received < TOTAL;) {
            struct pollfd watched = interest(&own, TOTAL);
            or_fail(poll(&watched, 1, -1));
            move(&own, watched.revents, pushed, TOTAL, pulled, TOTAL);
        }
        best = fmin(best, seconds(CLOCK_MONOTONIC) - start);
    }
    if (prints)
        printf("push-pull %.1f ms on bare sockets\n", 1e3 * best);
    free(pushed);
    free(pulled);
}

/* One worker's pushes become the values, and the other's pass through a buffer. */
static void serve(const int sockets[WORKERS])
{
    char *values = touched(), *scratch = touched();
    for (int round = 0; round < ROUNDS; round++) {
        connection links[WORKERS] = {{.socket = sockets[0]}, {.socket = sockets[1]}};
        while (MIN(links[0].sent, links[1].sent) < TOTAL) {
            size_t whole = MIN(links[0].received, links[1].received) / KEY * KEY;
            struct pollfd watched[] = {interest(&links[0], whole), interest(&links[1], whole)};
            or_fail(poll(watched, WORKERS, -1));
            move(&links[0], watched[0].revents, values, whole, values, TOTAL);
            move(&links[1], watched[1].revents, values, whole, scratch, KEY);
        }
    }
    free(values);
    free(scratch);
}

static int without_delay(int socket)
{
    or_fail(setsockopt(or_fail(socket), IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)));
    return socket;
}

int main(void)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *place = (struct sockaddr *)&address;
    socklen_t size = sizeof address;
    int listener = or_fail(socket(AF_INET, SOCK_STREAM, 0)), sockets[WORKERS];
    or_fail(bind(listener, place, size));
    or_fail(listen(listener, WORKERS));
    or_fail(getsockname(listener, place, &size));
    for (int worker = 0; worker < WORKERS; worker++) {
        bool is_worker = or_fail(fork()) == 0;
        alarm(60); /* None outlives a peer that has failed. */
        if (is_worker) {
            int own = without_delay(socket(AF_INET, SOCK_STREAM, 0));
            or_fail(connect(own, place, size));
            work(own, worker == 0);
            return 0;
        }
        sockets[worker] = without_delay(accept(listener, NULL, NULL));
    }
    serve(sockets);
    while (wait(NULL) > 0)
        continue;
    return 0;
}
