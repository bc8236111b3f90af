/* Connects the table of files to the filesystem and to the allocator. */
#include "fs/users/names.h"
#include "handlers.h"

static int catch_up(void *files)
{
    return runner_catch_up(((struct files *)files)->runner);
}

static bool is_disk_slow(void *files)
{
    return alloc_disk_is_slow(((struct files *)files)->alloc, moment_now());
}

static bool heeds_groups(void *files)
{
    return rules_name_any_group(((struct files *)files)->host->config);
}

static void resume_at(void *files, int64_t time)
{
    runner_resume_at(((struct files *)files)->runner, time);
}

static int explain(void *files, enum misuse misuse, const struct node *node, const char *name,
                   struct refusal *why)
{
    switch (misuse) {
    case MISUSE_GONE:
        return REFUSE(why, ENODEV, "the session, GPU or slot of this open file is gone");
    case MISUSE_BLANK_WRITE:
        refusal_set(why, "the write is blank (is a variable unset?), and did nothing");
        if (node->family == &slot_family || file_table[node->row].write == write_release)
            add_release_hint(files, node, why);
        return -EINVAL;
    case MISUSE_READ_ONLY:
        return REFUSE(why, EACCES, "%s can only be read; see README", name);
    case MISUSE_REMOVE:
        refusal_set(why, "files here cannot be removed");
        add_release_hint(files, node, why);
        return -EPERM;
    case MISUSE_MKDIR:
        return REFUSE(why, EPERM,
                      "folders cannot be made here; to start a session: echo ID > allocate");
    default:
        if (!is_slots_folder(node))
            return REFUSE(why, EPERM, "there is no file '%.40s', and none can be made", name);
        return REFUSE(why, ENOENT, "GPU %u has no slot '%.40s'; its last slot is %u",
                      node_gpu(node)->number, name, node_gpu(node)->slot_count - 1);
    }
}

/* stat() cannot wait for a name, so the look-up begins before anybody asks. */
static void prepare_name(const struct session *session)
{
    (void)user_name(session->owner.uid);
}

int files_start(struct files *files, struct tree *tree)
{
    *tree = (struct tree){.files = file_table,
                          .count = file_table_size,
                          .context = files,
                          .loop = files->runner->loop,
                          .workers = files->runner->workers,
                          .receipt = alloc_receipt(files->alloc),
                          .owed = &alloc_host(files->alloc)->owed,
                          .synced = &alloc_host(files->alloc)->synced,
                          .is_disk_slow = is_disk_slow,
                          .heeds_groups = heeds_groups,
                          .catch_up = catch_up,
                          .resume_at = resume_at,
                          .explain = explain,
                          .refused = errors_add};
    files->host = alloc_host(files->alloc);
    /* On a busy host stat() can overtake a look-up, so wait now for the daemon's own user. */
    user_name_await(geteuid());
    FOR_EACH_SESSION(session, files->host)
        prepare_name(session);
    files->errors = errors_new();
    return files->errors ? events_start(files) : -ENOMEM;
}

void files_done(struct files *files)
{
    events_free(files->events);
    errors_free(files->errors);
}

static void follow(void *context, const struct session *before, const struct session *after,
                   enum change_kind kind)
{
    struct files *files = context;
    if (!before)
        prepare_name(after);
    events_add_session(files->events, after, kind);
    notices_add(files, before, after, kind);
    wake_awaiting(files, after, kind);
}

struct effect files_effect(struct files *files)
{
    return (struct effect){files, .follow = follow};
}
