#include "control/door.h"

#include "base/error.h"
#include "base/fork.h"
#include "control/socket.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

typedef struct sealed_grant {
    gc_grant grant;
    uint8_t proof[GC_NONCE_SIZE];
} sealed_grant;

/* A sealed grant and one descriptor, ready for sendmsg() or recvmsg(). */
typedef struct packet {
    sealed_grant sealed;
    struct iovec data;
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    struct msghdr header;
} packet;

static void packet_init(packet *self)
{
    *self = (packet){.data = {&self->sealed, sizeof self->sealed},
                     .header = {.msg_iov = &self->data,
                                .msg_iovlen = 1,
                                .msg_control = self->control,
                                .msg_controllen = CMSG_LEN(sizeof(int))}};
}

/* An abstract name leaves no file behind. */
static socklen_t name_door(const gc_key *key, gc_task_id task, struct sockaddr_un *address)
{
    static const char prefix[] = "\0groupcomm-";
    enum {
        NAME_BYTES = 16
    };
    uint8_t digest[GC_NONCE_SIZE];
    gc_prove(key, GC_PURPOSE_DOOR_NAME, &task, sizeof task, digest);
    address->sun_family = AF_UNIX;
    memcpy(address->sun_path, prefix, sizeof prefix);
    sodium_bin2hex(address->sun_path + sizeof prefix - 1, 2 * NAME_BYTES + 1, digest, NAME_BYTES);
    return offsetof(struct sockaddr_un, sun_path) + sizeof prefix - 1 + 2 * NAME_BYTES;
}

static int open_socket(void)
{
    return gc_fd_own(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
}

static bool is_same_user(int fd)
{
    struct ucred peer;
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

static int watch(const gc_door *door, int fd, int slot)
{
    struct epoll_event event = {.events = EPOLLIN, .data.fd = slot};
    return epoll_ctl(door->poller, EPOLL_CTL_ADD, fd, &event);
}

gc_status gc_door_open(gc_door *door, const gc_key *job_key, gc_task_id task)
{
    *door = (gc_door){.listener = -1, .key = *job_key};
    memset(door->callers, -1, sizeof door->callers);
    struct sockaddr_un address;
    socklen_t size = name_door(job_key, task, &address);
    door->poller = gc_fd_own(epoll_create1(EPOLL_CLOEXEC));
    if (door->poller >= 0)
        door->listener = open_socket();
    if (door->listener < 0 || bind(door->listener, (struct sockaddr *)&address, size) ||
        listen(door->listener, INT_MAX) || watch(door, door->listener, -1))
        return gc_fail_errno("cannot open the socket for shared memory");
    return GC_OK;
}

void gc_door_close(gc_door *door)
{
    if (door->poller < 0)
        return;
    for (int slot = 0; slot < GC_DOOR_CALLERS; slot++)
        gc_fd_close(&door->callers[slot]);
    gc_fd_close(&door->listener);
    gc_fd_close(&door->poller);
}

static int release_caller(gc_door *door, int slot)
{
    int fd = door->callers[slot];
    door->callers[slot] = -1;
    if (fd >= 0)
        epoll_ctl(door->poller, EPOLL_CTL_DEL, fd, NULL);
    return fd;
}

/* Silent callers cannot take all the slots: the oldest is read a last time, which frees its own. */
static gc_status admit(gc_door *door, int *slot)
{
    int oldest = door->callers[door->next_caller];
    if (oldest >= 0) {
        /* A slow task's grant is then either here or refused, never dropped unseen. */
        if (!gc_socket_await(oldest, POLLIN, 0))
            shutdown(oldest, SHUT_RD);
        *slot = door->next_caller;
        return GC_OK;
    }
    int fd = gc_fd_own(accept4(door->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (fd < 0)
        return errno == EAGAIN || errno == ECONNABORTED
                   ? GC_OK
                   : gc_fail_errno("cannot accept shared memory");
    bool stranger = !is_same_user(fd);
    if (stranger || watch(door, fd, door->next_caller)) {
        gc_fd_close(&fd);
        return stranger ? GC_OK : gc_fail_errno("cannot wait for shared memory");
    }
    *slot = door->next_caller;
    door->callers[*slot] = fd;
    return GC_OK;
}

static gc_status hear(gc_door *door, int slot, gc_grant *grant, int *memory)
{
    packet heard;
    packet_init(&heard);
    ssize_t size = recvmsg(door->callers[slot], &heard.header, MSG_CMSG_CLOEXEC);
    if (size < 0 && errno == EAGAIN) {
        if (slot == door->next_caller)
            door->next_caller = (slot + 1) % GC_DOOR_CALLERS;
        return GC_OK;
    }
    /* The kernel drops a descriptor that does not fit under the limit. */
    int shortage = EMFILE;
    const struct cmsghdr *rights = size < 0 ? NULL : CMSG_FIRSTHDR(&heard.header);
    if (rights && rights->cmsg_type == SCM_RIGHTS) {
        memcpy(memory, CMSG_DATA(rights), sizeof *memory);
        *memory = gc_fd_own(*memory);
        shortage = ENOMEM;
    }
    int caller = release_caller(door, slot);
    gc_fd_close(&caller);
    *grant = heard.sealed.grant;
    bool genuine = size == sizeof heard.sealed && gc_verify(&door->key, GC_PURPOSE_GRANT, grant,
                                                            sizeof *grant, heard.sealed.proof);
    if (genuine && *memory >= 0)
        return GC_OK;
    gc_fd_close(memory);
    errno = shortage;
    return genuine ? gc_fail_errno("cannot receive shared memory") : GC_OK;
}

gc_status gc_door_take(gc_door *door, gc_grant *grant, int *memory)
{
    *memory = -1;
    struct epoll_event event;
    /* Bounded, so that a stream of strangers cannot hold up the heartbeat. */
    for (int turn = 0; turn < 64 && *memory < 0 && epoll_wait(door->poller, &event, 1, 0) == 1;
         turn++) {
        int slot = event.data.fd;
        if (slot < 0)
            GC_TRY(admit(door, &slot));
        if (slot >= 0)
            GC_TRY(hear(door, slot, grant, memory));
    }
    return GC_OK;
}

gc_status gc_door_send(const gc_key *job_key, gc_task_id task, const gc_grant *grant, int memory)
{
    packet sent;
    packet_init(&sent);
    sent.sealed.grant = *grant;
    gc_prove(job_key, GC_PURPOSE_GRANT, grant, sizeof *grant, sent.sealed.proof);
    struct cmsghdr rights = {
        .cmsg_len = CMSG_LEN(sizeof memory), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(sent.control, &rights, sizeof rights);
    memcpy(sent.control + CMSG_LEN(0), &memory, sizeof memory);

    struct sockaddr_un address;
    socklen_t size = name_door(job_key, task, &address);
    int fd = open_socket();
    if (fd < 0)
        return gc_fail_errno("cannot make a socket to pass shared memory");
    errno = EACCES;
    if (connect(fd, (struct sockaddr *)&address, size) || !is_same_user(fd) ||
        sendmsg(fd, &sent.header, MSG_NOSIGNAL) < 0) {
        bool busy = errno == EAGAIN || errno == ETOOMANYREFS || errno == EPIPE;
        bool shortage = errno == ENOMEM || errno == ENOBUFS || errno == ENFILE;
        gc_status status = gc_fail_errno("cannot pass shared memory to task %d", task);
        gc_fd_close(&fd);
        return shortage ? status : busy ? GC_ERR_TIMEOUT : GC_ERR_TRANSPORT;
    }
    gc_fd_close(&fd);
    return GC_OK;
}
