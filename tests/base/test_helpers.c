/* Errors, settings, sized structs, names, time and the log. */
#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/sized.h"
#include "base/text.h"
#include "base/thread.h"
#include "support/check.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <unistd.h>

static void an_error_may_quote_the_last_and_is_cut_at_its_limit(void **state)
{
    (void)state;
    gc_set_error(GC_ERR_IO, "inner");
    check(gc_set_error(GC_ERR_FORMAT, "outer: %s", gc_last_error()) == GC_ERR_FORMAT);
    assert_string_equal(gc_last_error(), "outer: inner");
    gc_set_error(GC_ERR_IO, "%5000s", "");
    check(strlen(gc_last_error()) == 1023);
    errno = EMFILE;
    check_error(gc_fail_errno("cannot open"), GC_ERR_SYSTEM, "ulimit -n");

    assert_string_equal(gc_status_name(GC_ERR_MISMATCH), "GC_ERR_MISMATCH");
    assert_string_equal(gc_status_name(GC_ERR_UNSUPPORTED), "GC_ERR_UNSUPPORTED");
    assert_string_equal(gc_status_name(-1), "an unknown status");
}

static void a_callbacks_failure_never_takes_an_older_reason(void **state)
{
    (void)state;
    gc_set_error(GC_ERR_IO, "stale");
    unsigned begun = gc_callback_begin();
    check_error(gc_callback_end(begun, GC_ERR_FORMAT, "it", "f"), GC_ERR_CALLBACK, "GC_ERR_FORMAT");
    begun = gc_callback_begin();
    check_error(gc_callback_end(begun, gc_set_error(GC_ERR_IO, "fresh"), "it", "f"),
                GC_ERR_CALLBACK, "fresh");
}

static void *look_around(void *isolated)
{
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    *(bool *)isolated = sigismember(&blocked, SIGINT) && !gc_last_error()[0];
    gc_set_error(GC_ERR_IO, "theirs");
    return NULL;
}

static void a_thread_takes_no_signals_and_has_its_own_error(void **state)
{
    (void)state;
    gc_thread thread = {0};
    bool isolated = false;
    gc_set_error(GC_ERR_IO, "ours");
    check_ok(gc_thread_start(&thread, "test", look_around, &isolated));
    gc_thread_join(&thread);
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    check(isolated && !sigismember(&blocked, SIGINT));
    assert_string_equal(gc_last_error(), "ours");
}

static void a_malformed_setting_is_named(void **state)
{
    (void)state;
    int number = 3;
    double seconds = 0;
    const char *const bad[] = {"4x", "0", "-1", "nan", "1,5"};
    for (int i = 0; i < 5; i++) {
        setenv("GC_SIZE", bad[i], 1);
        setenv("GC_TIMEOUT", bad[i], 1);
        check_error(gc_setting_integer(GC_SETTING_SIZE, 1, 9, &number), GC_ERR_INVALID, "GC_SIZE");
        check_error(gc_setting_seconds(GC_SETTING_TIMEOUT, &seconds), GC_ERR_INVALID, "GC_TIMEOUT");
    }
    setenv("GC_SIZE", "", 1);
    check(gc_setting_integer(GC_SETTING_SIZE, 1, 9, &number) == GC_OK && number == 3);
    setenv("GC_SIZE", "9", 1);
    check(gc_setting_integer(GC_SETTING_SIZE, 1, 9, &number) == GC_OK && number == 9);
    setenv("GC_TIMEOUT", "0.5", 1);
    check(gc_setting_seconds(GC_SETTING_TIMEOUT, &seconds) == GC_OK && seconds == 0.5);

    const char *const choices[] = {"auto", "fabric", NULL};
    setenv("GC_TRANSPORT", "tcp", 1);
    check_error(gc_setting_choice(GC_SETTING_TRANSPORT, choices, &number), GC_ERR_INVALID,
                "auto, fabric");
    setenv("GC_TRANSPORT", "fabric", 1);
    check(gc_setting_choice(GC_SETTING_TRANSPORT, choices, &number) == GC_OK && number == 1);
}

