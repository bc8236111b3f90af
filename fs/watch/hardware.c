#include "hardware.h"

#include "fs/config/file.h"
#include "fs/loop/worker.h"
#include "fs/session/cdi.h"
#include "fs/session/fence.h"
#include "fs/util/log.h"
#include "fs/util/users.h"
#include "monitor.h"
#include "probe.h"

#include <systemd/sd-device.h>

/* A driver announces its devices one by one. */
#define SETTLING_TIME (300 * MILLISECOND)
#define RETRY_TIME (5 * SECOND)
#define RELOAD_PATIENCE SECOND

struct rescan {
    struct job job;
    struct daemon *daemon;
    struct inventory *inventory;
    int error;
};

struct hardware {
    sd_device_monitor *events;
    sd_event_source *timer;
    uint64_t generation;
    struct rescan *rescan;   /* under way */
    bool must_rescan_again;  /* something changed after that one began */
    struct inventory *found; /* by the last rescan, and not yet adopted */
    bool is_reloading;
};

static void log_probe_warning(const char *sentence)
{
    log_line(LOG_WARNING, "%s", sentence);
}

static void warn_of_idle_rules(const struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->config->gpu_rule_count; i++) {
        const struct gpu_rule *rule = &daemon->config->gpu_rules[i];
        bool used = strcmp(rule->selector, "*") == 0;
        for (unsigned number = 0; number < GPU_MAX && !used; number++) {
            const struct gpu *gpu = alloc_gpu(daemon->alloc, number);
            used = gpu && gpu_rule_match(rule, number, &gpu->device) != MATCH_NONE;
        }
        if (!used)
            log_line(LOG_WARNING, "%s:%u: [gpu %s] names no GPU of this host",
                     daemon->options->config_path, rule->line, rule->selector);
    }
}

static void rescan_after(struct hardware *hardware, int64_t delay)
{
    sd_event_source_set_time(hardware->timer, (uint64_t)(moment_now().boot + delay));
    sd_event_source_set_enabled(hardware->timer, SD_EVENT_ONESHOT);
}

/* Puts `config`, which it takes, in force together with the newest inventory. */
static int adopt(struct daemon *daemon, struct config *config, struct refusal *why)
{
    struct hardware *hardware = daemon->hardware;
    struct inventory *inventory = hardware->found ? hardware->found : daemon->inventory;
    hardware->found = NULL;
    int error = alloc_configure(daemon->alloc, inventory, config, moment_now(), why);
    if (config != daemon->config)
        config_free(error ? config : daemon->config);
    if (inventory != daemon->inventory)
        inventory_free(error ? inventory : daemon->inventory);
    if (error)
        return error;
    daemon->config = config;
    daemon->inventory = inventory;
    monitor_follow_hardware(daemon->monitor);
    return 0;
}

static int adopt_while_serving(struct daemon *daemon, struct config *config, struct refusal *why)
{
    struct refusal cause;
    int error = adopt(daemon, config, why);
    if (error)
        rescan_after(daemon->hardware, RETRY_TIME);
    if (!error && cdi_rebuild(daemon, &cause) < 0)
        log_line(LOG_ERR, "%s", cause.sentence);
    if (!error && fence_rebuild(daemon, &cause) < 0)
        log_line(LOG_ERR, "%s; enforcement stays as it was", cause.sentence);
    daemon_catch_up(daemon);
    return error;
}

static void scan(struct job *job)
{
    struct rescan *rescan = (struct rescan *)job;
    rescan->error = probe_host(log_probe_warning, &rescan->inventory);
}

static void finish_rescan(struct job *job, bool is_wanted)
{
    AUTO_FREE struct rescan *rescan = (struct rescan *)job;
    struct daemon *daemon = rescan->daemon;
    struct hardware *hardware = daemon->hardware;
    struct refusal why;
    hardware->rescan = NULL;
    hardware->found = rescan->error ? NULL : rescan->inventory;
    if (!is_wanted)
        return;
    if (rescan->error)
        log_line(LOG_ERR, "cannot look for GPUs: %s", strerror(-rescan->error));
    else if (!hardware->is_reloading && adopt_while_serving(daemon, daemon->config, &why) < 0)
        log_line(LOG_ERR, "cannot follow a change of hardware: %s", why.sentence);
    if (rescan->error || hardware->must_rescan_again)
        rescan_after(hardware, rescan->error ? RETRY_TIME : 0);
}

