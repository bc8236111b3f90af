#include "surroundings.h"

#include "fs/session/device_program.h"

#include <fnmatch.h>

#define SLURM "Slurm"
#define ENGINE "a container engine"

/* Each cgroup above a process is asked for its device rules, and a user can make thousands. */
enum { DEPTH_MAX = 32 };

/* In any hierarchy, since Slurm and the engines may use only those of cgroup v1. */
static const char *manager_by_name(char *lines)
{
    static const struct {
        const char *pattern, *manager;
    } marks[] = {
        {"*/slurm/*", SLURM},          {"*/slurm_*/*", SLURM},  {"*/slurmd.service", SLURM},
        {"*slurmstepd.scope*", SLURM}, {"*/docker/*", ENGINE},  {"*/docker-*.scope*", ENGINE},
        {"*/libpod[-_]*", ENGINE},     {"*/kubepods*", ENGINE}, {"*/machine.slice/*", ENGINE},
        {"*/lxc[./]*", ENGINE},
    };
    for (const char *line; (line = strsep(&lines, "\n"));)
        for (size_t i = 0; i < COUNT_OF(marks); i++)
            if (fnmatch(marks[i].pattern, line, 0) == 0)
                return marks[i].manager;
    return NULL;
}

/* Returns 1, 0 or a negative errno. Those of user.slice hold for a job's scope too. */
static int has_device_rules(const struct cgroups *tree, const char *name)
{
    char at[PATH_MAX];
    SET_TEXT(at, name);
    int result = 0, depth = 0;
    for (bool goes_on = strcmp(at, "/") != 0; goes_on && !result; goes_on = cgroup_go_up(at)) {
        if (++depth > DEPTH_MAX)
            return -ENAMETOOLONG;
        AUTO_CLOSE int cgroup = cgroup_open(tree, at);
        if (strcmp(at, "/user.slice") != 0)
            result = cgroup < 0 ? cgroup : device_program_has_foreign(cgroup);
    }
    return result;
}

static bool read_v1_rules(const char *cgroup, char *rules, size_t size)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "/sys/fs/cgroup/devices%.*s/devices.list",
                   (int)strcspn(cgroup, "\n"), cgroup);
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    rules[file ? fread(rules, 1, size - 1, file) : 0] = '\0';
    return file;
}

/* Where cgroup v1 has the controller, systemd keeps a unit's device rules there. */
static bool has_v1_device_rules(const char *lines)
{
    char own[4096], everybodys[sizeof(own)];
    const char *line = strstr(lines, ":devices:");
    return line && read_v1_rules(line + strlen(":devices:"), own, sizeof(own)) &&
           read_v1_rules("", everybodys, sizeof(everybodys)) && strcmp(own, everybodys) != 0;
}

static bool is_older(struct process_id a, struct process_id b)
{
    return a.start_time != b.start_time ? a.start_time < b.start_time : a.pid < b.pid;
}

/* Whether `other` shows that the cgroup was not made for `process`. A service with KillMode=process
 * leaves its users' processes to its next start, so age alone does not tell. */
static bool is_neighbour(pid_t other, struct process_id process, uid_t uid)
{
    struct process_id id;
    struct thread_status status;
    int error = other > 0 ? process_identify(other, &id) : -EPERM;
    if (!error)
        error = thread_status_read(other, &status);
    if (error)
        return error != -ESRCH;
    return is_older(id, process) || (status.parent == 1 && status.real_uid != uid);
}

int process_is_first_in(const struct cgroups *tree, const char *name, struct process_id process)
{
    struct pid_list list = {0};
    struct thread_status status;
    int error = thread_status_read(process.pid, &status);
    if (!error)
        error = cgroup_list_few(tree, name, &list);
    bool is_first = !error;
    for (size_t i = 0; is_first && i < list.count; i++)
        is_first =
            list.pids[i] == process.pid || !is_neighbour(list.pids[i], process, status.real_uid);
    free(list.pids);
    /* A service's first process has hardly any company yet. */
    return error && error != -E2BIG ? error : is_first;
}

/* systemd makes each command the leader of a session. Its orphans are its children too. */
static bool is_started_by_systemd(pid_t pid, pid_t parent)
{
    char cgroup[PATH_MAX];
    return getsid(pid) == pid && process_read_cgroup(parent, cgroup, sizeof(cgroup)) == 0 &&
           strcmp(basename(cgroup), "init.scope") == 0;
}

/* Whether a service runs a command that is older than the process, which is then one of its
 * orphans, as `setsid` makes them. A job does not count: it may be what the service's last start
 * has left. */
static bool has_older_command(const struct cgroups *tree, const char *name,
                              struct process_id process)
{
    struct pid_list list = {0};
    bool has_found = false;
    (void)cgroup_list_few(tree, name, &list);
    for (size_t i = 0; !has_found && i < list.count; i++) {
        struct process_id id;
        struct thread_status status;
        uint64_t mark;
        has_found = list.pids[i] > 0 && process_identify(list.pids[i], &id) == 0 &&
                    is_older(id, process) && thread_status_read(id.pid, &status) == 0 &&
                    is_started_by_systemd(id.pid, status.parent) &&
                    process_read_mark(id.pid, &mark) == 0 && !mark;
    }
    free(list.pids);
    return has_found;
}

static int look_up(const struct cgroups *tree, struct process_id process, enum question question,
                   struct surroundings *found)
{
    char lines[CGROUP_FILE_SIZE];
    struct thread_status status;
    int result = process_read_cgroup(process.pid, found->cgroup, sizeof(found->cgroup));
    if (result < 0 || (result = process_read_cgroups(process.pid, lines)) < 0 ||
        (result = thread_status_read(process.pid, &status)) < 0)
        return result;
    if (cgroup_is_within(found->cgroup, "/.."))
        return -EXDEV;
    bool has_v1_rules = question != ASK_IF_FIRST && has_v1_device_rules(lines);
    found->manager = manager_by_name(lines);
    if (!found->manager && !status.in_our_pid_namespace)
        found->manager = ENGINE;

    bool is_service = fnmatch("*.service", found->cgroup, 0) == 0;
    bool is_scope = found->manager || fnmatch("*.scope", found->cgroup, 0) == 0;
    if (is_service ? question != ASK_IF_MANAGED : is_scope && question == ASK_IF_FIRST)
        result = process_is_first_in(tree, found->cgroup, process);
    found->is_first = result > 0;
    found->is_main = found->is_first && is_service;
    found->is_main_among_others = is_service && question == ASK_IF_MAIN && !found->is_first &&
                                  is_started_by_systemd(process.pid, status.parent) &&
                                  !has_older_command(tree, found->cgroup, process);
    if (result < 0 || question == ASK_IF_FIRST || found->manager || found->is_main)
        return MIN(result, 0);

    result = has_v1_rules ? 1 : has_device_rules(tree, found->cgroup);
    found->manager = result > 0 ? "the device rules of a sandbox" : NULL;
    return MIN(result, 0);
}

int surroundings_find(const struct cgroups *tree, struct process_id process, enum question question,
                      struct surroundings *found, struct refusal *why)
{
    int error = look_up(tree, process, question, found);
    if (error == -ESRCH)
        return REFUSE(why, ESRCH, "process %d has exited; name one that is running", process.pid);
    if (error == -EXDEV)
        return REFUSE(why, ENOTSUP, "the cgroup of process %d is outside those that gpufs sees",
                      process.pid);
    if (error)
        return REFUSE(why, error == -ENOMEM ? ENOMEM : ENOTSUP,
                      "cannot look at the cgroup of process %d: %s", process.pid, strerror(-error));
    return 0;
}
