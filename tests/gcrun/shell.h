/*
 * Runs shell commands as a user would, in an empty folder, with the build's programs on the path.
 * Each test that uses it is declared with shell_test(). Every wait fails the test after a minute.
 */
#ifndef GC_TESTS_SHELL_H
#define GC_TESTS_SHELL_H

#include "support/check.h"

#include <sys/types.h>

typedef struct shell {
    pid_t pid;  /* It leads a process group. */
    int status; /* As $? would be. */
    char *out;  /* What it has written. Commands and their text live until the test ends. */
    char *err;
    int out_fd;
    int err_fd;
    int terminal; /* The keyboard and screen, or -1. */
    const char *command;
} shell;

int shell_setup(void **state);
int shell_teardown(void **state);
#define shell_test(test) cmocka_unit_test_setup_teardown(test, shell_setup, shell_teardown)

shell *shell_start(const char *command);

/* Also waits until the file `job` has been written. */
shell *shell_start_job(const char *command);

/* With a terminal and job control. The screen's bytes are in `out`. */
shell *shell_start_on_terminal(const char *command);
void shell_type(const shell *self, const char *keys);

/* Waits until `text` has been written `count` times, to either stream. */
void shell_await(shell *self, const char *text, int count);

/* Waits for the end, and fails the test unless the status is `status`. */
shell *shell_finish(shell *self, int status);

/* Sends SIGKILL to the command's own process, and waits for its end. */
void shell_kill(shell *self);

shell *shell_run(const char *command, int status);

/* The command ends with `status`, and its standard error mentions `words`. */
void shell_check_error(const char *command, int status, const char *words);

/* Waits until `condition`, a command, succeeds. */
void shell_until(const char *condition);

int count_text(const char *text, const char *part);

#define check_contains(text, part)                                                                 \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("no \"%s\" in:\n%s", part, text);                                             \
    } while (0)

#endif
