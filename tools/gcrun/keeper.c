#include "keeper.h"

#include "binding.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* With a pid of 0, `status` is how many tasks had been started when the last process ended. */
typedef struct exit_notice {
    pid_t pid;
    int status;
} exit_notice;

typedef union output_pair {
    struct cmsghdr header;
    char space[CMSG_SPACE(2 * sizeof(int))];
} output_pair;

/* What the keeper's own process knows. */
typedef struct nursery {
    const options *given;
    job_contact contact;
    const job_ranks *ranks;
    const char *changing_job_file; /* Where other gcruns add their addresses, or NULL. */
    cpu_set_t *cpus;
    pid_t gcrun_group;
    int requests;
    int exits;
    int started;
} nursery;

/* Returns only on failure. */
static void become_task(const nursery *self, const keeper_request *request, const int outputs[2])
{
    setpgid(0, request->shares_group ? self->gcrun_group : 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (self->cpus)
        sched_setaffinity(0, sizeof *self->cpus, &self->cpus[request->place.slot]);
    if (!environment_set(self->given, &self->contact, self->ranks, &request->place))
        return;
    if (!request->takes_input) {
        close(STDIN_FILENO);
        if (open("/dev/null", O_RDONLY) != STDIN_FILENO)
            return;
    }
    if (dup2(outputs[0], STDOUT_FILENO) < 0 || dup2(outputs[1], STDERR_FILENO) < 0)
        return;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execvp(self->given->command[0], self->given->command);
}

/* Returns the pid, or minus an errno. */
static pid_t start_task(const nursery *self, const keeper_request *request, const int outputs[2])
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return -errno;
    pid_t pid = fork();
    if (pid == 0) {
        become_task(self, request, outputs);
        int cause = errno;
        _exit(write(report[1], &cause, sizeof cause) > 0 ? 127 : 126);
    }
    int error = pid < 0 ? errno : 0;
    close(report[1]);
    if (pid > 0 && read(report[0], &error, sizeof error) > 0)
        waitpid(pid, NULL, 0);
    close(report[0]);
    return error ? -error : pid;
}

/* Returns false once gcrun is gone. */
static bool serve_request(nursery *self)
{
    keeper_request request;
    output_pair pair = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&request, sizeof request},
                             .msg_iovlen = 1,
                             .msg_control = &pair,
                             .msg_controllen = sizeof pair};
    if (recvmsg(self->requests, &message, MSG_CMSG_CLOEXEC) <= 0)
        return false;
    pid_t reply = -EMFILE;
    if (!(message.msg_flags & MSG_CTRUNC)) {
        int outputs[2];
        memcpy(outputs, CMSG_DATA(&pair.header), sizeof outputs);
        if (self->changing_job_file)
            job_file_refresh(self->changing_job_file, &self->contact);
        reply = start_task(self, &request, outputs);
        close(outputs[0]);
        close(outputs[1]);
    }
    self->started += reply > 0;
    return write(self->requests, &reply, sizeof reply) > 0;
}

/* Returns false once gcrun is gone. */
static bool report_exits(const nursery *self)
{
    exit_notice notice;
    while ((notice.pid = waitpid(-1, &notice.status, WNOHANG)) > 0)
        if (write(self->exits, &notice, sizeof notice) < 0)
            return false;
    return notice.pid == 0 ||
           write(self->exits, &(exit_notice){0, self->started}, sizeof notice) > 0;
}

/* Returns how many it killed. Only a child can be waited for, which tells them from the rest. */
static int kill_children(void)
{
    siginfo_t info;
    const int peek = WEXITED | WNOHANG | WNOWAIT;
    DIR *processes = waitid(P_ALL, 0, &info, peek) == 0 ? opendir("/proc") : NULL;
    if (!processes)
        return 0;
    int killed = 0;
    for (struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && waitid(P_PID, pid, &info, peek) == 0 && kill(pid, SIGKILL) == 0)
            killed++;
    }
    closedir(processes);
    return killed;
}

