#include "hardware.h"

#include "fs/loop/timer.h"
#include "fs/util/log.h"
#include "probe.h"
#include "readings.h"

#include <systemd/sd-device.h>

/* A driver announces its devices one by one. */
#define SETTLING_TIME (300 * MILLISECOND)
#define RETRY_TIME (5 * SECOND)
#define RESCAN_TIMEOUT SECOND
#define TICK (2 * SECOND)

struct rescan {
    struct task task;
    struct hardware *hardware;
    struct inventory *inventory;
    int error;
};

static void log_probe_warning(const char *sentence)
{
    log_line(LOG_WARNING, "%s", sentence);
}

static void rescan_after(struct hardware *hardware, int64_t delay)
{
    wake_after(hardware->timer, delay);
}

void hardware_rescan_later(struct hardware *hardware)
{
    rescan_after(hardware, RETRY_TIME);
}

static void scan(struct task *task)
{
    struct rescan *rescan = (struct rescan *)task;
    rescan->error = probe_host(log_probe_warning, &rescan->inventory);
}

static void finish_rescan(struct task *task, bool is_wanted)
{
    AUTO_FREE struct rescan *rescan = (struct rescan *)task;
    struct hardware *hardware = rescan->hardware;
    hardware->rescan = NULL;
    if (rescan->error)
        log_line(LOG_ERR, "cannot look for GPUs: %s", strerror(-rescan->error));
    else if (!is_wanted)
        inventory_free(rescan->inventory);
    else if (hardware->result_out)
        *hardware->result_out = rescan->inventory;
    else
        hardware->found(hardware->context, rescan->inventory);
    if (rescan->error || hardware->must_rescan_again)
        rescan_after(hardware, rescan->error ? RETRY_TIME : 0);
}

static void start_rescan(struct hardware *hardware)
{
    hardware->must_rescan_again = hardware->rescan != NULL;
    if (hardware->rescan || hardware->simulated)
        return;
    struct rescan *rescan = malloc(sizeof(*rescan));
    if (rescan)
        *rescan = (struct rescan){{.work = scan, .finish = finish_rescan}, .hardware = hardware};
    hardware->generation = probe_generation();
    if (rescan && task_start(hardware->workers, &rescan->task) == 0) {
        hardware->rescan = rescan;
        return;
    }
    free(rescan);
    rescan_after(hardware, RETRY_TIME);
}

struct inventory *hardware_rescan_now(struct hardware *hardware)
{
    struct inventory *inventory = NULL;
    start_rescan(hardware);
    hardware->result_out = &inventory;
    if (hardware->rescan)
        task_wait(&hardware->rescan->task, RESCAN_TIMEOUT);
    hardware->result_out = NULL;
    if (hardware->rescan)
        log_line(LOG_WARNING,
                 "a GPU is slow to answer; changes of hardware are followed once it does");
    return inventory;
}

static int on_settled(sd_event_source *source, uint64_t time, void *hardware)
{
    start_rescan(hardware);
    return 0;
}

static int on_device_event(sd_device_monitor *events, sd_device *device, void *hardware)
{
    /* A `change` is a display being plugged in, or a card's power state. */
    const char *action = "";
    sd_device_get_property_value(device, "ACTION", &action);
    if (strcmp(action, "change") != 0)
        rescan_after(hardware, SETTLING_TIME);
    return 0;
}

/* Catches the changes that a driver makes without an event, such as a new partitioning. */
static int on_tick(sd_event_source *source, uint64_t time, void *context)
{
    struct hardware *hardware = context;
    if (probe_generation() != hardware->generation)
        rescan_after(hardware, SETTLING_TIME);
    wake_after(source, TICK);
    return 0;
}

static int listen_for_devices(struct hardware *hardware, sd_event *loop)
{
    static const char *const subsystems[] = {"drm", "kfd", "pci"};
    int error = sd_device_monitor_new(&hardware->events);
    for (size_t i = 0; error >= 0 && i < COUNT_OF(subsystems); i++)
        error = sd_device_monitor_filter_add_match_subsystem_devtype(hardware->events,
                                                                     subsystems[i], NULL);
    if (error >= 0)
        error = sd_device_monitor_attach_event(hardware->events, loop);
    return error < 0 ? error : sd_device_monitor_start(hardware->events, on_device_event, hardware);
}

int hardware_start(struct hardware *hardware, sd_event *loop, struct inventory **inventory)
{
    if (timer_new(loop, &hardware->timer, NEVER, 10 * MILLISECOND, on_settled, hardware) < 0)
        return -ENOMEM;
    if (hardware->simulated)
        return probe_simulate(hardware->simulated, inventory);
    if (timer_new(loop, &hardware->tick, 0, 0, on_tick, hardware) < 0)
        return -ENOMEM;
    int error = listen_for_devices(hardware, loop);
    if (error < 0)
        log_line(LOG_WARNING, "cannot listen for device events (%s); send SIGHUP after a change",
                 strerror(-error));
    hardware->generation = probe_generation();
    error = probe_host(log_probe_warning, inventory);
    const char *unserved = !error && (*inventory)->count == 0 ? probe_unserved_platform() : NULL;
    if (unserved)
        log_probe_warning(unserved);
    return error;
}

void hardware_done(struct hardware *hardware)
{
    sd_device_monitor_unref(hardware->events);
    sd_event_source_unref(hardware->timer);
    sd_event_source_unref(hardware->tick);
}
