#include "worker.h"

#include "basics.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define PATIENCE_AT_EXIT (300 * MILLISECOND)

struct workers {
    LIST_HEAD(, job) running;
    int wake;
    sd_event_source *source;
};

static void *run(void *context)
{
    struct job *job = context;
    job->work(job);
    atomic_store(&job->is_done, true);
    eventfd_write(job->wake, 1);
    return NULL;
}

static struct timespec deadline_after(int64_t patience)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t micros = now.tv_nsec / 1000 + MAX(patience, 0);
    return (struct timespec){now.tv_sec + micros / SECOND, micros % SECOND * 1000};
}

static void finish(struct job *job, bool is_wanted)
{
    LIST_REMOVE(job, link);
    job->finish(job, is_wanted);
}

static struct job *first_done(const struct workers *workers)
{
    struct job *job;
    LIST_FOREACH(job, &workers->running, link)
        if (atomic_load(&job->is_done))
            break;
    return job;
}

static int on_wake(sd_event_source *source, int fd, uint32_t events, void *workers)
{
    eventfd_t count;
    eventfd_read(fd, &count);
    /* Finishing one job may start or finish others. */
    for (struct job *job; (job = first_done(workers));) {
        pthread_join(job->thread, NULL);
        finish(job, true);
    }
    return 0;
}

int workers_new(sd_event *loop, struct workers **workers)
{
    struct workers *made = *workers = calloc(1, sizeof(*made));
    if (!made)
        return -ENOMEM;
    made->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (made->wake < 0)
        return -errno;
    int error = sd_event_add_io(loop, &made->source, made->wake, EPOLLIN, on_wake, made);
    return MIN(error, 0);
}

int job_start(struct workers *workers, struct job *job)
{
    job->wake = workers->wake;
    int error = pthread_create(&job->thread, NULL, run, job);
    if (!error)
        LIST_INSERT_HEAD(&workers->running, job, link);
    return -error;
}

void job_wait(struct job *job, int64_t patience)
{
    struct timespec deadline = deadline_after(patience);
    if (pthread_clockjoin_np(job->thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
        finish(job, true);
}

void workers_free(struct workers *workers)
{
    if (!workers)
        return;
    struct timespec deadline = deadline_after(PATIENCE_AT_EXIT);
    for (struct job *job = LIST_FIRST(&workers->running), *next; job; job = next) {
        next = LIST_NEXT(job, link);
        if (pthread_clockjoin_np(job->thread, NULL, CLOCK_MONOTONIC, &deadline) == 0)
            finish(job, false);
    }
    sd_event_source_unref(workers->source);
    if (LIST_EMPTY(&workers->running))
        close_descriptor(&workers->wake);
    free(workers);
}
