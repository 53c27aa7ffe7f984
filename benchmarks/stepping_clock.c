/* Preloaded, this steps a process's wall clock by a second once the monotonic clock passes STEP_AT_S. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/time.h>
#include <time.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    static int (*real)(clockid_t, struct timespec *);
    if (!real) real = dlsym(RTLD_NEXT, "clock_gettime");
    int status = real(clock, time);
    if (clock == CLOCK_REALTIME) {
        struct timespec monotonic;
        real(CLOCK_MONOTONIC, &monotonic);
        time->tv_sec += monotonic.tv_sec >= STEP_AT_S;
    }
    return status;
}

int gettimeofday(struct timeval *time, void *zone) {
    struct timespec now;
    int status = clock_gettime(CLOCK_REALTIME, &now);
    TIMESPEC_TO_TIMEVAL(time, &now);
    return status;
}
