#include "job_file.h"

#include "addresses.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    DEFAULT_MASTER_PORT = 29500, /* torchrun's. */
    MAX_FILE_BYTES = 1 << 20,
    DRAFT_PATH_BYTES = PATH_MAX + 32,
    LOCK_TRIES = 1000,
    LOCK_PAUSE_MICROSECONDS = 5000
};

gc_status job_contact_set(job_contact *contact, const char *driver, const char *token)
{
    *contact = (job_contact){.driver = strdup(driver), .token = strdup(token)};
    return contact->driver && contact->token ? GC_OK : gc_set_error(GC_ERR_NOMEM, "out of memory");
}

void job_contact_free(job_contact *contact)
{
    free(contact->driver);
    free(contact->token);
}

/* `root` is NULL if the file is not JSON. */
static gc_status load(const char *path, json_t **root)
{
    *root = NULL;
    FILE *file = fopen(path, "re");
    if (!file)
        return gc_set_error(GC_ERR_IO, "cannot read the job file %s: %s", path, strerror(errno));
    struct stat about;
    /* The parser's own error is left out, since it may quote the token. */
    if (fstat(fileno(file), &about) == 0 && about.st_size <= MAX_FILE_BYTES)
        *root = json_loadf(file, 0, NULL);
    fclose(file);
    return GC_OK;
}

gc_status job_file_read(const char *path, job_contact *contact)
{
    *contact = (job_contact){0};
    json_t *root;
    gc_status status = load(path, &root);
    if (status != GC_OK)
        return status;

    const char *driver, *token;
    int elastic = false, failover = false;
    json_int_t port = DEFAULT_MASTER_PORT;
    if (json_unpack(root, "{ss ss sb s?b s?I}", "driver", &driver, "token", &token, "elastic",
                    &elastic, "failover", &failover, "master_port", &port) ||
        port < 1 || port > UINT16_MAX)
        status = gc_set_error(GC_ERR_FORMAT, "%s is not a job file from gcrun --job-file", path);
    else
        status = job_contact_set(contact, driver, token);
    contact->master_port = (int)port;
    contact->elastic = elastic;
    contact->failover = failover;
    json_decref(root);
    return status;
}

static bool may_replace(const char *path)
{
    struct stat about;
    if (lstat(path, &about) != 0)
        return true;
    if (!S_ISREG(about.st_mode))
        return false;
    job_contact old;
    bool is_job_file = job_file_read(path, &old) == GC_OK;
    job_contact_free(&old);
    return is_job_file || about.st_size == 0;
}

static void name_draft(char *draft, const char *path, int writer)
{
    snprintf(draft, DRAFT_PATH_BYTES, "%s.%d.tmp", path, writer);
}

/* The new file gets the owner and mode of `like`, unless that is NULL. Failures are in errno. */
static bool replace(const char *path, const json_t *root, const struct stat *like)
{
    char draft[DRAFT_PATH_BYTES];
    name_draft(draft, path, getpid());
    int fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return false;
    bool written = json_dumpfd(root, fd, 0) == 0 && write(fd, "\n", 1) == 1;
    if (like && (fchown(fd, like->st_uid, like->st_gid) || fchmod(fd, like->st_mode & ACCESSPERMS)))
        written = false;
    if (close(fd) == 0 && written && rename(draft, path) == 0)
        return true;
    int cause = errno;
    unlink(draft);
    errno = cause;
    return false;
}

gc_status job_file_write(const char *path, const job_contact *contact)
{
    if (!may_replace(path))
        return gc_set_error(GC_ERR_IO, "%s exists and is not a job file", path);
    json_t *root =
        json_pack("{ss ss sb so* si}", "driver", contact->driver, "token", contact->token,
                  "elastic", contact->elastic, "failover", contact->failover ? json_true() : NULL,
                  "master_port", contact->master_port);
    if (!root)
        return gc_set_error(GC_ERR_INVALID, "a job file needs GC_TOKEN to be UTF-8 text");
    gc_status status = GC_OK;
    if (!replace(path, root, NULL))
        status = gc_set_error(GC_ERR_IO, "cannot write the job file %s: %s", path, strerror(errno));
    json_decref(root);
    return status;
}

/* Returns the file's content if it is this job's. A pipe is not read again: that could block. */
static json_t *load_own(const char *path, const job_contact *contact)
{
    struct stat about;
    json_t *root = NULL;
    const char *driver, *token;
    if (stat(path, &about) == 0 && S_ISREG(about.st_mode) && load(path, &root) == GC_OK &&
        json_unpack(root, "{ss ss}", "driver", &driver, "token", &token) == 0 &&
        addresses_share_first(driver, contact->driver) && strcmp(token, contact->token) == 0)
        return root;
    json_decref(root);
    return NULL;
}

static const char *addresses_in(const json_t *root)
{
    return json_string_value(json_object_get(root, "driver"));
}

void job_file_refresh(const char *path, job_contact *contact)
{
    json_t *root = load_own(path, contact);
    char *current = root ? strdup(addresses_in(root)) : NULL;
    if (current) {
        free(contact->driver);
        contact->driver = current;
    }
    json_decref(root);
}

/*
 * Keeps other gcruns from changing the file until the returned descriptor is closed. It is -1 if
 * the file is not this user's to write. Where locks fail, or one is held too long, there is none.
 */
static int lock(const char *path, struct stat *about)
{
    for (int tries = 1; lstat(path, about) == 0 && S_ISREG(about->st_mode); tries++) {
        int fd = open(path, O_RDWR | O_CLOEXEC);
        if (fd < 0)
            break;
        bool busy = flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        /* The last holder may have put another file in this one's place. */
        struct stat held;
        bool current =
            fstat(fd, &held) == 0 && lstat(path, about) == 0 && held.st_ino == about->st_ino;
        if ((current && !busy) || tries == LOCK_TRIES)
            return fd;
        close(fd);
        usleep(LOCK_PAUSE_MICROSECONDS);
    }
    return -1;
}

void job_file_add_address(const char *path, const job_contact *contact, const char *address)
{
    char target[PATH_MAX];
    struct stat about;
    int held = realpath(path, target) ? lock(target, &about) : -1;
    if (held < 0)
        return;
    json_t *root = load_own(target, contact);
    char *list = root ? addresses_add(addresses_in(root), address) : NULL;
    if (list && strcmp(list, addresses_in(root)) != 0 &&
        json_object_set_new(root, "driver", json_string(list)) == 0)
        replace(target, root, &about);
    free(list);
    json_decref(root);
    close(held);
}

void job_file_remove(const char *path, const job_contact *contact, int writer)
{
    char draft[DRAFT_PATH_BYTES];
    name_draft(draft, path, writer);
    unlink(draft);

    struct stat about;
    int held = lock(path, &about);
    json_t *root = load_own(path, contact);
    if (root && lstat(path, &about) == 0 && S_ISREG(about.st_mode))
        unlink(path);
    json_decref(root);
    if (held >= 0)
        close(held);
}
