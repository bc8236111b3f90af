/* Running the allocator's due work from the event loop: in slices that are too short for a caller
 * to notice, and on a worker where it waits for the disk. */
#pragma once

#include "alloc.h"
#include "timer.h"
#include "worker.h"

/* A caller who has seen a process exit must find its session gone, so exits go before requests,
 * whose priority is 0. */
enum { PRIORITY_EXITS = -20, PRIORITY_DUE = -10, PRIORITY_IDLE = 10 };

struct runner {
    /* The caller sets these. */
    sd_event *loop;
    struct alloc *alloc;
    struct workers *workers;
    void *context;
    void (*after)(void *context);  /* each catching up */
    void (*resume)(void *context); /* see runner_resume_at() */
    /* After each disk task, with the sentence if it failed. */
    void (*disk_done)(void *context, int error, const struct refusal *why);

    sd_event_source *timer, *soon, *idle, *folder_watch;
    int64_t timer_due, resume_due;
    int last_error;
    int64_t failed_at;
    struct task disk_task;
    bool has_disk_task;
    int64_t blocks_until; /* see run_disk_tasks() */
};

/* Returns 0 or a negative errno. runner_done() is due either way. */
int runner_start(struct runner *runner);
/* Once the loop has ended: gives the writes that wait for a sync a second to get their answer. */
void runner_settle(struct runner *runner);
/* Before the workers go. It waits for the disk, and calls nobody back. */
void runner_done(struct runner *runner);

/* Does a slice of what is due, and has the loop do the rest. Returns 0 if there is no rest, so that
 * a request can be made; else -EAGAIN, or -EINPROGRESS if it needs the next disk task. */
int runner_catch_up(struct runner *runner);
/* Has the loop do that once the present event is dealt with. */
void runner_catch_up_soon(struct runner *runner);
/* Has `resume` called once, at this time on the boot clock or after the callers that wait now. */
void runner_resume_at(struct runner *runner, int64_t time);
