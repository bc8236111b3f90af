/* A process for each question, since a runtime reads its variables once, and may hang or crash.
 * It starts the program anew, so that it inherits nothing from the search for GPUs. It answers in
 * shared memory, where the library's name is also found after a crash. */
#include "verify.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

/* A driver that first has to wake its GPUs takes some seconds. */
enum { PATIENCE_SECONDS = 20, ANSWER_FD = 3, EXIT_ANSWERED = 86 };

void verify_child_main(const char *vendor)
{
    struct sighting *answer =
        mmap(NULL, sizeof(*answer), PROT_READ | PROT_WRITE, MAP_SHARED, ANSWER_FD, 0);
    for (enum vendor each = 0; answer != MAP_FAILED && each < VENDOR_COUNT; each++) {
        if (strcmp(vendor, vendor_name(each)) == 0) {
            runtime_list_devices(each, answer);
            _exit(EXIT_ANSWERED); /* not 0, with which a library may end the process too */
        }
    }
    _exit(EXIT_FAILURE);
}

_Noreturn static void become_child(enum vendor vendor, const char *env, int answer)
{
    for (char *rest = strdup(env), *value; (value = strsep(&rest, "\n")) && *value;) {
        const char *name = strsep(&value, "=");
        if (unsetenv(name) != 0 || setenv(name, value, 1) != 0)
            _exit(EXIT_FAILURE);
    }
    (void)prctl(PR_SET_PDEATHSIG, SIGKILL);
    (void)setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    /* What a runtime prints stays out of the table. */
    if (dup2(answer, ANSWER_FD) >= 0 && dup2(STDERR_FILENO, STDOUT_FILENO) >= 0)
        execl("/proc/self/exe", VERIFY_CHILD_NAME, vendor_name(vendor), NULL);
    _exit(EXIT_FAILURE);
}

/* Returns the wait status, -ETIMEDOUT or another negative errno. */
static int run_child(enum vendor vendor, const char *env, int answer)
{
    int64_t deadline = clock_microseconds(CLOCK_BOOTTIME) + PATIENCE_SECONDS * SECOND;
    (void)signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0)
        become_child(vendor, env, answer);
    int status = 0;
    pid_t ended = child < 0 ? -1 : 0;
    while (!ended && clock_microseconds(CLOCK_BOOTTIME) < deadline) {
        usleep(2 * MILLISECOND);
        ended = waitpid(child, &status, WNOHANG);
    }
    if (ended)
        return ended < 0 ? -errno : status;
    /* One that is stuck in a driver does not die, so it is not waited for. */
    kill(child, SIGKILL);
    return -ETIMEDOUT;
}

void child_list_devices(enum vendor vendor, const char *env, struct sighting *sighting)
{
    *sighting = (struct sighting){0};
    AUTO_CLOSE int answer = memfd_create("sighting", 0);
    int status = answer < 0 || ftruncate(answer, sizeof(*sighting)) != 0
                     ? -errno
                     : run_child(vendor, env, answer);
    bool is_read = pread(answer, sighting, sizeof(*sighting), 0) == sizeof(*sighting);
    if (is_read && status >= 0 && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_ANSWERED)
        return;
    sighting->kind = status == -ETIMEDOUT ? SIGHTING_HUNG : SIGHTING_BROKEN;
    char *text = sighting->trouble;
    size_t size = sizeof(sighting->trouble);
    if (status == -ETIMEDOUT)
        (void)snprintf(text, size, "no answer in %d seconds", PATIENCE_SECONDS);
    else if (status < 0)
        (void)snprintf(text, size, "cannot start a process: %s", strerror(-status));
    else if (WIFSIGNALED(status))
        (void)snprintf(text, size, "it crashed: %s", strsignal(WTERMSIG(status)));
    else
        (void)snprintf(text, size, "it exited with %d", WEXITSTATUS(status));
}
