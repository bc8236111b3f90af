/* Preloaded into the daemon, it replaces the clocks with one that a test governs through the file
 * that TEST_CLOCK names. Time passes only while every thread of the daemon sleeps, so a crowded
 * machine cannot make the daemon miss one of its own deadlines. A thread that hangs does sleep. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)

/* Every wait is cut into slices of real time, and the clock takes a step after each. One thread
 * may wake another just as they are checked, so a step is far shorter than any deadline. */
#define SLICE (2 * MILLISECOND)
#define LONGEST_STEP (20 * MILLISECOND)

enum { TIMERS_MAX = 8 };

/* clock.py knows this layout. Times are in nanoseconds. */
static struct {
    _Atomic int64_t passed;  /* only the daemon adds to this, */
    _Atomic int64_t skipped; /* and only the test to this */
    _Atomic int64_t wall_at_boot;
    _Atomic int64_t speed; /* as a multiple of real time; 0 stops the clock */
    _Atomic int64_t pid;   /* the daemon's, once its loop runs */
} * shared;

static struct timer {
    int fd;
    int64_t due; /* 0 while the entry is free */
} timers[TIMERS_MAX];

static atomic_int sleepers;
static typeof(&pthread_cond_clockwait) real_cond_clockwait;

static struct timespec timespec_of(int64_t time)
{
    return (struct timespec){time / SECOND, time % SECOND};
}

static int64_t time_of(const struct timespec *time)
{
    return time->tv_sec * SECOND + time->tv_nsec;
}

static int64_t real_time(void)
{
    struct timespec now;
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return time_of(&now);
}

static int64_t boot_time(void)
{
    return shared->passed + shared->skipped;
}

__attribute__((constructor)) static void share_the_clock(void)
{
    const char *path = getenv("TEST_CLOCK");
    int fd = path ? open(path, O_RDWR) : -1;
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        abort();
    close(fd);
    real_cond_clockwait = dlsym(RTLD_NEXT, "pthread_cond_clockwait");
}

static bool thread_is_busy(int threads, const char *name)
{
    char stat[128] = "";
    int folder = openat(threads, name, O_PATH);
    int fd = openat(folder, "stat", O_RDONLY);
    const char *name_end = read(fd, stat, sizeof(stat) - 1) > 0 ? strrchr(stat, ')') : NULL;
    close(fd);
    close(folder);
    return name_end && name_end[2] != 'S';
}

/* Without opendir(), whose allocation a test may be about to fail. */
static bool other_threads_sleep(void)
{
    struct dirent64 entries[16];
    bool all_sleep = true;
    int threads = open("/proc/self/task", O_RDONLY);
    for (ssize_t size; all_sleep && (size = getdents64(threads, entries, sizeof(entries))) > 0;) {
        for (const char *at = (char *)entries; all_sleep && at < (char *)entries + size;) {
            const struct dirent64 *entry = (const void *)at;
            long thread = strtol(entry->d_name, NULL, 10);
            all_sleep = !thread || thread == gettid() || !thread_is_busy(threads, entry->d_name);
            at += entry->d_reclen;
        }
    }
    close(threads);
    return all_sleep;
}

/* Only the main thread moves the clock. A stopped one still lets a sleep come to its end. */
static void step(int64_t slice_start)
{
    int64_t speed = MAX(shared->speed, sleepers > 0);
    if (speed > 0 && gettid() == getpid() && other_threads_sleep())
        shared->passed += MIN((real_time() - slice_start) * speed, LONGEST_STEP);
}

/* Returns whether there was one. */
static bool fire_due_timers(void)
{
    bool has_fired = false;
    for (struct timer *timer = timers; timer < timers + TIMERS_MAX; timer++) {
        if (!timer->due || timer->due > boot_time())
            continue;
        timer->due = 0;
        syscall(SYS_timerfd_settime, timer->fd, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL);
        has_fired |= poll(&(struct pollfd){timer->fd, POLLIN, 0}, 1, -1) > 0;
    }
    return has_fired;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

/* No two calls see the same time. Work takes no processor time, since the daemon would pause for
 * longer after work that took more. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
    if (!shared)
        return (int)syscall(SYS_clock_gettime, clock, time);
    shared->passed += MICROSECOND;
    int64_t now = clock == CLOCK_THREAD_CPUTIME_ID ? 0 : boot_time();
    *time = timespec_of(clock == CLOCK_REALTIME ? shared->wall_at_boot + now : now);
    return 0;
}

/* As sd-event uses it for the boot clock: at an absolute time, and once. */
int timerfd_settime(int fd, int flags, const struct itimerspec *when, struct itimerspec *before)
{
    struct timer *entry = NULL;
    for (struct timer *timer = timers; timer < timers + TIMERS_MAX; timer++)
        if (timer->due ? timer->fd == fd : !entry)
            entry = timer;
    if (!entry || flags != TFD_TIMER_ABSTIME)
        abort();
    *entry = (struct timer){fd, time_of(&when->it_value)};
    return (int)syscall(SYS_timerfd_settime, fd, 0, &(struct itimerspec){0}, before);
}

/* After a test has skipped some time, the timers fire no later than its next request arrives. */
int epoll_wait(int fd, struct epoll_event *events, int count, int timeout)
{
    if (timeout > 0)
        abort();
    shared->pid = getpid();
    while (timeout < 0 && !fire_due_timers()) {
        int64_t start = real_time();
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, SLICE / MILLISECOND) != 0)
            break;
        step(start);
    }
    fire_due_timers();
    return epoll_pwait(fd, events, count, 0, NULL);
}

/* sd-event then falls back on epoll_wait(). */
int epoll_pwait2(int fd, struct epoll_event *events, int count, const struct timespec *timeout,
                 const sigset_t *signals)
{
    errno = ENOSYS;
    return -1;
}

/* Returns after each slice, as any wait for a condition may. */
int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock, clockid_t clock,
                           const struct timespec *deadline)
{
    if (time_of(deadline) <= boot_time())
        return ETIMEDOUT;
    int64_t start = real_time();
    struct timespec end = timespec_of(start + SLICE);
    if (real_cond_clockwait(condition, lock, CLOCK_MONOTONIC, &end) == ETIMEDOUT) {
        /* A thread that waits for the lock would seem to have nothing to do. */
        pthread_mutex_unlock(lock);
        step(start);
        pthread_mutex_lock(lock);
    }
    return 0;
}

int usleep(useconds_t microseconds)
{
    sleepers++;
    for (int64_t end = boot_time() + microseconds * MICROSECOND; boot_time() < end;) {
        int64_t start = real_time();
        poll(NULL, 0, SLICE / MILLISECOND);
        step(start);
    }
    sleepers--;
    return 0;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
