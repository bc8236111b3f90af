#include "worker.h"

#include "basics.h"

#include <errno.h>
#include <pthread.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define TIMEOUT_AT_EXIT (300 * MILLISECOND)

/* On a loaded machine a new thread waits for its first time slice, and a sleeping one does not. */
enum { IDLE_THREADS_MAX = 8 };

struct workers {
    int wake;
    sd_event_source *source;
    pthread_cond_t has_work, has_news;
    pthread_mutex_t lock; /* for what follows, and for the tasks' flags */
    TAILQ_HEAD(, task) queued, done;
    unsigned threads, idle; /* an idle thread has no task, and none is queued for it */
    bool is_stopping;
};

/* Called with the lock held. Returns NULL when the thread is to end. */
static struct task *next_task(struct workers *workers)
{
    while (TAILQ_EMPTY(&workers->queued)) {
        if (workers->is_stopping || workers->idle > IDLE_THREADS_MAX)
            return NULL;
        pthread_cond_wait(&workers->has_work, &workers->lock);
    }
    struct task *task = TAILQ_FIRST(&workers->queued);
    TAILQ_REMOVE(&workers->queued, task, link);
    return task;
}

static void *work(void *context)
{
    struct workers *workers = context;
    pthread_mutex_lock(&workers->lock);
    for (struct task *task; (task = next_task(workers));) {
        pthread_mutex_unlock(&workers->lock);
        task->work(task);
        pthread_mutex_lock(&workers->lock);
        bool is_awaited = task->is_awaited;
        task->is_done = true;
        TAILQ_INSERT_TAIL(&workers->done, task, link);
        workers->idle++;
        /* Unlocked, or the loop would wake only to wait for the lock. */
        pthread_mutex_unlock(&workers->lock);
        if (is_awaited)
            pthread_cond_signal(&workers->has_news);
        else
            eventfd_write(workers->wake, 1);
        pthread_mutex_lock(&workers->lock);
    }
    workers->idle--;
    workers->threads--;
    pthread_cond_signal(&workers->has_news);
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

static struct timespec deadline_after(int64_t timeout)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t micros = now.tv_nsec / 1000 + MAX(timeout, 0);
    return (struct timespec){now.tv_sec + micros / SECOND, micros % SECOND * 1000};
}

/* Called with the lock held. Returns false at the deadline. */
static bool await_news(struct workers *workers, const struct timespec *deadline)
{
    return pthread_cond_clockwait(&workers->has_news, &workers->lock, CLOCK_MONOTONIC, deadline) ==
           0;
}

/* One at a time, since finishing a task may start or finish others. */
static void finish_done_tasks(struct workers *workers, bool is_wanted)
{
    for (;;) {
        pthread_mutex_lock(&workers->lock);
        struct task *task = TAILQ_FIRST(&workers->done);
        if (task)
            TAILQ_REMOVE(&workers->done, task, link);
        pthread_mutex_unlock(&workers->lock);
        if (!task)
            return;
        task->finish(task, is_wanted);
    }
}

static int on_wake(sd_event_source *source, int fd, uint32_t events, void *workers)
{
    eventfd_t count;
    eventfd_read(fd, &count);
    finish_done_tasks(workers, true);
    return 0;
}

int workers_new(sd_event *loop, struct workers **workers)
{
    struct workers *made = *workers = malloc(sizeof(*made));
    if (!made)
        return -ENOMEM;
    *made = (struct workers){.wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
                             .has_work = PTHREAD_COND_INITIALIZER,
                             .has_news = PTHREAD_COND_INITIALIZER,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .queued = TAILQ_HEAD_INITIALIZER(made->queued),
                             .done = TAILQ_HEAD_INITIALIZER(made->done)};
    if (made->wake < 0)
        return -errno;
    int error = sd_event_add_io(loop, &made->source, made->wake, EPOLLIN, on_wake, made);
    return MIN(error, 0);
}

/* Called with the lock held. */
static int add_thread(struct workers *workers)
{
    pthread_t thread;
    int error = pthread_create(&thread, NULL, work, workers);
    if (error)
        return -error;
    pthread_detach(thread);
    workers->threads++;
    workers->idle++;
    return 0;
}

int task_start(struct workers *workers, struct task *task)
{
    task->workers = workers;
    pthread_mutex_lock(&workers->lock);
    int error = workers->idle > 0 ? 0 : add_thread(workers);
    if (!error) {
        workers->idle--;
        TAILQ_INSERT_TAIL(&workers->queued, task, link);
    }
    pthread_mutex_unlock(&workers->lock);
    pthread_cond_signal(&workers->has_work);
    return error;
}

void task_wait(struct task *task, int64_t timeout)
{
    struct workers *workers = task->workers;
    struct timespec deadline = deadline_after(timeout);
    pthread_mutex_lock(&workers->lock);
    task->is_awaited = true;
    while (!task->is_done && await_news(workers, &deadline)) {
    }
    task->is_awaited = false;
    bool is_done = task->is_done;
    if (is_done)
        TAILQ_REMOVE(&workers->done, task, link);
    pthread_mutex_unlock(&workers->lock);
    if (is_done)
        task->finish(task, true);
}

void workers_free(struct workers *workers)
{
    if (!workers)
        return;
    struct timespec deadline = deadline_after(TIMEOUT_AT_EXIT);
    pthread_mutex_lock(&workers->lock);
    workers->is_stopping = true;
    pthread_cond_broadcast(&workers->has_work);
    while (workers->threads > 0 && await_news(workers, &deadline)) {
    }
    bool some_hang = workers->threads > 0;
    pthread_mutex_unlock(&workers->lock);
    finish_done_tasks(workers, false);
    sd_event_source_unref(workers->source);
    if (some_hang)
        return; /* they may yet wake up and need the rest */
    close_descriptor(&workers->wake);
    free(workers);
}
