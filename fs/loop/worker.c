#include "worker.h"

#include "basics.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#define TIMEOUT_AT_EXIT (300 * MILLISECOND)

/* On a loaded machine a new thread waits for its first time slice, and a sleeping one does not. */
enum { IDLE_THREADS_MAX = 8 };

struct idle_thread {
    sem_t wake;
    struct task *task; /* NULL tells it to end */
    SLIST_ENTRY(idle_thread) link;
};

struct workers {
    int wake;
    sd_event_source *source;
    pthread_cond_t has_news;
    pthread_mutex_t lock; /* for what follows, and for the tasks' flags */
    TAILQ_HEAD(, task) done;
    SLIST_HEAD(, idle_thread) idle; /* the last to have worked is first: its caches are warm */
    unsigned threads, idle_count;
    bool is_stopping;
};

/* Hands the task back, and waits for the next. Returns NULL when the thread is to end. */
static struct task *next_task(struct task *done, struct idle_thread *self)
{
    struct workers *workers = done->workers;
    pthread_mutex_lock(&workers->lock);
    bool is_awaited = done->is_awaited;
    bool stays = !workers->is_stopping && workers->idle_count < IDLE_THREADS_MAX;
    done->is_done = true;
    TAILQ_INSERT_TAIL(&workers->done, done, link);
    if (stays)
        SLIST_INSERT_HEAD(&workers->idle, self, link);
    workers->idle_count += stays;
    /* Unlocked, or the loop would wake only to wait for the lock. */
    pthread_mutex_unlock(&workers->lock);
    if (is_awaited)
        pthread_cond_signal(&workers->has_news);
    else
        eventfd_write(workers->wake, 1);
    return stays && TEMP_FAILURE_RETRY(sem_wait(&self->wake)) == 0 ? self->task : NULL;
}

static void *work(void *first)
{
    struct workers *workers = ((struct task *)first)->workers;
    struct idle_thread self;
    sem_init(&self.wake, 0, 0);
    for (struct task *task = first; task; task = next_task(task, &self))
        task->work(task);
    pthread_mutex_lock(&workers->lock);
    workers->threads--;
    pthread_cond_signal(&workers->has_news);
    pthread_mutex_unlock(&workers->lock);
    return NULL;
}

/* Returns false if no thread is idle. */
static bool wake_idle_thread(struct workers *workers, struct task *task)
{
    pthread_mutex_lock(&workers->lock);
    struct idle_thread *thread = SLIST_FIRST(&workers->idle);
    if (thread) {
        SLIST_REMOVE_HEAD(&workers->idle, link);
        workers->idle_count--;
        thread->task = task;
    }
    pthread_mutex_unlock(&workers->lock);
    return thread && sem_post(&thread->wake) == 0;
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
                             .has_news = PTHREAD_COND_INITIALIZER,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .done = TAILQ_HEAD_INITIALIZER(made->done)};
    if (made->wake < 0)
        return -errno;
    int error = sd_event_add_io(loop, &made->source, made->wake, EPOLLIN, on_wake, made);
    return MIN(error, 0);
}

int task_start(struct workers *workers, struct task *task)
{
    task->workers = workers;
    if (wake_idle_thread(workers, task))
        return 0;
    pthread_t thread;
    pthread_mutex_lock(&workers->lock);
    int error = pthread_create(&thread, NULL, work, task);
    if (!error) {
        pthread_detach(thread);
        workers->threads++;
    }
    pthread_mutex_unlock(&workers->lock);
    return -error;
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
    pthread_mutex_unlock(&workers->lock);
    while (wake_idle_thread(workers, NULL)) {
    }
    pthread_mutex_lock(&workers->lock);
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
