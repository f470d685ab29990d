/* A booking is a connection to the driver, which keeps the ids for as long as that is open. */
#include "base/fork.h"
#include "base/log.h"
#include "base/settings.h"
#include "base/sized.h"
#include "task/bootstrap/handshake.h"

#include <gc/booking.h>

struct gc_booking {
    unsigned generation;
    gc_admission admission;
};

static gc_status book(gc_booking *booking, gc_launch *launch, int count, gc_message *answer)
{
    GC_TRY(gc_log_configure());
    GC_TRY(gc_setting_seconds(GC_SETTING_TIMEOUT, &launch->timeout));
    GC_TRY(gc_auth_init());
    return gc_handshake_book(launch, count, &booking->admission, answer);
}

gc_status gc_booking_create(const char *driver, const char *token, int count, gc_task_id *tasks,
                            gc_booking_info *info, gc_booking **out)
{
    if (!driver || !token || !tasks || !out)
        return gc_fail(GC_ERR_INVALID, "gc_booking_create needs a driver, a token, and places for "
                                       "the ids and the booking");
    if (count < 1 || count > GC_MAX_GROUP_SIZE)
        return gc_fail(GC_ERR_INVALID, "a booking is for 1 to %d tasks, not %d", GC_MAX_GROUP_SIZE,
                       count);
    GC_TRY(gc_sized_check(info, "gc_booking_info"));
    gc_booking *booking = malloc(sizeof *booking);
    if (!booking)
        return gc_fail_memory();
    *booking = (gc_booking){gc_fork_generation, GC_NO_ADMISSION};

    gc_launch launch = {.driver = driver, .token = token, .id = -1, .preferred_id = -1};
    gc_message answer;
    gc_status status = book(booking, &launch, count, &answer);
    if (status != GC_OK) {
        gc_booking_free(booking);
        return status;
    }
    memcpy(tasks, answer.body, answer.body_size);
    gc_booking_info own = {.count = (int)(answer.body_size / sizeof *tasks),
                           .number = answer.task,
                           .size = answer.value,
                           .running = (int)answer.sequence};
    gc_sized_write(info, &own, sizeof own);
    *out = booking;
    return GC_OK;
}

void gc_booking_free(gc_booking *booking)
{
    if (!booking)
        return;
    if (booking->generation != gc_fork_generation)
        booking->admission.connection.fd = -1; /* The fork has closed it. */
    gc_admission_close(&booking->admission);
    free(booking);
}
