#include "origins.h"

static uint32_t tag_by_descent(const struct gpu *gpu, const struct origin *origin)
{
    const struct session *nearest = NULL;
    size_t least = COUNT_OF(origin->lineage);
    for (unsigned slot = 0; slot < gpu->slot_count; slot++) {
        const struct session *outer = gpu->holders[slot];
        for (const struct session *holder = outer; holder;
             holder = session_next_within(outer, holder)) {
            size_t distance = session_distance_to(holder, origin);
            if (distance < least) {
                least = distance;
                nearest = holder;
            }
        }
    }
    return nearest ? job_tag(nearest->id) : 0;
}

void origins_complete(const struct monitor *monitor, const struct gpu *gpu,
                      struct process_list *list)
{
    const struct process_list *last = &gpu->seen;
    size_t at = 0;
    for (size_t i = 0; i < list->count; i++) {
        pid_t pid = list->processes[i].pid;
        struct origin *origin = &list->processes[i].origin;
        while (at < last->count && last->processes[at].pid < pid)
            at++;
        if (!origin->tag)
            origin->tag = tag_by_descent(gpu, origin);
        if (!origin->tag && at < last->count && last->processes[at].pid == pid &&
            last->processes[at].origin.start_time == origin->start_time)
            origin->tag = last->processes[at].origin.tag;
        const struct session *around;
        if (!origin->tag && origin->may_be_contained &&
            (around = monitor->session_around(monitor, pid)))
            origin->tag = job_tag(around->id);
    }
}
