#include "daemon.h"
#include "detach.h"
#include "fs/check/check.h"

#include <locale.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

/* Each bound session costs a descriptor. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        (void)setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(int argc, char **argv)
{
    static struct options options;
    (void)setlocale(LC_CTYPE, "C.UTF-8");
    options_parse(argc, argv, &options);
    if (options.check)
        return check_run(&options);
    (void)signal(SIGPIPE, SIG_IGN);
    (void)signal(SIGXFSZ, SIG_IGN);
    umask(022); /* rootless engines must be able to read the CDI folder */
    allow_many_descriptors();
    if (!options.foreground)
        detach_begin();
    return daemon_run(&options) < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
