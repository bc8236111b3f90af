/* Starting the parts, wiring them to each other, and stopping them. */
#include "daemon.h"

#include "fs/config/file.h"
#include "fs/job/limits.h"
#include "fs/session/tracker.h"
#include "fs/users/names.h"
#include "fs/util/log.h"
#include "fs/util/paths.h"
#include "probe.h"

#include <signal.h>
#include <systemd/sd-daemon.h>

/* The unit's RestartKillSignal: the mount is to stay for the next daemon. */
#define RESTART_SIGNAL SIGUSR2

static int on_hangup(sd_event_source *source, const struct signalfd_siginfo *signal, void *daemon)
{
    reload(daemon);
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
        error = workers_new(daemon->loop, &daemon->workers);
    if (error >= 0)
        error = names_start(daemon->loop, daemon->workers);
    return MIN(error, 0);
}

static void note_gpus(void *daemon)
{
    files_note_gpus(&((struct daemon *)daemon)->files);
}

static void resume_writes(void *daemon)
{
    vfs_resume(&((struct daemon *)daemon)->vfs);
}

static void follow_disk(void *context, int error, const struct refusal *why)
{
    struct daemon *daemon = context;
    files_note_sync(&daemon->files);
    vfs_note_disk(&daemon->vfs, error, why);
}

static void follow_exit(void *context, uint64_t key)
{
    struct daemon *daemon = context;
    if (!stopper_takes_exit(&daemon->stopper, key) &&
        !enclosure_takes_exit(&daemon->enclosures, key))
        alloc_job_ended(daemon->alloc, key);
}

static void follow_use(const struct monitor *monitor, struct gpu_set gpus)
{
    trackers_sample(monitor, gpus);
    limits_apply(monitor, gpus);
}

static const struct session *session_around(const struct monitor *monitor, pid_t pid)
{
    const struct daemon *daemon = monitor->runner->context;
    return enclosures_session_of(&daemon->enclosures, pid);
}

/* Everything that works on the allocator, which must be open. */
static int start_parts(struct daemon *daemon)
{
    const struct host *host = alloc_host(daemon->alloc);
    daemon->runner = (struct runner){
        daemon->loop,       daemon->alloc,           daemon->workers,         .context = daemon,
        .after = note_gpus, .resume = resume_writes, .disk_done = follow_disk};
    daemon->monitor =
        (struct monitor){&daemon->runner, .measured = follow_use, .session_around = session_around};
    daemon->exits = (struct exits){&daemon->runner, follow_exit, .context = daemon};
    daemon->enclosures = (struct enclosures){&daemon->runner, &daemon->exits, &daemon->files,
                                             .on_arrival = files_note_arrival};
    daemon->stopper = (struct stopper){&daemon->runner, .enclosures = &daemon->enclosures};
    daemon->toolkit.logs = true;
    daemon->cdi = (struct cdi){
        .files = {.host = host, .folder = daemon->options->cdi_dir, .toolkit = &daemon->toolkit}};
    daemon->enforcement = (struct enforcement){.host = host};
    daemon->files = (struct files){daemon->alloc,
                                   &daemon->runner,
                                   &daemon->monitor,
                                   &daemon->enforcement,
                                   &daemon->enclosures,
                                   &daemon->toolkit,
                                   .mount_point = daemon->options->mount_point};

    /* Changes are followed from the last to the first, so readers wake when the rest is done. */
    const struct alloc_hooks hooks = {
        .effects = {tracker_effect(&daemon->exits), files_effect(&daemon->files),
                    cdi_effect(&daemon->cdi), enforcement_effect(&daemon->enforcement),
                    stopper_effect(&daemon->stopper), enclosures_effect(&daemon->enclosures)},
        .scan = monitor_scan,
        .scan_context = &daemon->monitor,
    };
    alloc_set_hooks(daemon->alloc, &hooks);

    struct tree tree;
    int error = files_start(&daemon->files, &tree);
    vfs_init(&daemon->vfs, &tree);
    if (!error)
        error = runner_start(&daemon->runner);
    if (!error)
        error = stopper_start(&daemon->stopper);
    return error ? error : monitor_start(&daemon->monitor);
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
    struct alloc_setup setup = {path, boot_id, daemon->options->simulate > 0, path_make_parents};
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
        error = enforcement_check(daemon->config, why);
    if (error)
        return error;
    /* Not checked on an inherited mount: resolving its path would wait for this very daemon. */
    if (daemon->mount.inheritance.fuse < 0 && has_files_in_mount(daemon->options))
        return REFUSE(why, EINVAL,
                      "the state, configuration and CDI files cannot be inside the mount");
    /* The state's lock comes first: it keeps two daemons from clearing each other's mount. */
    error = open_state(daemon, why);
    if (!error && (error = start_parts(daemon)))
        refusal_set(why, "cannot start: %s", strerror(-error));
    if (!error)
        error = find_first_hardware(daemon, why);
    if (!error)
        error = enclosures_start(&daemon->enclosures, why);
    if (!error)
        error = trackers_start(&daemon->exits, why);
    if (!error)
        error = mount_start(&daemon->mount, daemon->options->mount_point, daemon->loop, why);
    /* After the mount: if another daemon has that, the CDI files and the fence are its own too. */
    if (!error)
        error = cdi_start(&daemon->cdi, daemon->loop, why);
    if (!error)
        error = enforcement_rebuild(&daemon->enforcement, daemon->mount.path, why);
    if (error)
        return error;
    if (daemon->inventory->count == 0)
        log_line(LOG_WARNING, "found no GPU; to try gpufs without one, add --simulate 4");
    if (daemon->mount.origin == INHERITED)
        daemon->mount.on_ready();
    return 0;
}

static void stop(struct daemon *daemon)
{
    sd_notify(0, "STOPPING=1");
    vfs_done(&daemon->vfs);
    mount_stop(&daemon->mount, daemon->options->mount_point, daemon->is_restarting);
    enforcement_done(&daemon->enforcement);
    cdi_done(&daemon->cdi);
    names_done();
    runner_done(&daemon->runner);
    workers_free(daemon->workers);
    stopper_done(&daemon->stopper);
    enclosures_done(&daemon->enclosures);
    hardware_done(&daemon->hardware);
    monitor_done(&daemon->monitor);
    files_done(&daemon->files);
    toolkit_done(&daemon->toolkit);
    if (daemon->alloc)
        trackers_stop(&daemon->exits);
    alloc_close(daemon->alloc, moment_now(), daemon->is_restarting);
    inventory_free(daemon->inventory);
    config_free(daemon->config);
    sd_event_unref(daemon->loop);
}

int daemon_run(const struct options *options, void (*on_ready)(void))
{
    struct daemon daemon = {.options = options};
    daemon.mount = (struct mount){&daemon.vfs, handover_take(), .on_ready = on_ready};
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
    else
        runner_settle(&daemon.runner);
    stop(&daemon);
    return error;
}
