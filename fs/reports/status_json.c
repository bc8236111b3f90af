/* Every GPU and session, for programs. Each is built and printed alone, to bound the memory. */
#include "fs/util/json.h"
#include "fs/util/text.h"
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

static json_t *stats_of(struct activity activity)
{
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

static json_t *processes_of(struct name_list *names, const struct gpu_copy *gpu)
{
    json_t *list = gpu->knows_processes ? json_array() : json_null();
    for (size_t i = 0; i < gpu->process_count; i++) {
        const struct gpu_process *process = &gpu->processes[i].process;
        const char *user = process->uid == UNKNOWN_UID ? "" : name_in(names, process->uid);
        list = json_append(
            list, json_pack("{si so so so so sb}", "pid", process->pid, "name",
                            json_text(process->name), "user", json_text(user), "memory_bytes",
                            known_if(process->memory != UNKNOWN_MEMORY, (double)process->memory),
                            "session", json_text(gpu->processes[i].session), "makes_busy",
                            gpu->processes[i].is_foreign));
    }
    return list;
}

static json_t *users_of(const struct allowed *allowed)
{
    json_t *list = allowed->count ? json_array() : json_null();
    for (size_t i = 0; i < allowed->count; i++)
        list = json_append(list, json_text(allowed->names[i]));
    return list;
}

static json_t *gpu_object(struct name_list *names, const struct gpu_copy *gpu)
{
    const struct device *device = &gpu->device;
    json_t *slots = json_array();
    for (unsigned slot = 0; slot < gpu->slot_count; slot++)
        slots = json_append(slots, json_text(gpu->holders[slot] ? gpu->holders[slot]->id : ""));
    /* clang-format off */
    return json_pack("{si ss ss ss so so so so so so so ss so so so so so so}",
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
        "state", gpu_state_name(gpu->state),
        "health", json_text(health_text(&gpu->health)),
        "drain_reason", json_text(gpu->drain_reason),
        "users", users_of(&gpu->allowed),
        "slots", slots,
        "stats", stats_of(gpu->activity),
        "processes", processes_of(names, gpu));
    /* clang-format on */
}

static json_t *series_of(const struct time_series *series)
{
    return json_pack("{so so so}", "now", json_figure(series->now), "average",
                     json_figure(round(series->average)), "peak", json_figure(series->peak));
}

static json_t *reservation_of(const struct period *period)
{
    if (!period->start)
        return json_null();
    json_t *gpus = json_array();
    FOR_EACH_GPU(number, period->gpus)
        gpus = json_append(gpus, json_integer(number));
    return json_pack("{so so so sb}", "from", time_of(period->start), "until",
                     time_of(period->until), "gpus", gpus, "maintenance", period->is_maintenance);
}

static json_t *session_object(struct name_list *names, const struct session_copy *session)
{
    json_t *gpus = json_array(), *slots = json_array();
    const struct held *held = session->held;
    FOR_EACH_GPU(number, session_copy_gpus(session))
        gpus = json_append(gpus, json_integer(number));
    for (size_t i = 0; i < held->count; i++)
        slots = json_append(slots, json_sprintf("%u/%u", held->slots[i].gpu, held->slots[i].slot));
    int64_t lease = session->lease_left;
    double idle = isnan(held->job.utilization.now) ? NAN : floor((double)held->job.idle / SECOND);
    char request[REQUEST_TEXT_SIZE];
    /* clang-format off */
    return json_pack("{ss so sI ss so so so so so so so so so so ss so so so s{so so so}}",
        "id", session->id,
        "user", json_text(name_in(names, session->uid)),
        "uid", (json_int_t)session->uid,
        "state", session_state_name(session->state),
        "request", json_text(session_copy_request(session, request)),
        "gpus", gpus,
        "slots", slots,
        "created", time_of(session->created),
        "granted", time_of(session->granted),
        "lease_seconds", known_if(lease != NEVER, ceil((double)lease / SECOND)),
        "pid", known_if(session->pid > 0, session->pid),
        "queue_position", known_if(session->position > 0, session->position),
        "waits_for", json_text(session->waits_for),
        "start", time_of(session->start),
        "priority", priority_name(session->priority),
        "in", json_text(session->outer),
        "reservation", reservation_of(&held->period),
        "command", json_text(session->command),
        "stats",
            "idle_seconds", json_figure(idle),
            reading_keys[READING_UTILIZATION], series_of(&held->job.utilization),
            reading_keys[READING_MEMORY_USED], series_of(&held->job.memory));
    /* clang-format on */
}

static int print_item(json_t *item, size_t index, FILE *out)
{
    (void)fputs(index ? ",\n  " : "\n  ", out);
    return json_print(item, 0, out);
}

int report_status_json(struct snapshot *snapshot, FILE *out)
{
    char time[TIME_TEXT_SIZE], host[HOST_NAME_MAX + 1] = "";
    (void)fprintf(
        out, "{\"version\": %d, \"time\": \"%s\", \"simulated\": %s, \"host\": ", FORMAT_VERSION,
        format_time(snapshot->now.wall, time), snapshot->is_simulated ? "true" : "false");
    (void)gethostname(host, sizeof(host));
    int error = json_print(json_text(host), JSON_ENCODE_ANY, out);
    (void)fputs(", \"users\": ", out);
    error = error ?: json_print(users_of(&snapshot->allowed), JSON_ENCODE_ANY, out);
    (void)fputs(",\n \"gpus\": [", out);
    for (size_t i = 0; !error && i < snapshot->gpu_count; i++)
        error = print_item(gpu_object(&snapshot->names, &snapshot->gpus[i]), i, out);
    (void)fputs("],\n \"sessions\": [", out);
    for (size_t i = 0; !error && i < snapshot->session_count; i++)
        error = print_item(session_object(&snapshot->names, snapshot->by_age[i]), i, out);
    (void)fputs("]}\n", out);
    return error;
}
