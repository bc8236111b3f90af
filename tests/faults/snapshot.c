#include "snapshot.h"

#include <inttypes.h>

/* Live sessions add nothing to the usage of a moment before their start. */
static const struct moment LONG_AGO = {0};

#define APPEND(text, ...) append(text, sizeof(text), __VA_ARGS__)

PRINTF_LIKE(3, 4) static void append(char *text, size_t size, const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    used += (size_t)vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
    assert_true(used < size);
}

static void add_gpu(struct snapshot *snapshot, const struct gpu *gpu)
{
    APPEND(snapshot->outline, "gpu %u %s drained=%d '%s' used=%u", gpu->number, gpu->device.id,
           gpu->drained, gpu->drain_reason, gpu->used);
    for (unsigned slot = 0; slot < gpu->slot_count; slot++)
        if (gpu->holders[slot])
            APPEND(snapshot->outline, " %u:%s", slot, gpu->holders[slot]->id);
    APPEND(snapshot->outline, "\n");
}

static void add_session(struct snapshot *snapshot, const struct session *session)
{
    const struct account *account = session->account;
    /* A reservation that begins later, on a second try, has less of its time left. */
    int64_t lease = session->period.start ? 0 : session->terms.lease;
    APPEND(snapshot->outline, "%s %s uid=%u '%s' lease=%" PRId64 " pid=%d account=%zu/%zu/%" PRIu64,
           session->id, session_state_name(session->state), session->owner.uid,
           session->request ? session->request : "", lease, session->terms.process.pid,
           account->sessions, account->waiters, account->used);
    if (session->priority != PRIORITY_NORMAL)
        APPEND(snapshot->outline, " priority=%d", session->priority);
    if (session->outer)
        APPEND(snapshot->outline, " in=%s", session->outer->id);
    if (session->period.start)
        APPEND(snapshot->exact,
               "reserved from %" PRId64 " to %" PRId64 " on %d GPUs: ", session->period.start,
               session->period.until, (int)gpu_set_count(session->period.gpus));
    if (session->stop_reason)
        APPEND(snapshot->outline, " %s%s", end_reason_name(session->stop_reason),
               session->has_had_sigterm ? " signalled" : "");
    APPEND(snapshot->outline, "\n");
    APPEND(snapshot->exact, "%s key=%" PRIu64 " %" PRId64 " %" PRId64 " until %" PRId64 " used %g",
           session->id, session->key, session->created, session->granted,
           MIN(session->wait_until, session->terms.lease_until), session->gpu_seconds);
    for (size_t i = 0; i < session->claim_count; i++)
        APPEND(snapshot->exact, " %u/%u since %" PRId64, session->claims[i].gpu,
               session->claims[i].slot, session->claims[i].since);
    APPEND(snapshot->exact, "\n");
}

static int add_past(void *context, void *row)
{
    const struct past_session *session = row;
    struct snapshot *snapshot = context;
    APPEND(snapshot->outline, "past %s '%s' %s\n", session->id, session->gpus, session->reason);
    APPEND(snapshot->exact, "past %" PRId64 " used %g\n", session->ended, session->gpu_seconds);
    return 0;
}

struct snapshot snapshot_of_memory(struct alloc *alloc)
{
    struct snapshot snapshot = {.outline = "\n"};
    FOR_EACH_GPU(number, alloc_host(alloc)->known)
        add_gpu(&snapshot, alloc_host(alloc)->gpus[number]);
    FOR_EACH_SESSION(session, alloc_host(alloc))
        add_session(&snapshot, session);
    assert_ok(alloc_history(alloc_state_path(alloc), 0, 100, add_past, &snapshot));
    AUTO_FREE struct monthly_use *rows = NULL;
    size_t count;
    assert_ok(alloc_usage(alloc_state_path(alloc), LONG_AGO, &rows, &count));
    for (size_t i = 0; i < count; i++)
        APPEND(snapshot.exact, "usage %d %u %g\n", rows[i].month, rows[i].uid, rows[i].gpu_seconds);
    return snapshot;
}

struct snapshot snapshot_of_image(const struct fixture *fixture, const struct image *image)
{
    /* Most failures leave the files as the one before did, and a start is slow. */
    static struct image last_image;
    static struct snapshot last;
    static unsigned last_boots;
    if (*last.outline && last_boots == fixture->boots && image_equal(image, &last_image))
        return last;

    struct fixture witness = {.now = fixture->now, .boots = fixture->boots};
    (void)snprintf(witness.state_path, sizeof(witness.state_path), "%s/witness", fixture->folder);
    image_write(image, witness.state_path);
    if (fixture_open(&witness) < 0)
        fail_msg("what is left of the state file %s", witness.why.sentence);
    last = snapshot_of_memory(witness.alloc);
    fixture_stop(&witness);
    image_copy(&last_image, image);
    last_boots = fixture->boots;
    return last;
}
