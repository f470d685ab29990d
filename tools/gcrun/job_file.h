/* The file through which another gcrun finds a job. Failures are in gc_last_error(). */
#ifndef GCRUN_JOB_FILE_H
#define GCRUN_JOB_FILE_H

#include <gc/status.h>

typedef struct job_contact {
    char *driver; /* With failover, it may be a list. */
    char *token;
    int master_port;
    bool elastic;
    bool failover;
} job_contact;

/* Copies the strings. job_contact_free() is due whatever this, or job_file_read(), returns. */
gc_status job_contact_set(job_contact *contact, const char *driver, const char *token);
void job_contact_free(job_contact *contact);

gc_status job_file_read(const char *path, job_contact *contact);

/* Replaces an empty file or a job file, and no other. */
gc_status job_file_write(const char *path, const job_contact *contact);

/* Takes the addresses that the file has now, if it is still this job's. */
void job_file_refresh(const char *path, job_contact *contact);

/* Adds `address` to the file, if it is still this job's and this user may replace it. */
void job_file_add_address(const char *path, const job_contact *contact, const char *address);

/* Removes what process `writer` wrote or began to write, unless another job has replaced it. */
void job_file_remove(const char *path, const job_contact *contact, int writer);

#endif