static void older_and_newer_structs_are_read_and_written(void **state)
{
    (void)state;
    const size_t word = sizeof(size_t);
    size_t own[3] = {9, 9, 9}, older[4] = {2 * word, 5, 6}, newer[] = {4 * word, 1, 2, 0};
    check(gc_sized_read(own, sizeof own, older, "t") == GC_OK && own[1] == 5 && !own[2]);
    check(gc_sized_read(own, sizeof own, newer, "t") == GC_OK && own[2] == 2);
    newer[3] = 1;
    check_error(gc_sized_read(own, sizeof own, newer, "t"), GC_ERR_UNSUPPORTED, "lacks");
    check_error(gc_sized_read(own, sizeof own, (size_t[4]){word}, "t"), GC_ERR_INVALID,
                "sizeof(t)");
    check_error(gc_sized_give((size_t[4]){4097}, own, sizeof own, "t"), GC_ERR_INVALID, "4097");
    check_error(gc_sized_read(own, sizeof own, NULL, "t"), GC_ERR_INVALID, "NULL");
    own[1] = 1;
    own[2] = 7;
    gc_sized_write(older, own, sizeof own);
    check(older[0] == 2 * word && older[1] == 1 && older[2] == 6);
    check_ok(gc_sized_give(newer, own, sizeof own, "t"));
    check(newer[0] == 4 * word && newer[2] == 7 && newer[3] == 0);
}

static void names_and_text_keep_to_their_limits(void **state)
{
    (void)state;
    gc_name name;
    char given[GC_NAME_MAX + 2] = "", text[6] = "ab";
    check_error(gc_name_copy(name, given, "a group"), GC_ERR_INVALID, "a group");
    memset(given, 'x', GC_NAME_MAX);
    check(gc_name_copy(name, given, "a group") == GC_OK && strcmp(name, given) == 0);
    check(gc_name_copy(name, "y", "a group") == GC_OK && name[GC_NAME_MAX - 1] == 0);
    given[GC_NAME_MAX] = 'x';
    check_error(gc_name_copy(name, given, "a group"), GC_ERR_INVALID, "63");
    gc_text_append(text, sizeof text, "%d", 12345);
    assert_string_equal(text, "ab123");
}

static void durations_saturate_and_round_up(void **state)
{
    (void)state;
    check(gc_duration(INFINITY) == GC_FOREVER && gc_duration(NAN) == 0 && gc_duration(-1) == 0);
    check(gc_duration(1.5) == 1500 * GC_MILLISECOND && gc_now() + GC_FOREVER > 0);
    check(gc_milliseconds(-5) == 0 && gc_milliseconds(1) == 1);
    check(gc_milliseconds(GC_MILLISECOND) == 1 && gc_milliseconds(GC_FOREVER) > 0);
}

/* With no other thread to read the clock, a sleep looks like a stop. */
static void the_cheap_clock_leaves_out_a_stop_that_it_is_the_first_to_see(void **state)
{
    (void)state;
    gc_now();
    usleep(400000);
    gc_time cheap = gc_now_rounded_up();
    check(cheap < gc_now() + GC_CLOCK_TICK);
}

static void an_array_keeps_its_items_as_it_grows(void **state)
{
    (void)state;
    GC_ARRAY(int) array = {0};
    for (int i = 0; i < 1000; i++)
        check(gc_array_push(&array, i));
    gc_array_drop(&array, 1);
    check(array.count == 999 && array.items[1] == 999 && array.items[998] == 998);
    free(array.items);
}

static void keep_line(gc_log_level level, const char *line, void *lines)
{
    gc_text_append(lines, 64, "%d %s;", level, line);
}

static void the_programs_log_overrides_the_setting(void **state)
{
    (void)state;
    char lines[64] = "";
    setenv("GC_LOG", "debug", 1);
    gc_set_log(GC_LOG_INFO, keep_line, lines);
    check_ok(gc_log_configure());
    gc_log(GC_LOG_DEBUG, "hidden");
    gc_log(GC_LOG_INFO, "shown %d", 1);
    gc_set_log(GC_LOG_OFF, NULL, NULL);
    gc_log(GC_LOG_WARNING, "hidden");
    assert_string_equal(lines, "2 shown 1;");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_error_may_quote_the_last_and_is_cut_at_its_limit),
        cmocka_unit_test(a_callbacks_failure_never_takes_an_older_reason),
        cmocka_unit_test(a_thread_takes_no_signals_and_has_its_own_error),
        cmocka_unit_test(a_malformed_setting_is_named),
        cmocka_unit_test(older_and_newer_structs_are_read_and_written),
        cmocka_unit_test(names_and_text_keep_to_their_limits),
        cmocka_unit_test(durations_saturate_and_round_up),
        cmocka_unit_test(the_cheap_clock_leaves_out_a_stop_that_it_is_the_first_to_see),
        cmocka_unit_test(an_array_keeps_its_items_as_it_grows),
        cmocka_unit_test(the_programs_log_overrides_the_setting)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
