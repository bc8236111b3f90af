/* gpufs --write-config: what the first install on a host runs. The built-in defaults never change,
 * so this file is how a new host gets what is best for a shared one. */
#include "daemon.h"
#include "fs/util/log.h"

#include <fcntl.h>

/* The Debian package knows the file by its first line, to delete it at a purge. */
#define CONTENT                                                                                    \
    "# Written by the first install of gpufs, for a shared host. See gpufs.conf(5).\n"             \
    "# After a change: systemctl reload gpufs\n"                                                   \
    "\n"                                                                                           \
    "[gpufs]\n"                                                                                    \
    "# A job of gpufs-run can open no GPU but its own. It leaves its login session, so set\n"      \
    "# RemoveIPC=no in logind.conf, or a logout deletes the shared memory of a job under nohup.\n" \
    "%s"                                                                                           \
    "contain = %s\n"                                                                               \
    "\n"                                                                                           \
    "# Indices in CUDA_VISIBLE_DEVICES, for programs that cannot read UUIDs there.\n"              \
    "nvidia_indices = true\n"

static int write_content(int fd)
{
    struct refusal why;
    char remark[sizeof(why.sentence) + 32] = "";
    bool can_contain = containment_check(&why) == 0;
    if (!can_contain)
        (void)snprintf(remark, sizeof(remark), "# At the install, gpufs said: %s\n", why.sentence);
    return dprintf(fd, CONTENT, remark, can_contain ? "true" : "false") < 0 || fsync(fd) < 0
               ? -errno
               : 0;
}

int first_config_write(const struct options *options)
{
    const char *path = options->config_path;
    if (access(options->state_path, F_OK) == 0 || errno != ENOENT)
        return 0;
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    int error = fd < 0 ? -errno : write_content(fd);
    if (error == -EEXIST)
        return 0;
    if (error && fd >= 0)
        (void)unlink(path);
    if (error)
        log_line(LOG_ERR, "cannot write %s: %s", path, strerror(-error));
    else
        log_line(LOG_INFO, "wrote %s, for a shared host", path);
    return error;
}
