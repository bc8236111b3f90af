/* How a process ended, for one who is not its parent. */
#include "proc.h"

#include <sys/ioctl.h>
#include <sys/wait.h>

/* The first version of struct pidfd_info in <linux/pidfd.h>, which older systems lack. */
struct pidfd_facts {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t exit_code;
};

#define PIDFD_GET_FACTS _IOWR(0xFF, 11, struct pidfd_facts)
enum { FACT_EXIT = 1 << 3 };

/* Works until the parent collects the process. The kernel shows 0 to a reader that may not trace
 * it, and refuses that reader ns/user too, which tells it from a true 0. */
static bool read_from_zombie(struct process_id id, int *status)
{
    char text[STAT_FILE_SIZE], target[64];
    uint64_t start_time;
    if (process_read_file(id.pid, "stat", text, sizeof(text)) < 0 ||
        process_start_time_parse(text, &start_time) < 0 || start_time != id.start_time ||
        *stat_field(text, STAT_STATE) != 'Z' || !stat_field(text, STAT_EXIT_CODE))
        return false;
    *status = (int)strtol(stat_field(text, STAT_EXIT_CODE), NULL, 10);
    return *status || readlink(PATH("/proc/%d/ns/user", id.pid), target, sizeof(target)) > 0;
}

/* Works after the parent has collected it, from Linux 6.15 on. */
static bool read_from_pidfd(int pidfd, int *status)
{
    struct pidfd_facts facts = {.mask = FACT_EXIT};
    if (pidfd < 0 || ioctl(pidfd, PIDFD_GET_FACTS, &facts) < 0 || !(facts.mask & FACT_EXIT))
        return false;
    *status = facts.exit_code;
    return true;
}

int process_exit_status(struct process_id id, int pidfd)
{
    int status;
    if (!read_from_zombie(id, &status) && !read_from_pidfd(pidfd, &status))
        return -1;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}
