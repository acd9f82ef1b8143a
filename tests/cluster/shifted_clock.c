/* In /etc/ld.so.preload, a host's programs see a clock that is HOURS ahead. The times of files do not move. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <semaphore.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SHIFT (HOURS * 3600)

int clock_gettime(clockid_t clock, struct timespec *now) {
    int failed = syscall(SYS_clock_gettime, clock, now);
    if (!failed && (clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE)) now->tv_sec += SHIFT;
    return failed;
}

time_t time(time_t *copy) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (copy) *copy = now.tv_sec;
    return now.tv_sec;
}

/* Python's locks wait until a time by that clock. */
int sem_timedwait(sem_t *semaphore, const struct timespec *until) {
    int (*next)(sem_t *, const struct timespec *) = dlsym(RTLD_NEXT, "sem_timedwait");
    return next(semaphore, &(struct timespec){until->tv_sec - SHIFT, until->tv_nsec});
}
