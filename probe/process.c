#include "process.h"

#include "basics.h"
#include "file.h"
#include "process_text.h"

#include <errno.h>
#include <sys/syscall.h>

enum {
    STAT_SIZE = 2048,
    USUAL_STATUS_SIZE = 8192,
    /* Room for the 65536 groups that the kernel allows, of ten digits each. */
    LARGEST_STATUS_SIZE = 1 << 20,
};

static int read_process_file(pid_t pid, const char *name, char *text, size_t size)
{
    char path[48];
    (void)snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
    int length = file_read(path, text, size);
    return length == -ENOENT ? -ESRCH : length;
}

/* Returns -EOVERFLOW if `text` is too small. */
static int read_status(pid_t thread, char *text, size_t size, struct thread_status *status)
{
    int length = read_process_file(thread, "status", text, size);
    if (length < 0)
        return length;
    if ((size_t)length == size - 1)
        return -EOVERFLOW;
    int result = thread_status_parse(text, status);
    if (result == 0 && status->pid == 0) { /* reaped while the kernel printed it */
        free(status->groups);
        *status = (struct thread_status){0};
        return -ESRCH;
    }
    return result;
}

int thread_status_read(pid_t thread, struct thread_status *status)
{
    *status = (struct thread_status){0};
    char text[USUAL_STATUS_SIZE];
    int result = read_status(thread, text, sizeof(text), status);
    if (result != -EOVERFLOW)
        return result;
    AUTO_FREE char *long_text = malloc(LARGEST_STATUS_SIZE);
    return long_text ? read_status(thread, long_text, LARGEST_STATUS_SIZE, status) : -ENOMEM;
}

int process_identify(pid_t pid, struct process_id *id)
{
    char text[STAT_SIZE];
    int result = read_process_file(pid, "stat", text, sizeof(text));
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

int process_read_cgroup(pid_t pid, char *path, size_t size)
{
    char text[USUAL_STATUS_SIZE] = "\n";
    int result = read_process_file(pid, "cgroup", text + 1, sizeof(text) - 1);
    const char *line = result < 0 ? NULL : strstr(text, "\n0::");
    if (!line)
        return result < 0 ? result : -ENODATA;
    line += strlen("\n0::");
    (void)snprintf(path, size, "%.*s", (int)strcspn(line, "\n"), line);
    return 0;
}

int boot_id_read(char id[BOOT_ID_SIZE])
{
    int length = file_read("/proc/sys/kernel/random/boot_id", id, BOOT_ID_SIZE);
    if (length < 0)
        return length;
    return length == BOOT_ID_SIZE - 1 ? 0 : -EBADMSG;
}
