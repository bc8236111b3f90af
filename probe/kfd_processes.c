#include "kfd_processes.h"

#include "text.h"
#include "users.h"

#define PROCESSES "/sys/class/kfd/kfd/proc"

/* Before Linux 5.9 there is no such file, and only queues tell. */
static uint64_t read_memory(struct sysfs *sysfs, pid_t pid, const struct device *device)
{
    char name[48];
    (void)snprintf(name, sizeof(name), "%d/vram_%u", pid, device->kfd_gpu_id);
    uint64_t bytes = sysfs_read_number(sysfs, PROCESSES, name, 10, UNKNOWN_MEMORY);
    return bytes > INT64_MAX ? UNKNOWN_MEMORY : bytes; /* the counter can run below zero */
}

static void add_queue_owner(struct sysfs *sysfs, pid_t pid, const struct device *devices,
                            size_t count, struct process_list *lists)
{
    char folder[SYSFS_PATH_SIZE], name[SYSFS_PATH_SIZE];
    (void)snprintf(folder, sizeof(folder), PROCESSES "/%d/queues", pid);
    AUTO_LISTING struct listing queues = sysfs_list(sysfs, folder);
    for (size_t queue = 0; queue < queues.count; queue++) {
        (void)snprintf(name, sizeof(name), "%s/gpuid", queues.entries[queue]->d_name);
        uint64_t gpu_id = sysfs_read_number(sysfs, folder, name, 10, UINT64_MAX);
        for (size_t i = 0; i < count; i++)
            if (devices[i].kfd_gpu_id == gpu_id && !users_find(&lists[i], pid))
                users_add(sysfs, &lists[i], pid, read_memory(sysfs, pid, &devices[i]));
    }
}

static void add_process(struct sysfs *sysfs, pid_t pid, const struct device *devices, size_t count,
                        struct process_list *lists)
{
    bool on_all = true;
    for (size_t i = 0; i < count; i++) {
        uint64_t memory = read_memory(sysfs, pid, &devices[i]);
        if (memory != 0 && memory != UNKNOWN_MEMORY)
            users_add(sysfs, &lists[i], pid, memory);
        else
            on_all = false;
    }
    if (!on_all)
        add_queue_owner(sysfs, pid, devices, count, lists);
}

void kfd_find_users(struct sysfs *sysfs, const struct device *devices, size_t count,
                    struct process_list *lists)
{
    if (access(PROCESSES, R_OK | X_OK) < 0)
        return;
    for (size_t i = 0; i < count; i++)
        lists[i].is_known = devices[i].kfd_gpu_id != 0;
    AUTO_LISTING struct listing names = sysfs_list(sysfs, PROCESSES);
    for (size_t i = 0; i < names.count; i++) {
        pid_t pid = text_to_int(names.entries[i]->d_name);
        if (pid > 0)
            add_process(sysfs, pid, devices, count, lists);
    }
}

bool kfd_has_process(pid_t pid)
{
    char folder[SYSFS_PATH_SIZE];
    (void)snprintf(folder, sizeof(folder), PROCESSES "/%d", pid);
    return access(folder, F_OK) == 0;
}
