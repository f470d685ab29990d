#include "shell.h"

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    MAX_SHELLS = 64,
    MAX_TEXT = 1 << 16,
    PATIENCE_SECONDS = 60
};

static shell shells[MAX_SHELLS];
static int shell_count;
static char folder[PATH_MAX];

int shell_setup(void **state)
{
    (void)state;
    const char *temporary = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/gc-test-XXXXXX", temporary ? temporary : "/tmp");
    return mkdtemp(folder) ? chdir(folder) : -1;
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *walk)
{
    (void)about, (void)kind, (void)walk;
    return remove(path);
}

int shell_teardown(void **state)
{
    (void)state;
    for (shell *self = shells; self < shells + shell_count; self++) {
        if (self->status < 0) {
            kill(-self->pid, SIGKILL);
            waitpid(self->pid, NULL, 0);
        }
        close(self->out_fd);
        close(self->err_fd);
        if (self->terminal >= 0)
            close(self->terminal);
        free(self->out);
        free(self->err);
    }
    shell_count = 0;
    return chdir("/") || nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static _Noreturn void become_shell(const char *flags, const char *command)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int number = 1; number < SIGRTMIN; number++)
        signal(number, SIG_DFL);
    const char *inherited = getenv("PATH");
    char *path;
    if (asprintf(&path, "%s:%s", PROGRAM_PATH, inherited ? inherited : "/usr/bin:/bin") > 0 &&
        setenv("PATH", path, 1) == 0 && setenv("LC_ALL", "C", 1) == 0)
        execlp("bash", "bash", "-o", "pipefail", flags, command, NULL);
    _exit(127);
}

static int open_log(void)
{
    int fd = memfd_create("log", MFD_CLOEXEC);
    check(fd >= 0 && fcntl(fd, F_SETFL, O_APPEND) == 0);
    return fd;
}

static shell *add_shell(const char *command)
{
    check(shell_count < MAX_SHELLS);
    shell *self = &shells[shell_count++];
    *self = (shell){.out = calloc(1, MAX_TEXT),
                    .err = calloc(1, MAX_TEXT),
                    .out_fd = open_log(),
                    .err_fd = open_log(),
                    .terminal = -1,
                    .command = command};
    check(self->out && self->err);
    return self;
}

shell *shell_start(const char *command)
{
    shell *self = add_shell(command);
    self->pid = fork();
    check(self->pid >= 0);
    setpgid(self->pid, self->pid);
    if (self->pid == 0) {
        dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
        dup2(self->out_fd, STDOUT_FILENO);
        dup2(self->err_fd, STDERR_FILENO);
        become_shell("-c", command);
    }
    self->status = -1;
    return self;
}

shell *shell_start_job(const char *command)
{
    shell *job = shell_start(command);
    shell_until("test -s job");
    return job;
}

shell *shell_start_on_terminal(const char *command)
{
    shell *self = add_shell(command);
    self->pid = forkpty(&self->terminal, NULL, NULL, &(struct winsize){.ws_row = 24, .ws_col = 93});
    check(self->pid >= 0);
    if (self->pid == 0)
        become_shell("-mc", command);
    self->status = -1;
    check(fcntl(self->terminal, F_SETFL, O_NONBLOCK) == 0);
    return self;
}

void shell_type(const shell *self, const char *keys)
{
    check(write(self->terminal, keys, strlen(keys)) > 0);
}

static void collect(shell *self)
{
    char screen[4096];
    for (ssize_t got; (got = read(self->terminal, screen, sizeof screen)) > 0;)
        check(write(self->out_fd, screen, got) == got);
    check(pread(self->out_fd, self->out, MAX_TEXT - 1, 0) >= 0);
    check(pread(self->err_fd, self->err, MAX_TEXT - 1, 0) >= 0);
}

static void fail_with_output(const shell *self, const char *complaint, const char *detail)
{
    fprintf(stderr, "command: %s\nstatus: %d\nout:\n%s\nerr:\n%s\n", self->command, self->status,
            self->out, self->err);
    fail_msg("%s %s", complaint, detail);
}

static void pause_for(shell *self, time_t began, const char *awaited)
{
    if (time(NULL) - began > PATIENCE_SECONDS)
        fail_with_output(self, "gave up waiting for", awaited);
    usleep(2000);
    collect(self);
}

int count_text(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text += strlen(part))
        count++;
    return count;
}

void shell_await(shell *self, const char *text, int count)
{
    time_t began = time(NULL);
    while (count_text(self->out, text) + count_text(self->err, text) < count)
        pause_for(self, began, text);
}

shell *shell_finish(shell *self, int status)
{
    time_t began = time(NULL);
    int ended;
    while (waitpid(self->pid, &ended, WNOHANG) == 0)
        pause_for(self, began, "the end");
    self->status = WIFSIGNALED(ended) ? 128 + WTERMSIG(ended) : WEXITSTATUS(ended);
    collect(self);
    if (self->status != status)
        fail_with_output(self, "the status is", "wrong");
    return self;
}

void shell_kill(shell *self)
{
    kill(self->pid, SIGKILL);
    shell_finish(self, 128 + SIGKILL);
}

shell *shell_run(const char *command, int status)
{
    return shell_finish(shell_start(command), status);
}

void shell_check_error(const char *command, int status, const char *words)
{
    const shell *ran = shell_run(command, status);
    if (!strstr(ran->err, words))
        fail_with_output(ran, "standard error does not mention", words);
}

void shell_until(const char *condition)
{
    char loop[512];
    snprintf(loop, sizeof loop, "until %s; do sleep 0.02; done", condition);
    shell_run(loop, 0)->command = condition;
}
