#include "runner.h"

#include "fs/util/log.h"

#include <libgen.h>
#include <sys/inotify.h>

/* Reading a file takes about ten requests, and each may have to wait for one slice. */
#define SLICE MILLISECOND
/* Slices run while no caller waits, and this often if callers keep coming. */
#define LONGEST_PAUSE (5 * MILLISECOND)
#define LONGEST_BLOCK (10 * MILLISECOND)
#define TIME_TO_SETTLE SECOND
/* A failure that recurs within this time is not logged again. */
#define SAME_TROUBLE (10 * SECOND)

/* So that no caller comes between an end and its grants, however slow the machine is. */
enum { PASSES_AT_LEAST = 4 };

static void log_failure(struct runner *runner, int error, const struct refusal *why)
{
    if (error >= 0)
        return;
    int64_t now = moment_now().boot;
    if (error != runner->last_error || now > runner->failed_at + SAME_TROUBLE)
        log_line(LOG_ERR, "%s; trying again every second", why->sentence);
    runner->last_error = error;
    runner->failed_at = now;
}

void runner_catch_up_soon(struct runner *runner)
{
    sd_event_source_set_enabled(runner->soon, SD_EVENT_ONESHOT);
}

static void plan_next_turn(struct runner *runner, struct moment moment)
{
    int64_t now = moment.boot;
    int64_t disk_due = alloc_disk_due(runner->alloc);
    if (disk_due <= now)
        runner_catch_up_soon(runner);
    if (sd_event_source_get_enabled(runner->soon, NULL) > 0)
        return; /* that turn plans the next */
    int64_t due = alloc_awaits_disk(runner->alloc) ? NEVER : alloc_next_due(runner->alloc, moment);
    /* Reservations follow the wall clock, which may be set at any time. */
    if (alloc_host(runner->alloc)->reservation_count > 0)
        due = MIN(due, now + SECOND);
    due = MIN(due, runner->resume_due);
    if (due <= now) {
        sd_event_source_set_enabled(runner->idle, SD_EVENT_ONESHOT);
        due = now + LONGEST_PAUSE;
    }
    due = MIN(due, disk_due);
    /* A timer that fires early does no harm, so it is only ever brought forward. */
    if (due < runner->timer_due) {
        runner->timer_due = due;
        wake_at(runner->timer, due);
    }
}

int runner_catch_up(struct runner *runner)
{
    struct moment now = moment_now();
    int64_t end = now.boot + SLICE;
    int rest = 0, result = 0;
    for (unsigned passes = 0; alloc_next_due(runner->alloc, now) <= now.boot; passes++) {
        struct refusal why;
        if (alloc_awaits_disk(runner->alloc))
            rest = -EINPROGRESS;
        else if (now.boot >= end && (result != 0 || passes >= PASSES_AT_LEAST))
            rest = -EAGAIN;
        if (rest)
            break;
        result = alloc_run(runner->alloc, now, &why);
        /* -ESRCH is no failure: a waiter's process had exited by the time of its grant. */
        if (result != -ESRCH)
            log_failure(runner, result, &why);
        now = moment_now();
    }
    runner->after(runner->context);
    plan_next_turn(runner, now);
    return rest;
}

void runner_resume_at(struct runner *runner, int64_t time)
{
    runner->resume_due = MIN(runner->resume_due, time);
    plan_next_turn(runner, moment_now());
}

/* The disk */

static int on_removal(sd_event_source *source, const struct inotify_event *event, void *context)
{
    struct runner *runner = context;
    alloc_check_files(runner->alloc, moment_now());
    plan_next_turn(runner, moment_now());
    return 0;
}

/* Each sync checks the files too, so it is only an idle daemon that needs this. */
static void watch_state_folder(struct runner *runner)
{
    char path[PATH_MAX];
    SET_TEXT(path, alloc_state_path(runner->alloc));
    runner->folder_watch = sd_event_source_unref(runner->folder_watch);
    (void)sd_event_add_inotify(runner->loop, &runner->folder_watch, dirname(path),
                               IN_DELETE | IN_MOVE | IN_MOVE_SELF, on_removal, runner);
}

static void work_on_disk(struct task *task)
{
    alloc_disk_work(OWNER_OF(task, struct runner, disk_task)->alloc);
}

