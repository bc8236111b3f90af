/* Who uses a card. KFD keeps a folder for each compute process, named by its pid on the host. */
#include "amd.h"
#include "probe/drm/clients.h"
#include "probe/proc/process_list.h"
#include "probe/sysfs/sensors.h"

#include <sys/stat.h>

#define PROCESSES "/sys/class/kfd/kfd/proc"

enum { FEW_PROCESSES = 8 };

/* Each process has a file for every GPU, and resolving the whole path to each would be most of the
 * cost of a scan. So they are read from the process's open folder. */
struct kfd_process {
    struct shortage *shortage;
    pid_t pid;
    int folder;
};

/* UINT64_MAX if there is none. */
static uint64_t read_number(struct shortage *shortage, int folder, const char *name)
{
    char text[32];
    sysfs_read_at(shortage, folder, name, text, sizeof(text));
    uint64_t number;
    return cursor_take_number(&(const char *){text}, 10, &number) ? number : UINT64_MAX;
}

/* Older kernels have no such file, and only queues tell. */
static uint64_t read_memory(const struct kfd_process *process, const struct device *device)
{
    const char *name = PATH("vram_%u", device->kfd_gpu_id);
    uint64_t bytes = read_number(process->shortage, process->folder, name);
    return bytes > INT64_MAX ? UNKNOWN_MEMORY : bytes; /* a counter that ran below zero */
}

static DIR *open_queues(const struct kfd_process *process)
{
    int fd = openat(process->folder, "queues", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *queues = fd < 0 ? NULL : fdopendir(fd);
    if (!queues) {
        shortage_record(process->shortage, -errno);
        close_descriptor(&fd);
    }
    return queues;
}

static void add_queue_owner(const struct kfd_process *process, const struct device *devices,
                            size_t count, struct process_list *lists)
{
    struct shortage *shortage = process->shortage;
    AUTO_CLOSEDIR DIR *queues = open_queues(process);
    for (struct dirent *queue; queues && (queue = readdir(queues));) {
        if (queue->d_name[0] == '.')
            continue;
        uint64_t gpu_id = read_number(shortage, dirfd(queues), PATH("%s/gpuid", queue->d_name));
        for (size_t i = 0; i < count; i++)
            if (devices[i].kfd_gpu_id == gpu_id && !process_list_find(&lists[i], process->pid))
                process_list_add(shortage, &lists[i], process->pid,
                                 read_memory(process, &devices[i]));
    }
}

static void add_process(const struct kfd_process *process, const struct device *devices,
                        size_t count, struct process_list *lists)
{
    bool on_all = true;
    for (size_t i = 0; i < count; i++) {
        uint64_t memory = read_memory(process, &devices[i]);
        if (memory != 0 && memory != UNKNOWN_MEMORY)
            process_list_add(process->shortage, &lists[i], process->pid, memory);
        else
            on_all = false;
    }
    if (!on_all)
        add_queue_owner(process, devices, count, lists);
}

void kfd_find_processes(struct shortage *shortage, const struct device *devices, size_t count,
                        struct process_list *lists)
{
    AUTO_CLOSEDIR DIR *all = sysfs_open_folder(shortage, PROCESSES);
    if (!all)
        return;
    for (size_t i = 0; i < count; i++)
        lists[i].is_known = devices[i].kfd_gpu_id != 0;
    for (struct dirent *entry; (entry = readdir(all));) {
        pid_t pid = numbered_name_parse(entry->d_name, "");
        if (pid <= 0)
            continue;
        AUTO_CLOSE int folder = openat(dirfd(all), entry->d_name, O_PATH | O_CLOEXEC);
        if (folder < 0)
            shortage_record(shortage, -errno);
        else
            add_process(&(struct kfd_process){shortage, pid, folder}, devices, count, lists);
    }
}

/* Which DRM descriptors to ignore, because only KFD's count holds for their process. A partition
 * does no graphics, and ROCm opens all partitions in every process. A process that has KFD open but
 * no folder there inherited its descriptors, or has another pid in KFD's namespace. */
static bool is_left_to_kfd(const struct device *device, const struct descriptor *descriptor)
{
    return descriptor->process_has_kfd &&
           (device->partition >= 0 || access(PATH(PROCESSES "/%d", descriptor->pid), F_OK) < 0);
}

bool amd_borrows_memory(const struct device *device)
{
    return (double)device->memory > sensor_read(PCI_FILE(device->pci, "mem_info_vram_total"));
}

static struct condition condition_of(const struct device *device, const struct process_list *list,
                                     struct health health)
{
    double used = amd_memory_used(device, list);
    return (struct condition){health, used >= 0 && used < 0x1p63 ? (uint64_t)used : UNKNOWN_MEMORY};
}

void amd_scan(struct shortage *shortage, const struct device *devices, size_t count,
              enum scan_depth depth, struct process_list *lists, struct condition *conditions)
{
    kfd_find_processes(shortage, devices, count, lists);
    /* Graphics and video, which bypass KFD. A DRM client's memory includes KFD's. */
    struct drm_clients clients = drm_clients_read(shortage, devices, count, depth, is_left_to_kfd);
    if (clients.count > 0)
        drm_clients_add_processes(shortage, &clients, amd_borrows_memory(devices), lists);
    free(clients.items);
    struct health health = amd_health(devices->pci, true);
    for (size_t i = 0; i < count; i++) {
        lists[i].is_known |= lists[i].count > 0;
        conditions[i] = condition_of(&devices[i], &lists[i], health);
    }
}

/* KFD answers from its own counters, without a lock or a word to the card, so only a crowd of
 * processes makes this slow. A folder has two links, and one more for each folder in it. */
static bool may_have_kfd_processes(const struct device *device)
{
    struct stat all;
    if (stat(PROCESSES, &all) < 0 || all.st_nlink < 2 || all.st_nlink > 2 + FEW_PROCESSES)
        return true;
    if (all.st_nlink == 2)
        return false;
    struct shortage shortage = {0};
    struct process_list list = {0};
    kfd_find_processes(&shortage, device, 1, &list);
    free(list.processes);
    return shortage.error || !list.is_known || list.count > 0;
}

bool amd_is_plainly_unused(const struct device *device, struct condition *condition)
{
    if (!device->kfd_gpu_id || drm_clients_may_exist(device) || may_have_kfd_processes(device))
        return false;
    *condition = condition_of(device, &(struct process_list){.is_known = true},
                              amd_health(device->pci, false));
    return condition->health.state != HEALTH_FAILED;
}
