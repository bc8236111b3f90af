/* Work that may be slow or hang, done on another thread and finished on the loop. Each task gets a
 * thread at once, so one that hangs delays no other's start. task_start() is for any thread. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <systemd/sd-event.h>

/* A member of a larger struct, which `work` may use while the loop leaves it alone. */
struct task {
    void (*work)(struct task *task);
    /* May free the task. `is_wanted` is false once the daemon is stopping. */
    void (*finish)(struct task *task, bool is_wanted);

    /* The workers' own. */
    TAILQ_ENTRY(task) link;
    struct workers *workers;
    bool is_done, is_awaited;
};

/* Both return 0 or a negative errno. After a failure the task is still the caller's. */
int workers_new(sd_event *loop, struct workers **workers);
int task_start(struct workers *workers, struct task *task);

/* Blocks the loop for at most `timeout`, and finishes the task if it is done by then. */
void task_wait(struct task *task, int64_t timeout);

/* Tasks that hang are left behind. Accepts NULL. */
void workers_free(struct workers *workers);
