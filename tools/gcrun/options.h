/* The command line. */
#ifndef GCRUN_OPTIONS_H
#define GCRUN_OPTIONS_H

#include <stdbool.h>

typedef struct options {
    int tasks;   /* Started here, the servers among them. */
    int servers; /* The last of the tasks. */
    int size;    /* Started here and elsewhere. */
    int min;     /* 0 if not given. */
    int restarts;
    double grace;
    bool elastic;
    bool failover;
    bool driver_only;
    bool tag;
    bool no_bind;
    bool mpi;
    const char *listen;
    const char *job_file;
    const char *join;
    const char *profile;
    char **command;
} options;

/* Slots number the first tasks, and a replacement inherits its slot. */
static inline bool options_is_server(const options *given, int slot)
{
    return slot >= given->tasks - given->servers;
}

/* Exits after --help or --version, and on a mistake. */
options options_parse(int argc, char **argv);

#endif
