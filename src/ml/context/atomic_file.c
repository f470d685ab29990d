#include "ml/context/atomic_file.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static gc_status cannot_write(const char *path, const char *why)
{
    return gc_fail(GC_ERR_IO, "%s: cannot write: %s", path, why);
}

/* Unlike mkstemp(), this leaves a new file's permissions to the umask. */
static FILE *create_in(const char *folder, char *name, size_t size)
{
    unsigned long long unique;
    if (getentropy(&unique, sizeof unique) != 0)
        return NULL;
    snprintf(name, size, "%s/.groupcomm-%016llx.tmp", folder, unique);
    return fopen(name, "wxe");
}

/* Makes a rename last. The file is whole either way, and some file systems refuse this. */
static void sync_folder(const char *folder)
{
    int descriptor = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor >= 0) {
        fsync(descriptor);
        close(descriptor);
    }
}

gc_status gc_write_atomically(const char *path, gc_file_writer *writer, const void *contents)
{
    char resolved[PATH_MAX], parent[PATH_MAX], temporary[PATH_MAX + 40];
    const char *target = realpath(path, resolved) ? resolved : path;
    struct stat old;
    bool replacing = stat(target, &old) == 0;
    if (replacing && !S_ISREG(old.st_mode))
        return cannot_write(path, "it is not a regular file");
    snprintf(parent, sizeof parent, "%s", target);
    const char *folder = dirname(parent);

    FILE *file = create_in(folder, temporary, sizeof temporary);
    if (!file)
        return cannot_write(path, strerror(errno));
    if (replacing)
        fchmod(fileno(file), old.st_mode & 0777);
    gc_status status = writer(file, contents);
    if (status == GC_OK && (ferror(file) || fflush(file) != 0 || fsync(fileno(file)) != 0))
        status = cannot_write(path, strerror(errno));
    if (fclose(file) != 0 && status == GC_OK)
        status = cannot_write(path, strerror(errno));
    if (status == GC_OK && rename(temporary, target) != 0)
        status = cannot_write(path, strerror(errno));

    if (status == GC_OK)
        sync_folder(folder);
    else
        unlink(temporary);
    return status;
}
