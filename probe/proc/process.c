/* Which process a pid names, and where that process runs. */
#include "proc.h"

#include <errno.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

int process_read_file(pid_t pid, const char *name, char *text, size_t size)
{
    int length = sysfs_read(NULL, PATH("/proc/%d/%s", pid, name), text, size);
    return length == -ENOENT ? -ESRCH : length;
}

const char *stat_field(const char *text, unsigned wanted)
{
    /* comm may hold anything, but no later field holds a parenthesis. */
    const char *cursor = strrchr(text, ')');
    for (unsigned field = STAT_COMM; cursor && field < wanted; field++) {
        cursor = strchr(cursor, ' ');
        if (cursor)
            cursor++;
    }
    return cursor;
}

int process_start_time_parse(const char *text, uint64_t *start_time)
{
    const char *start = stat_field(text, STAT_START_TIME);
    const char *exit_signal = stat_field(text, STAT_EXIT_SIGNAL);
    if (!exit_signal || !cursor_take_number(&start, 10, start_time))
        return -EBADMSG;
    /* Only a thread that leads no process has the exit signal -1. */
    return *exit_signal == '-' ? -ESRCH : 0;
}

int process_identify(pid_t pid, struct process_id *id)
{
    char text[STAT_FILE_SIZE];
    int result = process_read_file(pid, "stat", text, sizeof(text));
    if (result < 0)
        return result;
    uint64_t start_time;
    result = process_start_time_parse(text, &start_time);
    if (result == 0)
        *id = (struct process_id){.pid = pid, .start_time = start_time};
    return result;
}

int process_open(struct process_id id)
{
    int fd = (int)syscall(SYS_pidfd_open, id.pid, 0);
    if (fd < 0) /* EINVAL or ENOENT, by kernel version: the number now names a thread */
        return errno == EINVAL || errno == ENOENT ? -ESRCH : -errno;
    /* Checked after opening: a process that has the pid now had it then too. */
    struct process_id now = {0};
    int result = process_identify(id.pid, &now);
    if (result == 0 && process_id_equal(id, now))
        return fd;
    close(fd);
    return result < 0 ? result : -ESRCH;
}

bool process_is_in_namespace_of(pid_t pid, uid_t uid)
{
    AUTO_CLOSE int fd = open(PATH("/proc/%d/ns/user", pid), O_RDONLY | O_CLOEXEC);
    /* The kernel gives no parent for our own namespace, which ends the loop. */
    for (int parent; fd >= 0 && (parent = ioctl(fd, NS_GET_PARENT)) >= 0;) {
        uid_t owner;
        bool is_theirs = ioctl(fd, NS_GET_OWNER_UID, &owner) == 0 && owner == uid;
        close(fd);
        fd = parent;
        if (is_theirs)
            return true;
    }
    return false;
}

uid_t process_namespace_maker(pid_t pid)
{
    AUTO_CLOSE int fd = open(PATH("/proc/%d/ns/user", pid), O_RDONLY | O_CLOEXEC);
    uid_t maker = 0;
    for (int parent; fd >= 0 && (parent = ioctl(fd, NS_GET_PARENT)) >= 0; fd = parent) {
        (void)ioctl(fd, NS_GET_OWNER_UID, &maker);
        close(fd);
    }
    return maker;
}

int process_signal(struct process_id id, uid_t uid, int signal)
{
    AUTO_CLOSE int pidfd = process_open(id);
    struct thread_status status;
    /* If the pid has passed to another process by now, the pidfd reaches nobody. */
    int error = pidfd < 0 ? pidfd : thread_status_read(id.pid, &status);
    if (error)
        return error;
    if (status.real_uid != uid && (uid == 0 || !process_is_in_namespace_of(id.pid, uid)))
        return -EPERM;
    return syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0) < 0 ? -errno : 0;
}

int process_read_cgroups(pid_t pid, char text[CGROUP_FILE_SIZE])
{
    int length = process_read_file(pid, "cgroup", text, CGROUP_FILE_SIZE);
    return MIN(length, 0);
}

int process_read_cgroup(pid_t pid, char *path, size_t size)
{
    char text[CGROUP_FILE_SIZE] = "\n";
    int result = process_read_file(pid, "cgroup", text + 1, sizeof(text) - 1);
    const char *line = result < 0 ? NULL : strstr(text, "\n0::");
    if (!line)
        return result < 0 ? result : -ENODATA;
    line += strlen("\n0::");
    (void)snprintf(path, size, "%.*s", (int)strcspn(line, "\n"), line);
    return 0;
}

int boot_id_read(char id[BOOT_ID_SIZE])
{
    int length = sysfs_read(NULL, "/proc/sys/kernel/random/boot_id", id, BOOT_ID_SIZE);
    if (length < 0)
        return length;
    return length == BOOT_ID_SIZE - 1 ? 0 : -EBADMSG;
}
