#include "caller.h"

#include "fs/util/text.h"
#include "process.h"

#include <errno.h>
#include <fcntl.h>

int caller_init(struct caller *caller, const struct fuse_ctx *context)
{
    struct thread_status status = {0};
    int error = context->pid > 0 ? thread_status_read(context->pid, &status) : -ESRCH;
    if (error == -ENOMEM)
        return error;
    if (error)
        status = (struct thread_status){0};
    gid_t *groups = reallocarray(status.groups, status.group_count + 1, sizeof(gid_t));
    if (!groups) {
        free(status.groups);
        return -ENOMEM;
    }
    memmove(groups + 1, groups, status.group_count * sizeof(gid_t));
    groups[0] = context->gid;
    *caller = (struct caller){
        .identity = {.uid = context->uid, .group_count = status.group_count + 1, .groups = groups},
        .pid = status.pid == context->pid ? status.pid : 0,
    };
    return 0;
}

void caller_done(struct caller *caller)
{
    free(caller->identity.groups);
}

bool caller_is_named(const struct fuse_ctx *context, const char *name)
{
    char path[32], found[32] = "";
    (void)snprintf(path, sizeof(path), "/proc/%d/comm", context->pid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return read(fd, found, sizeof(found) - 1) > 0 && strcmp(text_trim(found), name) == 0;
}