/* The children of each generation killed become the keeper's own. */
static void kill_descendants(void)
{
    for (int killed; (killed = kill_children()) > 0;)
        while (killed-- > 0)
            wait(NULL);
}

static void keep(nursery *self)
{
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    struct pollfd watched[] = {{.fd = self->requests, .events = POLLIN},
                               {.fd = signalfd(-1, &child, SFD_CLOEXEC), .events = POLLIN}};
    while (watched[1].fd >= 0 && poll(watched, 2, -1) > 0) {
        struct signalfd_siginfo info;
        if (watched[1].revents &&
            (read(watched[1].fd, &info, sizeof info) < 0 || !report_exits(self)))
            return;
        if (watched[0].revents && !serve_request(self))
            return;
    }
}

static _Noreturn void become_keeper(nursery *self, pid_t gcrun)
{
    const options *given = self->given;
    /* What is aimed at gcrun's process group or its name must miss the keeper. */
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setpgid(0, 0);
    prctl(PR_SET_NAME, "gc-keeper");
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    cpu_set_t allowed;
    if (!given->no_bind && sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        self->cpus = binding_plan(&allowed, given->tasks);

    keep(self);
    if (given->job_file && !given->failover)
        job_file_remove(given->job_file, &self->contact, gcrun);
    kill_descendants();
    _exit(0);
}

bool keeper_open(keeper *self, const options *given, const job_contact *contact,
                 const job_ranks *ranks)
{
    int requests[2], exits[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, requests) != 0 ||
        pipe2(exits, O_CLOEXEC) != 0)
        return false;
    nursery inside = {.given = given,
                      .contact = *contact,
                      .ranks = ranks,
                      .gcrun_group = getpgrp(),
                      .requests = requests[1],
                      .exits = exits[1]};
    if (given->failover)
        inside.changing_job_file = given->join ? given->join : given->job_file;
    pid_t gcrun = getpid(), pid = fork();
    if (pid < 0)
        return false;
    if (pid == 0) {
        close(requests[0]);
        close(exits[0]);
        become_keeper(&inside, gcrun);
    }
    setpgid(pid, pid);
    close(requests[1]);
    close(exits[1]);
    fcntl(exits[0], F_SETFL, O_NONBLOCK);
    *self = (keeper){.pid = pid, .requests = requests[0], .exits = exits[0], .idle = true};
    return true;
}

pid_t keeper_start(keeper *self, const keeper_request *request, const int outputs[2])
{
    keeper_request sent = *request;
    output_pair pair = {.header = {.cmsg_len = CMSG_LEN(2 * sizeof(int)),
                                   .cmsg_level = SOL_SOCKET,
                                   .cmsg_type = SCM_RIGHTS}};
    memcpy(CMSG_DATA(&pair.header), outputs, 2 * sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){&sent, sizeof sent},
                             .msg_iovlen = 1,
                             .msg_control = &pair,
                             .msg_controllen = sizeof pair};
    pid_t reply = -EPIPE;
    if (sendmsg(self->requests, &message, 0) < 0 || read(self->requests, &reply, sizeof reply) < 0)
        return -1;
    if (reply < 0) {
        errno = -reply;
        return -1;
    }
    self->started++;
    self->idle = false;
    return reply;
}

bool keeper_next_exit(keeper *self, pid_t *pid, int *status)
{
    exit_notice notice;
    ssize_t got;
    while ((got = read(self->exits, &notice, sizeof notice)) > 0) {
        if (notice.pid > 0) {
            *pid = notice.pid;
            *status = notice.status;
            return true;
        }
        self->idle = notice.status == self->started;
    }
    self->lost = got == 0;
    return false;
}

void keeper_close(keeper *self)
{
    close(self->requests);
    close(self->exits);
    waitpid(self->pid, NULL, 0);
}
