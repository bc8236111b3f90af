#include "caller.h"

#include "fs/util/text.h"
#include "process.h"

#include <errno.h>
#include <fcntl.h>

int caller_identify(const struct fuse_ctx *context, struct identity *who)
{
    struct thread_status status;
    struct group_list others = {0};
    int error = context->pid > 0 ? thread_groups_read(context->pid, &status, &others) : -ESRCH;
    if (error == -ENOMEM)
        return error;
    gid_t *groups = reallocarray(others.ids, others.count + 1, sizeof(gid_t));
    if (!groups) {
        free(others.ids);
        return -ENOMEM;
    }
    memmove(groups + 1, groups, others.count * sizeof(gid_t));
    groups[0] = context->gid;
    *who =
        (struct identity){.uid = context->uid, .group_count = others.count + 1, .groups = groups};
    return !error && status.filesystem_uid == context->uid;
}

bool caller_is_named(const struct fuse_ctx *context, const char *name)
{
    char path[32], found[32] = "";
    (void)snprintf(path, sizeof(path), "/proc/%d/comm", context->pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read(fd, found, sizeof(found) - 1) > 0 && strcmp(text_trim(found), name) == 0;
}
