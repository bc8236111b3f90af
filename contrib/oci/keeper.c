/* The process that holds a session between the grant and the container's start. */
#include "oci.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

enum { CHECKS_PER_SECOND = 4 };

/* Returns the pid, 0 for none, or a negative errno. */
static pid_t bound_process(const char *id)
{
    AUTO_FREE char *text = NULL;
    int error = client_read_session(id, "pid", &text);
    return error ? error : (pid_t)strtol(text, NULL, 10);
}

/* Returns false if the watched process or the keeper's parent exits first. */
static bool await_confirmation(int watched, int parent)
{
    char byte;
    struct pollfd events[] = {{.fd = watched, .events = POLLIN}, {.fd = parent, .events = POLLIN}};
    return TEMP_FAILURE_RETRY(poll(events, COUNT_OF(events), -1)) > 0 && !events[0].revents &&
           read(parent, &byte, 1) == 1;
}

bool keeper_keep(int watched, const char *id, unsigned limit_seconds)
{
    struct pollfd exit = {.fd = watched, .events = POLLIN};
    for (unsigned check = 0; check < limit_seconds * CHECKS_PER_SECOND; check++) {
        if (TEMP_FAILURE_RETRY(poll(&exit, 1, 1000 / CHECKS_PER_SECOND)) != 0)
            return false;
        pid_t bound = bound_process(id);
        if (bound != getpid() && bound != -ENOTCONN)
            return false;
    }
    return true;
}

int open_pidfd(pid_t pid)
{
    int fd = (int)syscall(SYS_pidfd_open, pid, 0);
    return fd < 0 ? -errno : fd;
}

int keeper_start(struct keeper *keeper, int watched, const char *id, unsigned limit_seconds)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_CLOSE int far_end = ends[1];
    keeper->socket = ends[0];
    keeper->pid = fork();
    if (keeper->pid != 0)
        return keeper->pid < 0 ? -errno : 0;

    /* The engine waits until every process has closed the output of the program that it ran. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        close(fd);
    close(keeper->socket);
    if (await_confirmation(watched, far_end))
        (void)keeper_keep(watched, id, limit_seconds);
    _exit(0);
}

int keeper_confirm(const struct keeper *keeper)
{
    return send(keeper->socket, "", 1, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

/* By path and not by inode, since an upgrade may replace the file while a container starts. */
static bool runs_this_program(pid_t pid)
{
    char link[32], theirs[PATH_MAX] = "", ours[PATH_MAX] = "";
    (void)snprintf(link, sizeof(link), "/proc/%d/exe", pid);
    if (readlink(link, theirs, sizeof(theirs) - 1) < 0 ||
        readlink("/proc/self/exe", ours, sizeof(ours) - 1) < 0)
        return false;
    size_t length = strlen(ours);
    return strncmp(theirs, ours, length) == 0 &&
           (!theirs[length] || strcmp(theirs + length, " (deleted)") == 0);
}

/* Anybody can run this program, and can make a session with a container's id. */
static bool is_own_session(const char *id)
{
    char path[CLIENT_PATH_SIZE];
    struct stat folder;
    return stat(client_path(path, "sessions/%s", id), &folder) == 0 && folder.st_uid == geteuid();
}

pid_t keeper_of_session(const char *id)
{
    pid_t pid = bound_process(id);
    return pid > 0 && is_own_session(id) && runs_this_program(pid) ? pid : 0;
}

int keeper_hand_over(const char *id, pid_t pid)
{
    char path[CLIENT_PATH_SIZE];
    AUTO_CLOSE int fd = client_open(client_path(path, "sessions/%s/pid", id), O_WRONLY);
    if (fd < 0)
        return fd;
    return dprintf(fd, "%d\n", pid) < 0 ? -errno : 0;
}
