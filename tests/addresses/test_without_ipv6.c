/* On a kernel that refuses IPv6 sockets. */
#include "support/check.h"

#include "base/fork.h"
#include "control/acceptor.h"

#include <errno.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names. */
int __real_socket(int family, int type, int protocol);

int __wrap_socket(int family, int type, int protocol)
{
    if (family != AF_INET6)
        return __real_socket(family, type, protocol);
    errno = EAFNOSUPPORT;
    return -1;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void every_address_means_those_of_ipv4(void **state)
{
    (void)state;
    gc_acceptor acceptor;
    char address[GC_ADDRESS_TEXT_SIZE];
    check_ok(gc_acceptor_open(&acceptor, "[::]", 0, address));
    check(gc_acceptor_flags(&acceptor) == GC_CHALLENGE_EVERY_ADDRESS);
    int fd;
    gc_address_format(GC_LOOPBACK, gc_socket_local_contact(acceptor.fds[0]).port, address);
    check_ok(gc_socket_connect(address, GC_FOREVER, gc_now() + 60 * GC_SECOND, &fd));
    gc_fd_close(&fd);
    gc_acceptor_close(&acceptor);
}

/* That would end the task, or a node that calls another. */
static void an_ipv6_address_is_not_taken_for_a_shortage(void **state)
{
    (void)state;
    int fd;
    check_error(gc_socket_connect("[::1]:1", GC_SECOND, gc_now(), &fd), GC_ERR_DRIVER,
                "not supported by protocol (to ::1 from ");
    gc_contact contact = {.host = "::1", .port = 1};
    check(gc_socket_call(&contact, &contact, &fd) == GC_OK && fd < 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_address_means_those_of_ipv4),
        cmocka_unit_test(an_ipv6_address_is_not_taken_for_a_shortage)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
