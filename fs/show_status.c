/* Every GPU and session at a glance. */
#include "show.h"
#include "table.h"
#include "text.h"
#include "users.h"

#include <time.h>

static void print_since(int64_t wall, FILE *rows)
{
    char text[TIME_TEXT_SIZE];
    time_t seconds = wall / SECOND;
    struct tm date;
    (void)strftime(text, sizeof(text), "%Y-%m-%d %H:%M", localtime_r(&seconds, &date));
    (void)fprintf(rows, "%s\t", text);
}

static bool is_first_slot_of_holder(const struct gpu *gpu, unsigned slot)
{
    for (unsigned before = 0; before < slot; before++)
        if (gpu->holders[before] == gpu->holders[slot])
            return false;
    return gpu->holders[slot] != NULL;
}

static void print_gpu_rows(const struct alloc *alloc, const struct gpu *gpu, FILE *rows)
{
    const struct device *device = &gpu->device;
    char memory[QUANTITY_TEXT_SIZE];
    (void)fprintf(rows, "%u\t%s\t%s\t%s\t%u/%u\t", gpu->number,
                  *device->model ? device->model : "unknown",
                  device->memory ? format_size(device->memory, memory) : "unknown",
                  gpu_state_name(alloc_gpu_state(alloc, gpu)), gpu->used, gpu->slot_count);
    const char *indent = "";
    for (unsigned slot = 0; slot < gpu->slot_count; slot++) {
        if (!is_first_slot_of_holder(gpu, slot))
            continue;
        const struct session *session = gpu->holders[slot];
        (void)fprintf(rows, "%s%s\t", indent, user_name(session->owner.uid));
        print_since(session->granted, rows);
        (void)fprintf(rows, "%s%s\n", session->id,
                      session->state == SESSION_EXPIRED ? " (expired)" : "");
        indent = "\t\t\t\t\t";
    }
    if (gpu->used == 0)
        (void)fputc('\n', rows);
}

static void print_gpus(const struct alloc *alloc, FILE *rows)
{
    (void)fputs("GPU\tMODEL\tMEMORY\tSTATE\tSLOTS\tUSER\tSINCE\tSESSION\n", rows);
    FOR_EACH_GPU(number, alloc_listed_gpus(alloc))
        print_gpu_rows(alloc, alloc_gpu(alloc, number), rows);
}

static void print_waiters(const struct alloc *alloc, FILE *rows)
{
    size_t position = 0;
    FOR_EACH_SESSION(session, alloc) {
        if (session->state != SESSION_QUEUED)
            continue;
        if (position == 0)
            (void)fputs("\nQUEUE\tUSER\tSINCE\tSESSION AND REQUEST\n", rows);
        (void)fprintf(rows, "%zu\t%s\t", ++position, user_name(session->owner.uid));
        print_since(session->created, rows);
        (void)fprintf(rows, "%s %s\n", session->id, session->request);
    }
}

static int print_table(const struct alloc *alloc, void (*print_rows)(const struct alloc *, FILE *),
                       FILE *out)
{
    struct text rows;
    int error = text_start(&rows);
    if (error)
        return error;
    print_rows(alloc, rows.stream);
    error = text_finish(&rows, 0);
    if (!error)
        table_print(rows.bytes, out);
    free(rows.bytes);
    return error;
}

static void print_notes(const struct alloc *alloc, FILE *out)
{
    const char *gap = "\n";
    char reason[4 * DRAIN_REASON_SIZE + 4];
    FOR_EACH_GPU(number, alloc_listed_gpus(alloc)) {
        const struct gpu *gpu = alloc_gpu(alloc, number);
        if (!*gpu->drain_reason)
            continue;
        (void)fprintf(out, "%sGPU %u is drained: %s\n", gap, number,
                      ESCAPED(gpu->drain_reason, reason));
        gap = "";
    }
}

int show_status(const struct view *view, FILE *out)
{
    const struct alloc *alloc = view->daemon->alloc;
    if (gpu_set_empty(alloc_listed_gpus(alloc))) {
        (void)fputs(
            view->daemon->inventory->count > 0
                ? "The configuration masks every GPU.\n"
                : "No GPU was found. To try gpufs without one, start it with --simulate 4.\n",
            out);
        return 0;
    }
    int error = print_table(alloc, print_gpus, out);
    print_notes(alloc, out);
    return error ? error : print_table(alloc, print_waiters, out);
}
