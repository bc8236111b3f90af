#include "daemon.h"

#include "fs/config/file.h"
#include "fs/files/errors.h"
#include "fs/files/events.h"
#include "fs/loop/worker.h"
#include "fs/mount/mount.h"
#include "fs/session/cdi.h"
#include "fs/session/fence.h"
#include "fs/session/tracker.h"
#include "fs/util/log.h"
#include "fs/util/paths.h"
#include "fs/watch/hardware.h"
#include "fs/watch/monitor.h"
#include "probe.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

/* The unit's RestartKillSignal: the mount is to stay for the next daemon. */
#define RESTART_SIGNAL SIGUSR2

struct moment moment_now(void)
{
    return (struct moment){.boot = clock_microseconds(CLOCK_BOOTTIME),
                           .wall = clock_microseconds(CLOCK_REALTIME)};
}

void daemon_catch_up(struct daemon *daemon)
{
    struct moment now = moment_now();
    if (alloc_next_due(daemon->alloc) <= now.boot) {
        struct refusal why;
        int error = alloc_run(daemon->alloc, now, &why);
        if (error && error != daemon->last_error)
            log_line(LOG_ERR, "%s; trying again every second", why.sentence);
        daemon->last_error = error;
    }
    events_add_gpus(daemon->events);
    /* A timer that fires early does no harm, so it is only ever brought forward. */
    int64_t due = alloc_next_due(daemon->alloc);
    if (due < daemon->timer_due) {
        daemon->timer_due = due;
        sd_event_source_set_time(daemon->timer, (uint64_t)due);
        sd_event_source_set_enabled(daemon->timer, SD_EVENT_ONESHOT);
    }
}

void daemon_catch_up_soon(struct daemon *daemon)
{
    sd_event_source_set_enabled(daemon->overdue, SD_EVENT_ONESHOT);
}

static int on_overdue(sd_event_source *source, void *daemon)
{
    daemon_catch_up(daemon);
    return 0;
}

static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    struct daemon *daemon = context;
    daemon->timer_due = NEVER;
    daemon_catch_up(daemon);
    return 0;
}

static int on_hangup(sd_event_source *source, const struct signalfd_siginfo *signal, void *daemon)
{
    hardware_reload(daemon);
    return 0;
}

static int on_restart(sd_event_source *source, const struct signalfd_siginfo *signal, void *context)
{
    struct daemon *daemon = context;
    daemon->is_restarting = true;
    return sd_event_exit(daemon->loop, 0);
}

static int start_loop(struct daemon *daemon)
{
    int error = sd_event_new(&daemon->loop);
    if (error >= 0)
        error = sd_event_add_signal(daemon->loop, NULL, SIGTERM, NULL, NULL);
    if (error >= 0)
        error = sd_event_add_signal(daemon->loop, NULL, SIGINT, NULL, NULL);
    if (error >= 0)
        error = sd_event_add_signal(daemon->loop, NULL, SIGHUP, on_hangup, daemon);
    if (error >= 0)
        error = sd_event_add_signal(daemon->loop, NULL, RESTART_SIGNAL, on_restart, daemon);
    if (error >= 0)
        error = sd_event_add_time(daemon->loop, &daemon->timer, CLOCK_BOOTTIME, 0, 5 * MILLISECOND,
                                  on_timer, daemon);
    if (error >= 0)
        error = sd_event_add_defer(daemon->loop, &daemon->overdue, on_overdue, daemon);
    if (error >= 0)
        error = sd_event_source_set_priority(daemon->timer, PRIORITY_DUE);
    if (error >= 0)
        error = sd_event_source_set_priority(daemon->overdue, PRIORITY_DUE);
    if (error >= 0)
        error = workers_new(daemon->loop, &daemon->workers);
    if (error >= 0)
        error = monitor_start(daemon);
    if (error >= 0)
        error = events_start(daemon);
    daemon->handles = handles_new((uint64_t)daemon->started.boot);
    daemon->refusals = refusals_new();
    if (error >= 0 && (!daemon->handles || !daemon->refusals))
        error = -ENOMEM;
    return MIN(error, 0);
}

