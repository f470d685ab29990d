#include "ml/kvstore/bell.h"

#include "base/error.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

bool gc_kv_wait_until(pthread_cond_t *cond, pthread_mutex_t *lock, double deadline)
{
    if (deadline > INT32_MAX)
        return pthread_cond_wait(cond, lock) == 0;
    double left = deadline - gc_running_time();
    if (left <= 0)
        return false;
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    long nanoseconds = until.tv_nsec + (long)ceil(1e9 * fmin(left, GC_RUNNING_TIME_TICK));
    until = (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    pthread_cond_clockwait(cond, lock, CLOCK_MONOTONIC, &until);
    return true;
}

void gc_kv_bell_ring(gc_kv_bell *bell)
{
    bell->rung = true;
    pthread_cond_signal(&bell->rings);
}

void gc_kv_bell_await(gc_kv_bell *bell, double deadline)
{
    pthread_mutex_lock(&bell->lock);
    while (!bell->rung && gc_kv_wait_until(&bell->rings, &bell->lock, deadline))
        continue;
    bell->rung = false;
    pthread_mutex_unlock(&bell->lock);
}

gc_status gc_kv_grow(void *items, size_t count, size_t *capacity, size_t item_size)
{
    if (count < *capacity)
        return GC_OK;
    void *array;
    memcpy(&array, items, sizeof array);
    array = reallocarray(array, 2 * count + 1, item_size);
    if (!array)
        return gc_fail_memory();
    memcpy(items, &array, sizeof array);
    *capacity = 2 * count + 1;
    return GC_OK;
}
