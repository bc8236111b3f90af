/* Every GPU and session, for programs. Each is built and printed alone, to bound the memory. */
#include "fs/session/tracker.h"
#include "fs/util/json.h"
#include "fs/util/text.h"
#include "fs/util/users.h"
#include "reports.h"

#include <math.h>

enum { FORMAT_VERSION = 1 };

static json_t *known_if(bool is_known, double figure)
{
    return json_figure(is_known ? figure : NAN);
}

static json_t *time_of(int64_t wall)
{
    char text[TIME_TEXT_SIZE];
    return json_text(wall ? format_time(wall, text) : "");
}

static json_t *stats_of(const struct monitor *monitor, const struct gpu *gpu)
{
    struct activity activity = monitor_activity(monitor, gpu);
    json_t *stats = json_pack("{so sb sb so}", "idle_seconds", json_figure(activity.idle_seconds),
                              "asleep", activity.readings.asleep, "stale", activity.is_stale,
                              "age_seconds", json_figure(activity.age_seconds));
    for (size_t i = 0; i < READING_COUNT; i++) {
        if (json_object_set_new(stats, reading_keys[i], json_figure(activity.readings.values[i]))) {
            json_decref(stats);
            return NULL;
        }
    }
    return stats;
}

static json_t *processes_of(const struct host *host, const struct gpu *gpu)
{
    json_t *list = gpu->seen.is_known ? json_array() : json_null();
    for (size_t i = 0; i < gpu->seen.count; i++) {
        const struct gpu_process *process = &gpu->seen.processes[i];
        const struct session *session = gpu_process_session(gpu, process);
        list = json_append(
            list,
            json_pack("{si so so so so sb}", "pid", process->pid, "name", json_text(process->name),
                      "user", json_text(process->uid == UNKNOWN_UID ? "" : user_name(process->uid)),
                      "memory_bytes",
                      known_if(process->memory != UNKNOWN_MEMORY, (double)process->memory),
                      "session", json_text(session ? session->id : ""), "makes_busy",
                      host_is_foreign(host, gpu, process)));
    }
    return list;
}

static json_t *gpu_object(const struct monitor *monitor, const struct gpu *gpu)
{
    const struct device *device = &gpu->device;
    json_t *slots = json_array();
    for (unsigned slot = 0; slot < gpu->slot_count; slot++)
        slots = json_append(slots, json_text(gpu->holders[slot] ? gpu->holders[slot]->id : ""));
    /* clang-format off */
    return json_pack("{si ss ss ss so so so so so so so ss so so so so}",
        "number", gpu->number,
        "id", device->id,
        "pci", device->pci,
        "vendor", vendor_name(device->vendor),
        "model", json_text(device->model),
        "driver", json_text(device->driver),
        "arch", json_text(device->arch),
        "memory_bytes", known_if(device->memory > 0, (double)device->memory),
        "compute_units", known_if(device->compute_units > 0, device->compute_units),
        "numa", known_if(device->numa >= 0, device->numa),
        "partition", known_if(device->partition >= 0, device->partition),
        "state", gpu_state_name(host_gpu_state(monitor->host, gpu)),
        "drain_reason", json_text(gpu->drain_reason),
        "slots", slots,
        "stats", stats_of(monitor, gpu),
        "processes", processes_of(monitor->host, gpu));
    /* clang-format on */
}

static json_t *series_of(const struct series *series)
{
    return json_pack("{so so so}", "now", json_figure(series->now), "average",
                     json_figure(round(series->average)), "peak", json_figure(series->peak));
}

static json_t *session_object(const struct session *session, size_t place)
{
    json_t *gpus = json_array(), *slots = json_array();
    struct gpu_set held = session_gpus(session);
    FOR_EACH_GPU(number, held)
        gpus = json_append(gpus, json_integer(number));
    for (size_t i = 0; i < session->claim_count; i++)
        slots = json_append(slots,
                            json_sprintf("%u/%u", session->claims[i].gpu, session->claims[i].slot));
    bool is_queued = session->state == SESSION_QUEUED;
    int64_t lease = session_lease_left(session, moment_now());
    const struct tracker *use = tracker_of(session);
    /* clang-format off */
    return json_pack("{ss so sI ss so so so so so so so so so s{so so}}",
        "id", session->id,
        "user", json_text(user_name(session->owner.uid)),
        "uid", (json_int_t)session->owner.uid,
        "state", session_state_name(session->state),
        "request", json_text(session->request ? session->request : ""),
        "gpus", gpus,
        "slots", slots,
        "created", time_of(session->created),
        "granted", time_of(session->granted),
        "lease_seconds", known_if(lease != NEVER, ceil((double)lease / SECOND)),
        "pid", known_if(session->terms.process.pid > 0, session->terms.process.pid),
        "queue_position", known_if(is_queued, (double)place),
        "waits_for", json_text(is_queued ? waiter_waits_for(session->waiter) : ""),
        "stats",
            reading_keys[READING_UTILIZATION], series_of(&use->utilization),
            reading_keys[READING_MEMORY_USED], series_of(&use->memory));
    /* clang-format on */
}

static int print_item(json_t *item, size_t *printed, FILE *out)
{
    (void)fputs((*printed)++ ? ",\n  " : "\n  ", out);
    return json_print(item, 0, out);
}

struct place {
    uint64_t key;
    size_t position;
};

static int compare_places(const void *a, const void *b)
{
    return COMPARE(((const struct place *)a)->key, ((const struct place *)b)->key);
}

/* Sessions are listed by key, so the waiters' places in the queue are sorted the same way. */
static int print_sessions(const struct host *host, FILE *out)
{
    AUTO_FREE struct place *places = calloc(host->session_count + 1, sizeof(*places));
    size_t waiters = 0, printed = 0;
    if (!places)
        return -ENOMEM;
    FOR_EACH_WAITER(waiter, host) {
        places[waiters] = (struct place){waiter->session->key, waiters + 1};
        waiters++;
    }
    qsort(places, waiters, sizeof(*places), compare_places);
    const struct place *next = places;
    int error = 0;
    FOR_EACH_SESSION(session, host)
        if (!error)
            error = print_item(session_object(session, session->waiter ? next++->position : 0),
                               &printed, out);
    return error;
}

int report_status_json(const struct monitor *monitor, FILE *out)
{
    char time[TIME_TEXT_SIZE];
    size_t gpus = 0;
    int error = 0;
    (void)fprintf(out, "{\"version\": %d, \"time\": \"%s\", \"simulated\": %s,\n \"gpus\": [",
                  FORMAT_VERSION, format_time(moment_now().wall, time),
                  monitor->host->inventory->simulated ? "true" : "false");
    struct gpu_set listed = host_listed_gpus(monitor->host);
    FOR_EACH_GPU(number, listed)
        if (!error)
            error = print_item(gpu_object(monitor, monitor->host->gpus[number]), &gpus, out);
    (void)fputs("],\n \"sessions\": [", out);
    if (!error)
        error = print_sessions(monitor->host, out);
    (void)fputs("]}\n", out);
    return error;
}
