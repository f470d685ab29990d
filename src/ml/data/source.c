#include "ml/data/source.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PIECE_SIZE = 1 << 16,
    ESTIMATE_SAMPLE = 1 << 22
};

static gc_status fail_errno(const char *path)
{
    return gc_fail(GC_ERR_IO, "%s: cannot read: %s", path, strerror(errno));
}

/* Replaces a pipe by a copy in memory, which can be read more than once. */
static gc_status spool(const char *path, int *fd)
{
    int copy = memfd_create("groupcomm-input", MFD_CLOEXEC);
    if (copy < 0)
        return fail_errno(path);
    char piece[PIECE_SIZE];
    ssize_t got;
    do
        got = TEMP_FAILURE_RETRY(read(*fd, piece, sizeof piece));
    while (got > 0 && write(copy, piece, got) == got);
    gc_status status = got != 0 || lseek(copy, 0, SEEK_SET) != 0 ? fail_errno(path) : GC_OK;
    close(*fd);
    *fd = copy;
    return status;
}

gc_status gc_source_open(gc_source *source, const char *path, int readers)
{
    *source = (gc_source){.path = path};
    bool standard_input = strcmp(path, "-") == 0 || strcmp(path, "/dev/stdin") == 0;
    struct stat about;
    if (standard_input ? fstat(STDIN_FILENO, &about) : stat(path, &about))
        return fail_errno(path);
    source->from_pipe = standard_input || S_ISFIFO(about.st_mode);
    if (source->from_pipe && readers > 1)
        return gc_fail(GC_ERR_IO, "%s: %d tasks cannot share a pipe; save it as a file", path,
                       readers);
    if (!source->from_pipe && !S_ISREG(about.st_mode))
        return gc_fail(GC_ERR_IO, "%s: is a %s, not a file", path,
                       S_ISDIR(about.st_mode) ? "directory" : "device or socket");

    int fd =
        standard_input ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(path);
    gc_status status = source->from_pipe ? spool(path, &fd) : GC_OK;
    if (status == GC_OK && fstat(fd, &about) != 0)
        status = fail_errno(path);
    if (status == GC_OK) {
        source->file = gzdopen(fd, "rb");
        status = source->file ? GC_OK : gc_fail_memory();
    }
    if (status != GC_OK) {
        close(fd);
        return status;
    }
    source->stored_size = about.st_size;
    gzbuffer(source->file, PIECE_SIZE);
    return GC_OK;
}

void gc_source_close(gc_source *source)
{
    if (source->file)
        gzclose(source->file);
    source->file = NULL;
}

gc_status gc_source_read(gc_source *source, void *buffer, size_t size, size_t *got)
{
    *got = gzfread(buffer, 1, size, source->file);
    if (*got == size)
        return GC_OK;
    int error;
    gzerror(source->file, &error);
    switch (error) {
    case Z_OK:
        return GC_OK;
    case Z_ERRNO:
        return fail_errno(source->path);
    case Z_MEM_ERROR:
        return gc_fail_memory();
    default:
        return gc_fail(GC_ERR_FORMAT, "the gzip archive is %s",
                       error == Z_BUF_ERROR ? "truncated" : "damaged");
    }
}

gc_status gc_source_seek(gc_source *source, uint64_t offset)
{
    /* Rewinding also forgets an earlier failure. */
    if (gzrewind(source->file) != 0)
        return fail_errno(source->path);
    /* Once zlib has seen that a file is not compressed, it seeks instead of reading. */
    gzdirect(source->file);
    if (gzseek(source->file, (z_off_t)offset, SEEK_SET) < 0)
        return fail_errno(source->path);
    return GC_OK;
}

gc_status gc_source_estimate_size(gc_source *source, uint64_t *size)
{
    *size = source->stored_size;
    GC_TRY(gc_source_seek(source, 0));
    if (gzdirect(source->file))
        return GC_OK;
    /* Damage is left for the rank that meets it, which can name the line. */
    char piece[PIECE_SIZE];
    size_t got = sizeof piece;
    for (*size = 0; got == sizeof piece && *size < ESTIMATE_SAMPLE; *size += got)
        got = gzfread(piece, 1, sizeof piece, source->file);
    z_off_t used = gzoffset(source->file);
    if (got == sizeof piece && used > 0)
        *size = (uint64_t)((double)*size / (double)used * (double)source->stored_size);
    return GC_OK;
}
