/* A card's processes and health, from NVML. */
#include "nvidia.h"
#include "probe/backend/card_cache.h"
#include "probe/proc/descriptors.h"
#include "probe/proc/process_list.h"

#include <limits.h>

enum { USUAL_PROCESSES = 64, MOST_PROCESSES = 65536 };

struct last_scan {
    struct verdict verdict;
    bool found_no_process; /* and could rule them out */
};

/* Returns NVML's result. */
static int add_listed(struct shortage *shortage, int (*list_processes)(NVML_PROCESS_PARAMETERS),
                      nvml_handle device, struct process_list *list)
{
    int result = list_processes ? NVML_TOO_SMALL : NVML_NO_FUNCTION;
    for (unsigned room = USUAL_PROCESSES; result == NVML_TOO_SMALL && room <= MOST_PROCESSES;
         room *= 4) {
        AUTO_FREE struct nvml_process *processes = calloc(room, sizeof(*processes));
        if (!shortage_if_null(shortage, processes))
            return NVML_TOO_SMALL;
        unsigned count = room;
        result = list_processes(device, &count, processes);
        for (unsigned i = 0; result == NVML_OK && i < MIN(count, room); i++)
            if (processes[i].pid > 0 && processes[i].pid <= INT_MAX)
                process_list_add(shortage, list, (pid_t)processes[i].pid, processes[i].memory);
    }
    return result;
}

/* Not every device has the lists of graphics and MPS processes. Returns NVML's result. */
static int add_all_listed(struct shortage *shortage, nvml_handle device, struct process_list *list)
{
    int result = add_listed(shortage, nvml.nvmlDeviceGetComputeRunningProcesses_v2, device, list);
    list->is_known = result == NVML_OK;
    if (list->is_known) {
        add_listed(shortage, nvml.nvmlDeviceGetGraphicsRunningProcesses_v2, device, list);
        add_listed(shortage, nvml.nvmlDeviceGetMPSComputeRunningProcesses_v2, device, list);
    }
    return result;
}

static bool is_opened(struct shortage *shortage, const struct device *device)
{
    struct descriptors descriptors = descriptors_get(shortage, SCAN_ROUTINE);
    bool found = false;
    for (size_t i = 0; i < descriptors.count && !found; i++)
        found = strcmp(descriptors.items[i].path, device->nodes.paths[0]) == 0;
    free(descriptors.items);
    return found;
}

/* Asking NVML every few seconds would keep the card awake for good. */
static bool may_be_left_to_sleep(struct shortage *shortage, const struct device *device,
                                 const struct last_scan *last)
{
    return last->found_no_process && last->verdict.health.state == HEALTH_OK &&
           nvidia_may_sleep(device->pci) && descriptors_cover_all_users() &&
           !is_opened(shortage, device);
}

/* Whether the card has been started, split or joined since the device was discovered. */
static bool is_outdated(nvml_handle card, const struct device *device, struct health *health)
{
    unsigned mode = 0, pending_mode;
    int result = NVML_CALL(nvmlDeviceGetMigMode, card, &mode, &pending_mode);
    nvml_judge_call(result, health);
    return device->runtime_index < 0 || (result == NVML_OK && !mode == is_mig_instance(device));
}

/* Returns the card's health. A device that is not as it was discovered gets a failure of its own.
 */
static struct health ask_card(struct shortage *shortage, const struct device *devices, size_t count,
                              struct process_list *lists, struct condition *conditions)
{
    struct health health;
    nvml_handle card = nvml_open(devices->pci, &health);
    if (!card)
        return health;
    bool card_is_outdated = is_outdated(card, devices, &health);
    for (size_t i = 0; i < count; i++) {
        nvml_handle handle = nvml_find_device(card, &devices[i]);
        if (handle) {
            nvml_judge_call(add_all_listed(shortage, handle, &lists[i]), &health);
            nvml_judge_call(nvidia_read_memory(handle, &devices[i], &conditions[i].memory_used),
                            &health);
        }
        if (health.state == HEALTH_OK && (card_is_outdated || !handle)) {
            conditions[i].health = health_because(HEALTH_FAILED, CAUSE_CHANGED);
            card_note_change();
        }
    }
    nvml_close();
    return health;
}

/* A failure lasts until the card itself answers well. Discovery is then due, since its facts and
 * the other cards' indices may have changed. */
static void follow_health(const struct device *device, struct health *known, struct health found)
{
    if (found.state == HEALTH_FAILED)
        nvml_restart_now_and_then();
    if (found.state == HEALTH_UNKNOWN && known->state == HEALTH_FAILED)
        return;
    if (found.state == HEALTH_OK && known->state != HEALTH_OK && (*known->cause || !*device->arch))
        card_note_change();
    *known = found;
}

void nvidia_scan(struct shortage *shortage, const struct device *devices, size_t count,
                 enum scan_depth depth, struct process_list *lists, struct condition *conditions)
{
    static struct card_cache last_scans = {.value_size = sizeof(struct last_scan)};
    struct last_scan last = {0};
    card_cache_get(&last_scans, devices->pci, &last);
    if (last.verdict.health.state == HEALTH_UNKNOWN && devices->at_discovery.state == HEALTH_FAILED)
        last.verdict.health = devices->at_discovery;
    if (card_is_left_alone(devices->pci)) {
        nvml_let_go();
        follow_health(devices, &last.verdict.health, (struct health){0});
    } else if (pci_is_asleep(shortage, devices->pci) && !verdict_is_worth_waking(&last.verdict)) {
        /* Its last verdict stands. */
    } else if (depth == SCAN_ROUTINE && may_be_left_to_sleep(shortage, devices, &last)) {
        for (size_t i = 0; i < count; i++)
            lists[i].is_known = true;
    } else {
        follow_health(devices, &last.verdict.health,
                      ask_card(shortage, devices, count, lists, conditions));
        last.found_no_process = true;
        for (size_t i = 0; i < count; i++)
            last.found_no_process &= lists[i].is_known && lists[i].count == 0 &&
                                     conditions[i].health.state != HEALTH_FAILED;
    }
    card_cache_put(shortage, &last_scans, devices->pci, &last);
    for (size_t i = 0; i < count; i++)
        if (conditions[i].health.state != HEALTH_FAILED)
            conditions[i].health =
                devices->runtime_index < 0 && last.verdict.health.state != HEALTH_FAILED
                    ? devices->at_discovery /* nothing selects it yet */
                    : last.verdict.health;
}
