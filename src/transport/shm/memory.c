#include "transport/shm/memory.h"

#include "base/error.h"
#include "base/fork.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

size_t gc_whole_pages(size_t size)
{
    size_t page = (size_t)getpagesize();
    return (size + page - 1) / page * page;
}

static gc_status resize(size_t size, int seals, int *fd)
{
    /* Past this limit ftruncate() would raise SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && size > limit.rlim_cur)
        return gc_fail(GC_ERR_SYSTEM, "%zu bytes of shared memory exceed the limit of ulimit -f",
                       size);
    bool is_new = *fd < 0;
    if (is_new)
        *fd = gc_fd_own(memfd_create("groupcomm", MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (*fd < 0 || ftruncate(*fd, (off_t)size) ||
        (is_new && fcntl(*fd, F_ADD_SEALS, seals | F_SEAL_SHRINK | F_SEAL_SEAL))) {
        if (is_new)
            gc_fd_close(fd);
        return gc_fail_errno("cannot make %zu bytes of shared memory", size);
    }
    return GC_OK;
}

gc_status gc_shared_create(size_t size, int *fd)
{
    *fd = -1;
    return resize(size, F_SEAL_GROW, fd);
}

gc_status gc_shared_grow(size_t size, int *fd)
{
    return resize(size, 0, fd);
}

void gc_shared_discard(int fd, uint64_t offset, size_t size)
{
    fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)offset, (off_t)size);
}

gc_status gc_shared_map(int fd, size_t size, int protection, char **base)
{
    struct stat about;
    if (fstat(fd, &about) || (size_t)about.st_size != size)
        return gc_fail(GC_ERR_TRANSPORT, "a peer's shared memory is laid out differently");
    void *mapped = mmap(NULL, size, protection, MAP_SHARED, fd, 0);
    if (mapped == MAP_FAILED)
        return gc_fail_errno("cannot map %zu bytes of shared memory", size);
    madvise(mapped, size, MADV_DONTFORK);
    *base = mapped;
    return GC_OK;
}
