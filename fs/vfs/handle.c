#include "handle.h"

#include "fs/util/text.h"

#include <search.h>

_Static_assert(offsetof(struct handle, number) == 0 && offsetof(struct user_costs, uid) == 0,
               "the trees compare first members");

static struct user_costs *costs_get(struct handles *handles, uid_t uid)
{
    struct user_costs **found = tfind(&uid, &handles->by_user, compare_leading_uid);
    if (found)
        return *found;
    struct user_costs *costs = calloc(1, sizeof(*costs));
    if (!costs)
        return NULL;
    costs->uid = uid;
    costs->of_all = &handles->of_all;
    if (tsearch(costs, &handles->by_user, compare_leading_uid))
        return costs;
    free(costs);
    return NULL;
}

static size_t bytes_of(const struct handle *handle)
{
    return handle->size + handle->other_bytes + handle->caller.group_count * sizeof(gid_t);
}

static void charge(struct user_costs *costs, ssize_t bytes)
{
    costs->bytes += (size_t)bytes;
    costs->of_all->bytes += (size_t)bytes;
}

/* Only what is already held counts, so that one file of any size can always be read. */
static int check_limits(const struct user_costs *costs, struct refusal *why)
{
    const struct user_costs *all = costs->of_all;
    if (costs->handles > HANDLES_PER_USER_MAX)
        return REFUSE(why, EMFILE, "a user can have at most %d files open here; close some",
                      HANDLES_PER_USER_MAX);
    if (costs->bytes > CONTENT_PER_USER_MAX)
        return REFUSE(why, EMFILE, "your open files here hold more than %d MiB; close some",
                      CONTENT_PER_USER_MAX >> 20);
    if (costs->uid != 0 && (all->handles > HANDLES_MAX || all->bytes > CONTENT_MAX))
        return REFUSE(why, EMFILE, "too many files are open here, by all users; tell an admin");
    return 0;
}

static int set_up(struct handles *handles, struct handle *handle, struct refusal *why)
{
    handle->costs = costs_get(handles, handle->caller.uid);
    if (!handle->costs)
        return REFUSE_NO_MEMORY(why);
    handle->costs->handles++;
    handles->of_all.handles++;
    int error = check_limits(handle->costs, why);
    if (error)
        return error;
    return tsearch(handle, &handles->by_number, compare_leading_u64) ? 0 : REFUSE_NO_MEMORY(why);
}

static int open_as(struct handles *handles, uint64_t number, uint64_t node,
                   const struct fuse_ctx *opener, struct handle **handle, struct refusal *why)
{
    struct handle *opened = calloc(1, sizeof(*opened));
    if (!opened)
        return REFUSE_NO_MEMORY(why);
    opened->number = number;
    opened->node = node;
    opened->caller.uid = opener->uid;
    opened->progress.gid = opener->gid;
    opened->opener = opener->pid;
    TAILQ_INIT(&opened->blocked_reads);
    int error = set_up(handles, opened, why);
    if (error)
        handle_close(handles, opened);
    else
        *handle = opened;
    return error;
}

int handle_open(struct handles *handles, uint64_t node, const struct fuse_ctx *opener,
                struct handle **handle, struct refusal *why)
{
    return open_as(handles, ++handles->last_number, node, opener, handle, why);
}

struct handle *handle_reopen(struct handles *handles, uint64_t number, uint64_t node, uid_t uid)
{
    struct handle *handle = NULL;
    struct refusal unused;
    (void)open_as(handles, number, node, &(struct fuse_ctx){.uid = uid}, &handle, &unused);
    return handle;
}

static uint64_t hash_groups(const struct identity *identity)
{
    return text_hash((const char *)identity->groups, identity->group_count * sizeof(gid_t));
}

static int identify(const struct handle *handle, pid_t thread, struct identity *found)
{
    struct fuse_ctx context = {
        .uid = handle->caller.uid, .gid = handle->progress.gid, .pid = thread};
    return caller_identify(&context, found);
}

static void keep_groups(struct handle *handle, struct identity found)
{
    handle->caller = found;
    handle->progress.groups_hash = hash_groups(&found);
    charge(handle->costs, (ssize_t)(found.group_count * sizeof(gid_t)));
}

int handle_take_groups(struct handle *handle, struct refusal *why)
{
    struct identity found;
    if (identify(handle, handle->opener, &found) < 0)
        return REFUSE_NO_MEMORY(why);
    keep_groups(handle, found);
    return 0;
}

static int seek_groups_in(struct handle *handle, pid_t thread, struct refusal *why)
{
    if (handle->caller.groups)
        return 0;
    uint64_t former_hash = handle->progress.groups_hash;
    int error = former_hash ? 0 : check_limits(handle->costs, why);
    if (error)
        return error;
    struct identity found;
    int is_same_user = identify(handle, thread, &found);
    if (is_same_user < 0)
        return REFUSE_NO_MEMORY(why);
    if (former_hash ? hash_groups(&found) == former_hash : is_same_user)
        keep_groups(handle, found);
    else
        free(found.groups);
    return 0;
}

int handle_seek_groups(struct handle *handle, pid_t writer, struct refusal *why)
{
    int error = seek_groups_in(handle, handle->opener, why);
    return error ? error : seek_groups_in(handle, writer, why);
}

void handle_close(struct handles *handles, struct handle *handle)
{
    struct user_costs *costs = handle->costs;
    listen_to(&handle->listener, NULL);
    if (handle->is_listed_report)
        LIST_REMOVE(handle, report_link);
    tdelete(handle, &handles->by_number, compare_leading_u64);
    if (costs) {
        charge(costs, -(ssize_t)bytes_of(handle));
        handles->of_all.handles--;
    }
    if (costs && --costs->handles == 0) {
        tdelete(costs, &handles->by_user, compare_leading_uid);
        free(costs);
    }
    free(handle->caller.groups);
    free(handle->lines.held);
    free(handle->content);
    free(handle);
}

struct handle *handle_find(const struct handles *handles, uint64_t number)
{
    struct handle **found = tfind(&number, &handles->by_number, compare_leading_u64);
    return found ? *found : NULL;
}

int handle_set_content(struct handle *handle, char *content, size_t size, struct refusal *why)
{
    charge(handle->costs, -(ssize_t)handle->size);
    free(handle->content);
    int error = content ? check_limits(handle->costs, why) : 0;
    if (error)
        free(content);
    handle->content = error ? NULL : content;
    handle->progress.size = handle->size = error ? 0 : size;
    handle->progress.hash = text_hash(handle->content, handle->size);
    charge(handle->costs, (ssize_t)handle->size);
    return error;
}

int handle_check_limits(const struct handle *handle, struct refusal *why)
{
    return check_limits(handle->costs, why);
}

void handle_charge(struct handle *handle, ssize_t bytes)
{
    handle->other_bytes += (size_t)bytes;
    charge(handle->costs, bytes);
}

void handle_list_report(struct handle *handle)
{
    LIST_INSERT_HEAD(&handle->costs->reports, handle, report_link);
    handle->is_listed_report = true;
}

const struct handle *handle_newest_report(const struct handles *handles,
                                          const struct fuse_ctx *reader, uint64_t node)
{
    struct user_costs **found = tfind(&reader->uid, &handles->by_user, compare_leading_uid);
    const struct handle *newest = NULL;
    for (const struct handle *handle = found ? LIST_FIRST(&(*found)->reports) : NULL; handle;
         handle = LIST_NEXT(handle, report_link)) {
        if (handle->node == node && handle->opener == reader->pid)
            return handle;
        if (handle->node == node && !newest)
            newest = handle;
    }
    return newest;
}