static void finish_on_disk(struct task *task, bool is_wanted)
{
    struct runner *runner = OWNER_OF(task, struct runner, disk_task);
    struct refusal why;
    int result = alloc_disk_finish(runner->alloc, moment_now(), &why);
    runner->has_disk_task = false;
    log_failure(runner, result, &why);
    if (result > 0) {
        log_line(LOG_WARNING, "%s", why.sentence);
        watch_state_folder(runner);
        alloc_check_files(runner->alloc, moment_now()); /* for what the old watch has missed */
    }
    runner_catch_up_soon(runner);
    if (runner->disk_done)
        runner->disk_done(runner->context, MIN(result, 0), &why);
}

static void start_disk_task(struct runner *runner)
{
    alloc_disk_begin(runner->alloc, moment_now());
    runner->has_disk_task = true;
    runner->disk_task = (struct task){.work = work_on_disk, .finish = finish_on_disk};
    if (task_start(runner->workers, &runner->disk_task) < 0) {
        work_on_disk(&runner->disk_task);
        finish_on_disk(&runner->disk_task, true);
    }
}

/* A checkpoint blocks all commits, so a reader could still see the session of a process that has
 * exited. To hide that on a quick disk, the loop waits up to LONGEST_BLOCK for it. */
static void run_disk_tasks(struct runner *runner)
{
    for (int64_t now; alloc_disk_due(runner->alloc) <= (now = moment_now().boot);) {
        start_disk_task(runner);
        if (!alloc_awaits_disk(runner->alloc))
            break;
        runner->blocks_until = MIN(runner->blocks_until, now + LONGEST_BLOCK);
        if (runner->has_disk_task)
            task_wait(&runner->disk_task, runner->blocks_until - now);
    }
    if (!alloc_awaits_disk(runner->alloc))
        runner->blocks_until = NEVER;
}

/* The loop */

static int take_turn(sd_event_source *source, void *context)
{
    struct runner *runner = context;
    runner_catch_up(runner);
    if (runner->resume_due != NEVER && runner->resume_due <= moment_now().boot) {
        runner->resume_due = NEVER;
        runner->resume(runner->context);
    }
    /* Last, so that one sync serves all that this turn has written. */
    sd_event_source_set_enabled(runner->soon, SD_EVENT_OFF);
    run_disk_tasks(runner);
    plan_next_turn(runner, moment_now());
    return 0;
}

static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    ((struct runner *)context)->timer_due = NEVER;
    return take_turn(source, context);
}

int runner_start(struct runner *runner)
{
    runner->resume_due = runner->blocks_until = NEVER;
    watch_state_folder(runner);
    int error = timer_new(runner->loop, &runner->timer, 0, 5 * MILLISECOND, on_timer, runner);
    if (error >= 0)
        error = sd_event_add_defer(runner->loop, &runner->soon, take_turn, runner);
    /* So it runs right after the event that asked for it, without another poll between. */
    if (error >= 0)
        error = sd_event_source_set_prepare(runner->soon, take_turn);
    if (error >= 0)
        error = sd_event_add_defer(runner->loop, &runner->idle, take_turn, runner);
    if (error >= 0)
        error = sd_event_source_set_priority(runner->timer, PRIORITY_DUE);
    if (error >= 0)
        error = sd_event_source_set_priority(runner->soon, PRIORITY_DUE);
    if (error >= 0)
        error = sd_event_source_set_priority(runner->idle, PRIORITY_IDLE);
    return MIN(error, 0);
}

void runner_settle(struct runner *runner)
{
    int64_t end = moment_now().boot + TIME_TO_SETTLE;
    for (int64_t now; (now = moment_now().boot) < end;) {
        take_turn(NULL, runner);
        if (runner->has_disk_task)
            task_wait(&runner->disk_task, end - now);
        else if (runner->resume_due > now)
            return;
    }
}

void runner_done(struct runner *runner)
{
    runner->disk_done = NULL;
    while (runner->has_disk_task)
        task_wait(&runner->disk_task, MINUTE);
    sd_event_source_unref(runner->timer);
    sd_event_source_unref(runner->soon);
    sd_event_source_unref(runner->idle);
    sd_event_source_unref(runner->folder_watch);
}
