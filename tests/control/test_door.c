/* Who can hand shared memory to whom. */
#include "failure/stage.h"

#include "base/fork.h"
#include "control/door.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
    NOBODY = 65534
};

static const gc_grant grant = {.epoch = 3, .group = 2, .sender = 1};
static gc_key key;
static gc_door door;
static struct sockaddr_un name;
static socklen_t name_size;
static int memory;

static int open_door(void **state)
{
    (void)state;
    check_ok(gc_auth_init());
    gc_random_nonce(key.bytes);
    check_ok(gc_door_open(&door, &key, 0));
    check_ok(gc_event_open(&memory));
    name_size = sizeof name;
    return getsockname(door.listener, (struct sockaddr *)&name, &name_size);
}

static int close_door(void **state)
{
    (void)state;
    gc_door_close(&door);
    gc_fd_close(&memory);
    return 0;
}

static int count_grants(void)
{
    int count = 0;
    while (poll(&(struct pollfd){door.poller, POLLIN, 0}, 1, 0) == 1) {
        gc_grant taken;
        int fd;
        check_ok(gc_door_take(&door, &taken, &fd));
        check(fd < 0 || memcmp(&taken, &grant, sizeof grant) == 0);
        count += fd >= 0;
        gc_fd_close(&fd);
    }
    return count;
}

static void a_grant_sealed_with_another_key_is_dropped(void **state)
{
    (void)state;
    int held = count_descriptors(0);
    check_ok(gc_door_send(&key, 0, &grant, memory));
    check(count_grants() == 1);
    door.key.bytes[0] ^= 1;
    check_ok(gc_door_send(&key, 0, &grant, memory));
    check(count_grants() == 0 && count_descriptors(0) == held);
}

static void a_caller_that_loses_its_place_can_tell(void **state)
{
    (void)state;
    int callers[3 * GC_DOOR_CALLERS], held = count_descriptors(0);
    for (int i = 0; i < 3 * GC_DOOR_CALLERS; i++) {
        callers[i] = socket(AF_UNIX, SOCK_SEQPACKET, 0);
        check(connect(callers[i], (struct sockaddr *)&name, name_size) == 0);
        check_ok(gc_door_send(&key, 0, &grant, memory));
        check(count_grants() == 1);
    }
    check(count_descriptors(0) <= held + 4 * GC_DOOR_CALLERS);
    check(send(callers[0], "", 1, MSG_NOSIGNAL) < 0);
    for (int i = 0; i < 3 * GC_DOOR_CALLERS; i++)
        close(callers[i]);
    check(count_grants() == 0 && count_descriptors(0) == held);
}

/* A door's name is visible to all, and free for the taking once its task has died. */
static void another_user_at_a_door_gets_and_gives_no_memory(void **state)
{
    (void)state;
    if (seteuid(NOBODY))
        skip();
    gc_status status = gc_door_send(&key, 0, &grant, memory);
    check(seteuid(0) == 0 && status == GC_ERR_TRANSPORT && count_grants() == 0);

    gc_door_close(&door);
    int squatter = socket(AF_UNIX, SOCK_SEQPACKET, 0);
    check(seteuid(NOBODY) == 0);
    bool listens = !bind(squatter, (struct sockaddr *)&name, name_size) && !listen(squatter, 1);
    check(seteuid(0) == 0 && listens);
    check(gc_door_send(&key, 0, &grant, memory) == GC_ERR_TRANSPORT);
    int caller = accept(squatter, NULL, NULL);
    check(caller >= 0 && recv(caller, &(char){0}, 1, 0) == 0);
    close(caller);
    close(squatter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_grant_sealed_with_another_key_is_dropped, open_door,
                                        close_door),
        cmocka_unit_test_setup_teardown(a_caller_that_loses_its_place_can_tell, open_door,
                                        close_door),
        cmocka_unit_test_setup_teardown(another_user_at_a_door_gets_and_gives_no_memory, open_door,
                                        close_door),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
