#include "base/fork.h"

#include "base/array.h"
#include "base/error.h"

#include <errno.h>
#include <pthread.h>
#include <sys/eventfd.h>
#include <unistd.h>

unsigned gc_fork_generation;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static GC_ARRAY(bool) owned; /* By descriptor. */

static void take_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void release_lock(void)
{
    pthread_mutex_unlock(&lock);
}

/* A child that kept its parent's connection to the driver would hide the parent's death. */
static void close_in_child(void)
{
    gc_fork_generation++;
    for (int fd = 0; fd < owned.count; fd++)
        if (owned.items[fd])
            close(fd);
    owned.count = 0;
    release_lock();
}

static void watch_forks(void)
{
    pthread_atfork(take_lock, release_lock, close_in_child);
}

gc_status gc_check_generation(unsigned generation)
{
    if (generation != gc_fork_generation)
        return gc_fail(GC_ERR_INVALID, "this handle belongs to the process that forked this one");
    return GC_OK;
}

int gc_fd_own(int fd)
{
    if (fd < 0)
        return -1;
    pthread_once(&once, watch_forks);
    take_lock();
    bool room = gc_array_reserve(&owned, fd + 1);
    if (room) {
        while (owned.count <= fd)
            owned.items[owned.count++] = false;
        owned.items[fd] = true;
    }
    release_lock();
    if (room)
        return fd;
    close(fd);
    errno = ENOMEM;
    return -1;
}

int gc_fd_close(int *fd)
{
    if (*fd < 0)
        return 0;
    int saved = errno;
    take_lock();
    owned.items[*fd] = false;
    int error = close(*fd) ? errno : 0;
    release_lock();
    *fd = -1;
    errno = saved;
    return error;
}

gc_status gc_event_open(int *fd)
{
    *fd = gc_fd_own(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    return *fd < 0 ? gc_fail_errno("cannot make an event descriptor") : GC_OK;
}

void gc_event_raise(int fd)
{
    eventfd_write(fd, 1);
}

void gc_event_clear(int fd)
{
    eventfd_t value;
    eventfd_read(fd, &value);
}
