/* Noticing that processes exit, however many there are and however few descriptors.
 *
 * All watches on one process share a pidfd, through which its exit is reported before any later
 * request is served. When descriptors are short, they go to the urgent watches, and the other
 * processes are looked at in turns. */
#pragma once

#include "fs/loop/runner.h"

struct exit_watch;
TAILQ_HEAD(watched_processes, watched_process);

struct exits {
    /* The caller sets these. */
    struct runner *runner;
    void (*on_exit)(void *context, uint64_t key);
    void *context;

    void *by_id; /* a tsearch() tree */
    /* Each process is in one of these. The first two have pidfds. */
    struct watched_processes urgent, ordinary, polled, exited;
    size_t pidfds, pidfds_max;
    int epoll; /* of the pidfds; `on_pidfds` owns it */
    int64_t polled_at;
    sd_event_source *on_pidfds, *poll_timer, *reporter;
};

/* Returns 0 or a negative errno. exits_done() is due either way, once the watches are freed. */
int exits_start(struct exits *exits);
void exits_done(struct exits *exits);

/* Has the exit status recorded and `on_exit` called for the session `key`, from the loop. Returns
 * 0, -ESRCH if the process is found to be gone, or another negative errno. */
int exit_watch_new(struct exits *exits, struct process_id id, uint64_t key, bool is_urgent,
                   struct exit_watch **watch);
/* Whether its process is known to have exited. An urgent watch knows of an exit before it began. */
bool exit_watch_is_over(const struct exit_watch *watch);
/* Accepts NULL, and returns it. */
struct exit_watch *exit_watch_free(struct exit_watch *watch);
