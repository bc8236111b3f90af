/* Work that may be slow or hang, done on another thread and finished on the loop. No job ever waits
 * for another. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <systemd/sd-event.h>

/* The first member of a larger struct, of which `work` touches nothing else. */
struct job {
    void (*work)(struct job *job);
    /* Frees the job. `is_wanted` is false once the daemon is stopping. */
    void (*finish)(struct job *job, bool is_wanted);

    /* The workers' own. */
    TAILQ_ENTRY(job) link;
    struct workers *workers;
    bool is_done, is_awaited;
};

/* Both return 0 or a negative errno. After a failure the job is still the caller's. */
int workers_new(sd_event *loop, struct workers **workers);
int job_start(struct workers *workers, struct job *job);

/* Blocks the loop for at most `patience`, and finishes the job if it is done by then. */
void job_wait(struct job *job, int64_t patience);

/* Jobs that hang are left behind. Accepts NULL. */
void workers_free(struct workers *workers);
