#include "busy.h"

const struct session *gpu_process_session(const struct gpu *gpu, const struct gpu_process *process)
{
    for (unsigned slot = 0; slot < gpu->slot_count; slot++) {
        const struct session *holder = gpu->holders[slot];
        if (holder && (*process->session ? strcmp(holder->id, process->session) == 0
                                         : holder->owner.uid == process->uid))
            return holder;
    }
    return NULL;
}

static bool is_ignored(const struct config *config, const struct gpu_process *process)
{
    for (size_t i = 0; i < config->ignored_count; i++)
        if (strcmp(config->ignored_processes[i].name, process->name) == 0)
            return true;
    return false;
}

bool alloc_is_stranger(const struct alloc *alloc, const struct gpu *gpu,
                       const struct gpu_process *process)
{
    return process->memory != UNKNOWN_MEMORY && process->memory > alloc->config->busy_memory &&
           !is_ignored(alloc->config, process) && !gpu_process_session(gpu, process);
}

const struct gpu_process *alloc_first_stranger(const struct alloc *alloc, const struct gpu *gpu)
{
    for (size_t i = 0; i < gpu->seen.count; i++)
        if (alloc_is_stranger(alloc, gpu, &gpu->seen.processes[i]))
            return &gpu->seen.processes[i];
    return NULL;
}

bool busy_is_caused_by(const struct alloc *alloc, const struct gpu *gpu, uid_t uid)
{
    for (size_t i = 0; i < gpu->seen.count; i++) {
        const struct gpu_process *process = &gpu->seen.processes[i];
        if (process->uid == uid && alloc_is_stranger(alloc, gpu, process))
            return true;
    }
    return false;
}

void busy_refresh(struct alloc *alloc, const struct gpu *gpu)
{
    bool is_busy = alloc_first_stranger(alloc, gpu) != NULL;
    if (is_busy == gpu_set_has(alloc->busy, gpu->number))
        return;
    if (is_busy)
        gpu_set_add(&alloc->busy, gpu->number);
    else
        gpu_set_remove(&alloc->busy, gpu->number);
    alloc->must_serve |= gpu_set_has(alloc->awaited, gpu->number);
}

void busy_look_again(const struct alloc *alloc, struct gpu_set gpus)
{
    if (alloc->hooks.look && !gpu_set_empty(gpus))
        alloc->hooks.look(alloc->hooks.context, gpus);
}

bool busy_choose(struct alloc *alloc, const struct demand *demand, struct gpu_set gpus,
                 uint64_t budget, struct grant *grant)
{
    while (fit_choose(alloc, demand, gpus, budget, grant)) {
        struct gpu_set chosen = {0};
        FOR_EACH_GPU(number, gpus)
            if (grant->slots[number])
                gpu_set_add(&chosen, number);
        busy_look_again(alloc, chosen);
        if (gpu_set_empty(gpu_set_and(chosen, alloc->busy)))
            return true;
        gpus = gpu_set_minus(gpus, alloc->busy);
    }
    return false;
}

void alloc_set_processes(struct alloc *alloc, unsigned number, struct process_list list)
{
    struct gpu *gpu = alloc->gpus[number];
    free(gpu->seen.processes);
    gpu->seen = list;
    busy_refresh(alloc, gpu);
}
