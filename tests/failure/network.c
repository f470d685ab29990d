#include "failure/network.h"

#include "failure/stage.h"
#include "support/network.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    DESCRIPTORS = 256 /* More than a task has. */
};

const char *network_switch(void)
{
    const char *address = getenv("TEST_SWITCH_ADDRESS");
    check(address);
    return address;
}

void network_enter(int host)
{
    network_switch();
    char path[32];
    snprintf(path, sizeof path, "/run/netns/%c", 'a' + host);
    int namespace = open(path, O_RDONLY | O_CLOEXEC);
    check(namespace >= 0 && setns(namespace, CLONE_NEWNET) == 0);
    close(namespace);
}

void network_prepare(int host_count)
{
    int home = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    for (int host = 0; host < host_count; host++) {
        char address[32];
        snprintf(address, sizeof address, "10.77.0.%d", host + 1);
        network_enter(host);
        test_provider(address);
    }
    check(setns(home, CLONE_NEWNET) == 0);
    close(home);
}

static bool try_to_run(int host, const char *command)
{
    pid_t child = stage_fork();
    if (child == 0) {
        network_enter(host);
        execl("/bin/sh", "sh", "-ec", command, NULL);
        _exit(127);
    }
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

void network_run(int host, const char *command)
{
    check(try_to_run(host, command));
}

void network_cut(int host, int other)
{
    char peers[32] = "10.77.0.0/24", command[512];
    if (other >= 0)
        snprintf(peers, sizeof peers, "10.77.0.%d", other + 1);
    snprintf(command, sizeof command,
             "nft 'table ip cut {"
             " chain in { type filter hook input priority 0; iif eth0 ip saddr %s drop; };"
             " chain out { type filter hook postrouting priority 0; oif eth0 ip daddr %s drop; };"
             " }'",
             peers, peers);
    network_run(host, command);
}

void network_reject(int host)
{
    network_run(host, "nft 'table ip cut { chain in { type filter hook input priority 0;"
                      " iif eth0 ip saddr != 10.77.0.254 tcp flags & rst == 0"
                      " reject with tcp reset; }; }'");
}

/* The port at the other end of a TCP connection, or 0. */
static int peer_port(int fd)
{
    struct sockaddr_in peer = {0};
    getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer});
    return peer.sin_family == AF_INET ? ntohs(peer.sin_port) : 0;
}

static int reset_connections(int port, bool to_others)
{
    int saved_errno = errno, count = 0;
    for (int fd = STDERR_FILENO + 1; fd < DESCRIPTORS; fd++) {
        /* A copy, since another thread may close `fd` and open a listener in its place. */
        int copy = peer_port(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, DESCRIPTORS) : -1;
        int found = peer_port(copy);
        if (found && (found != port) == to_others) {
            (void)connect(copy, &(struct sockaddr){.sa_family = AF_UNSPEC},
                          sizeof(struct sockaddr));
            /* A real reset also makes the socket readable, without which a provider may miss it. */
            shutdown(copy, SHUT_RDWR);
            count++;
        }
        if (copy >= 0)
            close(copy);
    }
    errno = saved_errno;
    return count;
}

int network_reset_all_connections(void)
{
    return reset_connections(0, true);
}

void network_reset_connections_to(int port)
{
    reset_connections(port, false);
}

void network_reset_own_connections(void)
{
    int driver_port = 0;
    for (const char *digit = strrchr(stage->address, ':') + 1; *digit; digit++)
        driver_port = driver_port * 10 + *digit - '0';
    reset_connections(driver_port, true);
}

void network_mend(int host)
{
    network_run(host, "nft delete table ip cut");
}

bool network_can_cut(void)
{
    return try_to_run(0, "nft list ruleset");
}
