/* Bookings, at a driver in this process. */
#include "support/check.h"

#include <gc/booking.h>
#include <gc/driver.h>
#include <unistd.h>

enum {
    MOST_TASKS = 65536,
    MOST_TRIES = 6000
};

static gc_driver *driver;
static gc_task_id ids[MOST_TASKS];
static gc_booking_info info = {.struct_size = sizeof info};

static void start_driver(int size, int min_size)
{
    gc_driver_options options = {.struct_size = sizeof options,
                                 .size = size,
                                 .min_size = min_size,
                                 .elastic = min_size > 0,
                                 .heartbeat_timeout = 60};
    check_ok(gc_driver_create(&options, &driver));
    check_ok(gc_driver_start(driver));
}

static int stop_driver(void **state)
{
    (void)state;
    gc_driver_free(driver);
    return unsetenv("GC_PREFERRED_ID");
}

static gc_status try_to_book(int count, gc_booking **booking)
{
    return gc_booking_create(gc_driver_address(driver), gc_driver_token(driver), count, ids, &info,
                             booking);
}

static gc_booking *book(int count)
{
    gc_booking *booking;
    check_ok(try_to_book(count, &booking));
    return booking;
}

static gc_task *join_preferring(const char *id)
{
    gc_task *task;
    check(setenv("GC_PREFERRED_ID", id, 1) == 0);
    check_ok(gc_task_join(&(gc_task_options){.struct_size = sizeof(gc_task_options),
                                             .driver = gc_driver_address(driver),
                                             .token = gc_driver_token(driver),
                                             .timeout = 60},
                          &task));
    return task;
}

static void ids_are_booked_once_until_they_are_given_back(void **state)
{
    (void)state;
    start_driver(5, 0);
    gc_booking *first = book(1), *second = book(2), *third = book(2), *again;
    check(ids[0] == 3 && ids[1] == 4 && info.count == 2 && info.number == 2 && info.size == 5);
    check(try_to_book(1, &again) == GC_ERR_DRIVER && strstr(gc_last_error(), "room for 0"));
    check(gc_driver_reserve_task(driver, ids) == GC_ERR_DRIVER);

    gc_booking_free(second);
    for (int tries = 0; try_to_book(2, &again) != GC_OK; usleep(10000))
        check(tries++ < MOST_TRIES);
    check(ids[0] == 1 && ids[1] == 2 && info.number == 1);
    gc_booking_free(first);
    gc_booking_free(third);
    gc_booking_free(again);
}

static void a_booked_id_goes_only_to_a_task_that_prefers_it(void **state)
{
    (void)state;
    start_driver(3, 1);
    gc_booking *booking = book(4);
    check(info.count == 3 && info.number == 0 && info.running == 0);
    gc_task *tasks[] = {join_preferring("2"), join_preferring("2"), join_preferring(""),
                        join_preferring("9")};
    for (int i = 0; i < 4; i++)
        assert_int_equal(gc_task_self(tasks[i]), 2 + i);
    gc_booking_free(book(1));
    check(info.count == 0 && info.number == 1 && info.running == 4);
    for (int i = 0; i < 4; i++)
        check_ok(gc_task_leave(tasks[i]));
    gc_booking_free(booking);
}

static void a_job_that_has_started_books_no_task_0(void **state)
{
    (void)state;
    start_driver(3, 1);
    gc_task *task = join_preferring("1");
    gc_booking_free(book(2));
    check(info.count == 1 && ids[0] == 2 && info.number == 1);
    check_ok(gc_task_leave(task));
}

static void the_largest_job_can_be_booked_whole(void **state)
{
    (void)state;
    start_driver(MOST_TASKS, 0);
    gc_booking_free(book(MOST_TASKS));
    check(info.count == MOST_TASKS && ids[MOST_TASKS - 1] == MOST_TASKS - 1);
}

static void failures_are_named(void **state)
{
    (void)state;
    start_driver(2, 0);
    gc_booking *booking;
    const char *address = gc_driver_address(driver);
    check(try_to_book(0, &booking) == GC_ERR_INVALID);
    check(try_to_book(MOST_TASKS + 1, &booking) == GC_ERR_INVALID);
    check(gc_booking_create(address, NULL, 1, ids, NULL, &booking) == GC_ERR_INVALID);
    check(gc_booking_create(address, "wrong", 2, ids, NULL, &booking) == GC_ERR_DRIVER);
    check(strstr(gc_last_error(), "the token is wrong"));
    gc_driver_task_ended(driver, 0);
    check(try_to_book(1, &booking) == GC_ERR_MEMBERSHIP);
    gc_booking_free(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(ids_are_booked_once_until_they_are_given_back, stop_driver),
        cmocka_unit_test_teardown(a_booked_id_goes_only_to_a_task_that_prefers_it, stop_driver),
        cmocka_unit_test_teardown(a_job_that_has_started_books_no_task_0, stop_driver),
        cmocka_unit_test_teardown(the_largest_job_can_be_booked_whole, stop_driver),
        cmocka_unit_test_teardown(failures_are_named, stop_driver),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
