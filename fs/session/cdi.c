#include "cdi.h"

#include "fs/loop/timer.h"
#include "fs/util/log.h"
#include "fs/util/paths.h"

#define LOOK_PAUSE (2 * SECOND)

enum { FILES_PER_PASS = 64 };

static void note_failure(struct cdi *cdi, const struct refusal *why)
{
    if (!cdi->sweep_has_failed && !cdi->last_sweep_failed)
        log_line(LOG_ERR, "%s; trying again every two seconds", why->sentence);
    cdi->sweep_has_failed = true;
    cdi->sweeps_due = MAX(cdi->sweeps_due, 1);
}

static void withdraw(struct cdi *cdi, const char *id)
{
    struct refusal why;
    if (cdi_file_withdraw(&cdi->files, id, &why) < 0) {
        cdi->may_have_leftovers = true;
        note_failure(cdi, &why);
    }
}

static int prepare(void *context, const struct session *before, struct session *after,
                   struct refusal *why)
{
    struct cdi *cdi = context;
    return changes_slots(before, after) ? cdi_file_publish(&cdi->files, after, why) : 0;
}

static void abandon(void *context, const struct session *before, const struct session *after)
{
    struct cdi *cdi = context;
    struct refusal why;
    if (!changes_slots(before, after))
        return;
    if (!before || before->claim_count == 0)
        withdraw(cdi, after->id);
    else if (cdi_file_mend(&cdi->files, before, &why) < 0)
        note_failure(cdi, &why);
}

static void follow(void *context, const struct session *before, const struct session *after,
                   enum change_kind kind)
{
    struct cdi *cdi = context;
    /* Its file, and those of the sessions inside it, may tell the end of its lease. */
    if (kind == CHANGE_TERMS && after->claim_count > 0)
        cdi->sweeps_due = MAX(cdi->sweeps_due, 1);
    if (kind == CHANGE_ENDED && after->claim_count > 0)
        withdraw(cdi, after->id);
}

struct effect cdi_effect(struct cdi *cdi)
{
    return *cdi->files.folder ? (struct effect){cdi, prepare, abandon, follow} : (struct effect){0};
}

/* Steps through the holders by key, since they may come and go between two steps. NULL after the
 * last. */
static const struct session *next_holder(const struct host *host, uint64_t *position)
{
    const struct session *next = NULL;
    FOR_EACH_HOLDER(holder, host)
        if (holder->key > *position && (!next || holder->key < next->key))
            next = holder;
    *position = next ? next->key : 0;
    return next;
}

/* Begins a sweep or goes on with it, for as long as one pass of the loop may take. */
static void sweep(struct cdi *cdi)
{
    struct refusal why;
    if (cdi->position == 0) {
        cdi->last_sweep_failed = cdi->sweep_has_failed;
        cdi->sweep_has_failed = false;
        if (cdi->may_have_leftovers && cdi_files_clear_leftovers(&cdi->files, &why) < 0)
            note_failure(cdi, &why);
        else
            cdi->may_have_leftovers = false;
    }
    const struct session *holder;
    for (int i = 0; i < FILES_PER_PASS && (holder = next_holder(cdi->files.host, &cdi->position));
         i++)
        if (cdi_file_mend(&cdi->files, holder, &why) < 0)
            note_failure(cdi, &why);
}

static void wake_next(const struct cdi *cdi)
{
    wake_after(cdi->timer, cdi->position > 0 ? 0 : LOOK_PAUSE);
}

/* Returns whether a sweep is due. A folder's times are coarse, so a change that comes just after
 * the one that was seen may not show, and each is followed by two sweeps. */
static bool look_at_folder(struct cdi *cdi)
{
    uint64_t stamp = path_stamp(cdi->files.folder);
    (void)toolkit_refresh(cdi->files.toolkit); /* the next look tries again */
    if (stamp != cdi->folder_stamp || stamp == 0 || cdi->files.toolkit->stamp != cdi->toolkit_stamp)
        cdi->sweeps_due = 2;
    cdi->may_have_leftovers |= stamp == 0; /* clearing them makes the folder */
    cdi->folder_stamp = stamp;
    cdi->toolkit_stamp = cdi->files.toolkit->stamp;
    if (cdi->sweeps_due == 0)
        return false;
    cdi->sweeps_due--;
    return true;
}

static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    struct cdi *cdi = context;
    if (cdi->position > 0 || look_at_folder(cdi))
        sweep(cdi);
    wake_next(cdi);
    return 0;
}

void cdi_refresh(struct cdi *cdi)
{
    if (!*cdi->files.folder)
        return;
    cdi->position = 0;
    cdi->may_have_leftovers = true;
    sweep(cdi);
    wake_next(cdi);
}

int cdi_start(struct cdi *cdi, sd_event *loop, struct refusal *why)
{
    if (!*cdi->files.folder)
        return 0;
    int error = cdi_files_init(&cdi->files);
    if (!error)
        error = timer_new(loop, &cdi->timer, 0, MILLISECOND, on_timer, cdi);
    if (error < 0)
        return REFUSE(why, -error, "cannot keep CDI files: %s", strerror(-error));
    error = cdi_files_clear_leftovers(&cdi->files, why);
    if (error)
        return error;
    do
        sweep(cdi);
    while (cdi->position > 0);
    wake_next(cdi);
    return 0;
}

void cdi_done(struct cdi *cdi)
{
    sd_event_source_unref(cdi->timer);
    cdi_files_done(&cdi->files);
}
