/* What `status` says of the GPUs: a row for each, and who has their memory. */
#include "cells.h"
#include "status.h"

enum { MODEL_WIDTH = 26 };

/* The last word stays, since it is what tells MIG profiles and unnamed chips apart. */
static void print_model(const char *model, FILE *rows)
{
    const char *last = strrchr(model, ' ');
    if (!last || strlen(last) > MODEL_WIDTH / 2)
        last = "";
    if (strlen(model) <= MODEL_WIDTH)
        (void)fputs(*model ? model : "unknown", rows);
    else
        (void)fprintf(rows, "%.*s...%s", MODEL_WIDTH - 3 - (int)strlen(last), model, last);
}

static void print_use(struct activity activity, FILE *rows)
{
    const double *values = activity.readings.values;
    char size[QUANTITY_TEXT_SIZE], percent[QUANTITY_TEXT_SIZE], idle[QUANTITY_TEXT_SIZE];
    const char *use = format_percent(values[READING_UTILIZATION], percent);
    if (activity.is_stale || activity.readings.asleep)
        use = activity.is_stale ? "stale" : "asleep";
    (void)fprintf(rows, "%s\t%s\t%s\t", format_memory(values[READING_MEMORY_USED], size), use,
                  activity.idle_seconds > 0
                      ? format_roughly((int64_t)activity.idle_seconds * SECOND, idle)
                      : "-");
}

/* Whoever asks gets a GPU that has only filler, and nobody gets one that is in maintenance. */
static const char *state_of(const struct gpu_copy *gpu)
{
    if (gpu->state != GPU_FULL && gpu->state != GPU_PARTIAL)
        return gpu_state_name(gpu->state);
    if (gpu_copy_is_in_maintenance(gpu))
        return "maintenance";
    return gpu_copy_filler_slots(gpu) == gpu->used ? "filler" : gpu_state_name(gpu->state);
}

static bool is_first_slot_of_holder(const struct gpu_copy *gpu, unsigned slot, bool by_user)
{
    const struct session_copy *holder = gpu->holders[slot];
    for (unsigned before = 0; holder && before < slot; before++)
        if (gpu->holders[before] == holder ||
            (by_user && gpu->holders[before] && gpu->holders[before]->uid == holder->uid))
            return false;
    return holder != NULL;
}

static bool is_shared(const struct gpu_copy *gpu, bool by_user)
{
    unsigned holders = 0;
    for (unsigned slot = 0; slot < gpu->slot_count && holders < 2; slot++)
        holders += is_first_slot_of_holder(gpu, slot, by_user);
    return holders > 1;
}

/* Of several users only the names are given, since the first one's id would fill the cell. */
static void print_who(struct snapshot *snapshot, const struct gpu_copy *gpu, FILE *rows)
{
    bool by_user = is_shared(gpu, true);
    const struct allowed *allowed = gpu->allowed.count ? &gpu->allowed : &snapshot->allowed;
    if (gpu->used == 0 && allowed->count > 0) {
        (void)fputs("kept for ", rows);
        print_allowed(allowed, rows);
    }
    for (unsigned slot = 0, printed = 0; slot < gpu->slot_count; slot++) {
        const struct session_copy *holder = gpu->holders[slot];
        if (!is_first_slot_of_holder(gpu, slot, by_user))
            continue;
        (void)fprintf(rows, "%s%s", printed++ ? ", " : "", short_name(snapshot, holder->uid).text);
        if (!by_user)
            (void)fprintf(rows, " (%s)", holder->id);
    }
}

void rows_of_gpus(struct snapshot *snapshot, FILE *rows)
{
    struct moment now = snapshot->now;
    (void)fputs("GPU\tMODEL\tMEMORY\tUSED\tUSE\tIDLE\tSTATE\tSLOTS\tSINCE\tWHO\n", rows);
    FOR_EACH_GPU_COPY(gpu, snapshot) {
        const struct device *device = &gpu->device;
        char memory[QUANTITY_TEXT_SIZE], since[TIME_TEXT_SIZE];
        (void)fprintf(rows, "%u\t", gpu->number);
        print_model(device->model, rows);
        (void)fprintf(rows, "\t%s\t",
                      device->memory ? format_size(device->memory, memory) : "unknown");
        print_use(gpu->activity, rows);
        (void)fprintf(rows, "%s\t%u/%u\t%s\t", state_of(gpu), gpu->used, gpu->slot_count,
                      gpu->used ? format_since(now.wall - (now.boot - gpu->held_since), now, since)
                                : "");
        print_who(snapshot, gpu, rows);
        (void)fputc('\n', rows);
    }
}

struct users_memory {
    uid_t uid;
    uint64_t bytes;
};

static int largest_first(const void *a, const void *b)
{
    const struct users_memory *first = a, *second = b;
    return COMPARE(second->bytes, first->bytes) ?: COMPARE(first->uid, second->uid);
}

void rows_of_shared_memory(struct snapshot *snapshot, FILE *rows)
{
    FOR_EACH_GPU_COPY(gpu, snapshot) {
        struct users_memory users[SLOTS_MAX];
        size_t count = 0;
        if (!is_shared(gpu, false))
            continue;
        for (unsigned slot = 0; slot < gpu->slot_count; slot++) {
            if (!is_first_slot_of_holder(gpu, slot, true))
                continue;
            uid_t uid = gpu->holders[slot]->uid;
            double bytes = gpu_copy_memory_of(gpu, uid);
            if (bytes > 0)
                users[count++] = (struct users_memory){uid, (uint64_t)bytes};
        }
        qsort(users, count, sizeof(*users), largest_first);
        if (count > 0)
            (void)fprintf(rows, "Memory of GPU %u: ", gpu->number);
        for (size_t i = 0; i < count; i++) {
            char size[QUANTITY_TEXT_SIZE];
            (void)fprintf(rows, "%s %s%s", short_name(snapshot, users[i].uid).text,
                          format_size(users[i].bytes, size), i + 1 < count ? ", " : "\n");
        }
    }
}