static void start_rescan(struct daemon *daemon)
{
    struct hardware *hardware = daemon->hardware;
    hardware->must_rescan_again = hardware->rescan != NULL;
    if (hardware->rescan || daemon->options->simulate)
        return;
    struct rescan *rescan = malloc(sizeof(*rescan));
    if (rescan)
        *rescan = (struct rescan){.job = {.work = scan, .finish = finish_rescan}, .daemon = daemon};
    hardware->generation = probe_generation();
    if (rescan && job_start(daemon->workers, &rescan->job) == 0) {
        hardware->rescan = rescan;
        return;
    }
    free(rescan);
    rescan_after(hardware, RETRY_TIME);
}

static int on_settled(sd_event_source *source, uint64_t time, void *daemon)
{
    start_rescan(daemon);
    return 0;
}

static int on_device_event(sd_device_monitor *events, sd_device *device, void *hardware)
{
    /* That is a display being plugged in, or a card's power state. */
    const char *action = "";
    sd_device_get_property_value(device, "ACTION", &action);
    if (strcmp(action, "change") != 0)
        rescan_after(hardware, SETTLING_TIME);
    return 0;
}

void hardware_check_generation(struct daemon *daemon)
{
    if (probe_generation() != daemon->hardware->generation)
        rescan_after(daemon->hardware, SETTLING_TIME);
}

/* Lets the reload take the outcome of a rescan, unless a GPU hangs. */
static void wait_for_rescan(struct hardware *hardware)
{
    hardware->is_reloading = true;
    if (hardware->rescan)
        job_wait(&hardware->rescan->job, RELOAD_PATIENCE);
    hardware->is_reloading = false;
    if (hardware->rescan)
        log_line(LOG_WARNING,
                 "a GPU is slow to answer; changes of hardware are followed once it does");
}

void hardware_reload(struct daemon *daemon)
{
    struct config *config = daemon->config;
    struct refusal mistake, why;
    users_forget_names();
    int config_error = config_load(daemon->options, &config, &mistake);
    if (!config_error && (config_error = fence_check(config, &mistake))) {
        config_free(config);
        config = daemon->config;
    }
    start_rescan(daemon);
    wait_for_rescan(daemon->hardware);
    int error = adopt_while_serving(daemon, config, &why);
    warn_of_idle_rules(daemon);
    if (config_error || error)
        log_line(LOG_ERR, "%s; not reloaded, the old configuration stays in force",
                 config_error ? mistake.sentence : why.sentence);
    else
        log_line(LOG_INFO, "reloaded the configuration");
}

static int listen_for_devices(struct daemon *daemon)
{
    static const char *const subsystems[] = {"drm", "kfd", "pci"};
    struct hardware *hardware = daemon->hardware;
    int error = sd_device_monitor_new(&hardware->events);
    for (size_t i = 0; error >= 0 && i < COUNT_OF(subsystems); i++)
        error = sd_device_monitor_filter_add_match_subsystem_devtype(hardware->events,
                                                                     subsystems[i], NULL);
    if (error >= 0)
        error = sd_device_monitor_attach_event(hardware->events, daemon->loop);
    return error < 0 ? error : sd_device_monitor_start(hardware->events, on_device_event, hardware);
}

int hardware_start(struct daemon *daemon, struct refusal *why)
{
    unsigned simulated = daemon->options->simulate;
    struct hardware *hardware = daemon->hardware = calloc(1, sizeof(*hardware));
    if (!hardware || sd_event_add_time(daemon->loop, &hardware->timer, CLOCK_BOOTTIME, UINT64_MAX,
                                       10 * MILLISECOND, on_settled, daemon) < 0)
        return REFUSE_NO_MEMORY(why);
    int error = simulated ? 0 : listen_for_devices(daemon);
    if (error < 0)
        log_line(LOG_WARNING, "cannot listen for device events (%s); send SIGHUP after a change",
                 strerror(-error));
    hardware->generation = probe_generation();
    error = simulated ? probe_simulate(simulated, &hardware->found)
                      : probe_host(log_probe_warning, &hardware->found);
    if (error)
        return REFUSE(why, -error, "cannot look for GPUs: %s", strerror(-error));
    error = adopt(daemon, daemon->config, why);
    if (!error)
        warn_of_idle_rules(daemon);
    return error;
}

void hardware_free(struct hardware *hardware)
{
    if (!hardware)
        return;
    sd_device_monitor_unref(hardware->events);
    sd_event_source_unref(hardware->timer);
    inventory_free(hardware->found);
    free(hardware);
}
