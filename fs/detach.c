#include "detach.h"

#include "fs/util/log.h"

#include <errno.h>
#include <fcntl.h>

static int to_parent = -1;

void detach_begin(void)
{
    int ends[2];
    pid_t child = pipe2(ends, O_CLOEXEC) == 0 ? fork() : -1;
    if (child < 0) {
        log_line(LOG_ERR, "cannot detach: %s", strerror(errno));
        exit(EXIT_FAILURE);
    }
    if (child > 0) {
        char ready;
        close(ends[1]);
        _exit(read(ends[0], &ready, 1) == 1 ? EXIT_SUCCESS : EXIT_FAILURE);
    }
    close(ends[0]);
    to_parent = ends[1];
    setsid();
}

void detach_finish(void)
{
    if (to_parent < 0)
        return;
    log_to_syslog();
    AUTO_CLOSE int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    if (write(to_parent, "", 1) < 0)
        log_line(LOG_WARNING, "the process that started gpufs is gone");
    close(to_parent);
    to_parent = -1;
}