static int open_state(struct daemon *daemon, struct refusal *why)
{
    const char *path = daemon->options->state_path;
    char boot_id[BOOT_ID_SIZE];
    int error = boot_id_read(boot_id);
    if (error)
        return REFUSE(why, -error, "cannot read the boot id from /proc: %s", strerror(-error));
    error = path_make_parents(path);
    if (error)
        return REFUSE(why, -error, "cannot create the folder of %s: %s", path, strerror(-error));

    struct refusal cause;
    struct alloc_setup setup = {path, boot_id, daemon->options->simulate > 0};
    error = alloc_open(&setup, moment_now(), &daemon->alloc, &cause);
    return error ? REFUSE(why, -error, "state file %s: %s", path, cause.sentence) : 0;
}

static bool has_files_in_mount(const struct options *options)
{
    return path_is_under(options->state_path, options->mount_point) ||
           path_is_under(options->cdi_dir, options->mount_point) ||
           (!options->config_is_default &&
            path_is_under(options->config_path, options->mount_point));
}

static int start(struct daemon *daemon, struct refusal *why)
{
    int error = start_loop(daemon);
    if (error)
        return REFUSE(why, -error, "cannot start the event loop: %s", strerror(-error));
    error = config_load(daemon->options, &daemon->config, why);
    if (!error)
        error = fence_check(daemon->config, why);
    if (error)
        return error;
    /* Whoever looks at an inherited mount waits for this very daemon. */
    if (daemon->inheritance.fuse < 0 && has_files_in_mount(daemon->options))
        return REFUSE(why, EINVAL,
                      "the state, configuration and CDI files cannot be inside the mount");
    /* The state's lock comes first: it keeps two daemons from clearing each other's mount. */
    error = open_state(daemon, why);
    if (!error)
        error = hardware_start(daemon, why);
    if (!error)
        error = trackers_start(daemon, why);
    if (!error)
        error = mount_start(daemon, why);
    /* A daemon that was refused the mount point must not have touched these two. */
    if (!error)
        error = cdi_rebuild(daemon, why);
    if (!error)
        error = fence_rebuild(daemon, why);
    if (error)
        return error;
    if (daemon->inventory->count == 0)
        log_line(LOG_WARNING, "found no GPU; to try gpufs without one, add --simulate 4");
    mount_report_ready(daemon);
    return 0;
}

static void stop(struct daemon *daemon)
{
    sd_notify(0, "STOPPING=1");
    handles_free(daemon->handles);
    mount_stop(daemon, daemon->is_restarting);
    fence_free(daemon->fence);
    workers_free(daemon->workers);
    hardware_free(daemon->hardware);
    monitor_free(daemon->monitor);
    events_free(daemon->events);
    if (daemon->alloc)
        trackers_stop(daemon);
    alloc_close(daemon->alloc, moment_now());
    inventory_free(daemon->inventory);
    config_free(daemon->config);
    refusals_free(daemon->refusals);
    sd_event_source_unref(daemon->timer);
    sd_event_source_unref(daemon->overdue);
    sd_event_unref(daemon->loop);
}

int daemon_run(const struct options *options)
{
    struct daemon daemon = {
        .options = options, .started = moment_now(), .inheritance = handover_take()};
    struct refusal why;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGHUP);
    sigaddset(&signals, RESTART_SIGNAL);
    sigprocmask(SIG_BLOCK, &signals, NULL);

    int error = chdir("/") == 0 ? start(&daemon, &why) : REFUSE(&why, EIO, "cannot change to /");
    if (!error && (error = sd_event_loop(daemon.loop)) < 0)
        refusal_set(&why, "the event loop failed: %s", strerror(-error));
    if (error)
        log_line(LOG_ERR, "%s", why.sentence);
    stop(&daemon);
    return error;
}
