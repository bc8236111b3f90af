#include "kfd_processes.h"

#include "file.h"
#include "text.h"
#include "users.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

#define PROCESSES "/sys/class/kfd/kfd/proc"

/* Each process has a file for every GPU, and walking the whole path to each would be most of the
 * cost of a look. So they are read from the process's open folder. */
struct kfd_process {
    struct sysfs *sysfs;
    pid_t pid;
    int folder;
};

/* UINT64_MAX if there is none. */
static uint64_t read_number(struct sysfs *sysfs, int folder, const char *name)
{
    char text[32];
    sysfs_note_error(sysfs, file_read_at(folder, name, text, sizeof(text)));
    const char *cursor = text;
    uint64_t number;
    return text_take_number(&cursor, 10, &number) ? number : UINT64_MAX;
}

/* Older kernels have no such file, and only queues tell. */
static uint64_t read_memory(const struct kfd_process *process, const struct device *device)
{
    char name[32];
    (void)snprintf(name, sizeof(name), "vram_%u", device->kfd_gpu_id);
    uint64_t bytes = read_number(process->sysfs, process->folder, name);
    return bytes > INT64_MAX ? UNKNOWN_MEMORY : bytes; /* a counter that ran below zero */
}

static DIR *open_queues(const struct kfd_process *process)
{
    int fd = openat(process->folder, "queues", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *queues = fd < 0 ? NULL : fdopendir(fd);
    if (!queues) {
        sysfs_note_error(process->sysfs, -errno);
        close_descriptor(&fd);
    }
    return queues;
}

static void add_queue_owner(const struct kfd_process *process, const struct device *devices,
                            size_t count, struct process_list *lists)
{
    AUTO_CLOSEDIR DIR *queues = open_queues(process);
    for (struct dirent *queue; queues && (queue = readdir(queues));) {
        if (queue->d_name[0] == '.')
            continue;
        char name[NAME_MAX + sizeof("/gpuid")];
        (void)snprintf(name, sizeof(name), "%s/gpuid", queue->d_name);
        uint64_t gpu_id = read_number(process->sysfs, dirfd(queues), name);
        for (size_t i = 0; i < count; i++)
            if (devices[i].kfd_gpu_id == gpu_id && !users_find(&lists[i], process->pid))
                users_add(process->sysfs, &lists[i], process->pid,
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
            users_add(process->sysfs, &lists[i], process->pid, memory);
        else
            on_all = false;
    }
    if (!on_all)
        add_queue_owner(process, devices, count, lists);
}

void kfd_find_users(struct sysfs *sysfs, const struct device *devices, size_t count,
                    struct process_list *lists)
{
    AUTO_CLOSEDIR DIR *all = opendir(PROCESSES);
    if (!all) {
        sysfs_note_error(sysfs, -errno);
        return;
    }
    for (size_t i = 0; i < count; i++)
        lists[i].is_known = devices[i].kfd_gpu_id != 0;
    for (struct dirent *entry; (entry = readdir(all));) {
        pid_t pid = text_to_int(entry->d_name);
        if (pid <= 0)
            continue;
        AUTO_CLOSE int folder = openat(dirfd(all), entry->d_name, O_PATH | O_CLOEXEC);
        if (folder < 0)
            sysfs_note_error(sysfs, -errno);
        else
            add_process(&(struct kfd_process){sysfs, pid, folder}, devices, count, lists);
    }
}

bool kfd_has_process(pid_t pid)
{
    char folder[SYSFS_PATH_SIZE];
    (void)snprintf(folder, sizeof(folder), PROCESSES "/%d", pid);
    return access(folder, F_OK) == 0;
}

bool kfd_is_unused(void)
{
    AUTO_CLOSEDIR DIR *all = opendir(PROCESSES);
    for (const struct dirent *entry; all && (entry = readdir(all));)
        if (entry->d_name[0] != '.')
            return false;
    return all != NULL;
}
