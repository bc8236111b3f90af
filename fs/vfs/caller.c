#include "caller.h"

#include "fs/util/text.h"
#include "process.h"

#include <errno.h>
#include <fcntl.h>

int caller_init(struct caller *caller, const struct fuse_ctx *context)
{
    struct thread_status status = {0};
    struct group_list others = {0};
    int error = context->pid > 0 ? thread_groups_read(context->pid, &status, &others) : -ESRCH;
    if (error == -ENOMEM)
        return error;
    if (error)
        status = (struct thread_status){0};
    gid_t *groups = reallocarray(others.ids, others.count + 1, sizeof(gid_t));
    if (!groups) {
        free(others.ids);
        return -ENOMEM;
    }
    memmove(groups + 1, groups, others.count * sizeof(gid_t));
    groups[0] = context->gid;
    *caller = (struct caller){
        .identity = {.uid = context->uid, .group_count = others.count + 1, .groups = groups},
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
