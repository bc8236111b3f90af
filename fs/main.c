#include "daemon.h"
#include "fs/check/check.h"
#include "fs/util/log.h"
#include "fs/verify/verify.h"

#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

static int to_parent = -1;

/* Otherwise the daemon's own files would get those numbers, and be logged to or replaced. */
static void fill_standard_descriptors(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            (void)open("/dev/null", O_RDWR);
}

/* Returns in a child. The parent exits with 0 once the mount answers, or with 1 if the child ends.
 */
static void detach(void)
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

static void report_ready(void)
{
    sd_notify(0, "READY=1");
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

/* A bound process's exit is noticed at once only while there is a descriptor to spare for it. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* A worker may hang for good, with a lock that exit() would wait for: that of a stream which libdrm
 * is reading, as glibc flushes them all, or one that a driver library's destructor takes. */
__attribute__((noreturn)) static void exit_at_once(int status)
{
#ifdef __SANITIZE_ADDRESS__
    __lsan_do_leak_check();
#endif
    _exit(status);
}

int main(int argc, char **argv)
{
    static struct options options;
    if (argc == 2 && strcmp(argv[0], VERIFY_CHILD_NAME) == 0)
        verify_child_main(argv[1]);
    fill_standard_descriptors();
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    options_parse(argc, argv, &options);
    if (options.check)
        return check_run(&options);
    if (options.verify)
        exit_at_once(verify_run(&options));
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    umask(022); /* rootless engines must be able to read the CDI folder */
    if (options.write_config)
        return first_config_write(&options) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
    allow_many_descriptors();
    if (!options.foreground)
        detach();
    exit_at_once(daemon_run(&options, report_ready) < 0 ? EXIT_FAILURE : EXIT_SUCCESS);
}
