/* The recent changes, for the readers of `events`. Nothing is kept while there are none. */
#include "fs/users/names.h"
#include "fs/util/text.h"
#include "handlers.h"

#include <inttypes.h>

enum { EVENT_BACKLOG = 4096, EVENTS_PER_READ = 64 };

/* In a cursor: the daemon has changed since the reader's last line. */
#define AFTER_RESTART (UINT64_C(1) << 63)

struct event {
    int64_t time;
    const char *what;
    const char *detail; /* a GPU's state, or why a session ended */
    struct gpu_set gpus;
    uid_t uid;
    char session[SESSION_ID_SIZE]; /* empty for a GPU's event */
    char outer[SESSION_ID_SIZE];
    enum priority priority;
    bool is_maintenance;
};

struct events {
    const struct host *host;
    sd_event_source *wake;
    struct listeners readers;
    struct listener for_name; /* that the next line of some reader needs */
    uint64_t count;           /* ever added; a reader's cursor is how many it has passed */
    const char *gpu_conditions[GPU_MAX];
    uint64_t gpu_id_hashes[GPU_MAX];
    struct event backlog[EVENT_BACKLOG];
};

/* Readers are served after the write that caused the change has its answer. */
static int on_wake(sd_event_source *source, void *context)
{
    listeners_wake(&((struct events *)context)->readers);
    return 0;
}

static void on_name(struct listener *listener, int error)
{
    struct events *events = OWNER_OF(listener, struct events, for_name);
    listeners_wake(&events->readers);
}

int events_start(struct files *files)
{
    struct events *events = files->events = calloc(1, sizeof(*events));
    if (!events)
        return -ENOMEM;
    events->host = files->host;
    events->for_name.wake = on_name;
    int error = sd_event_add_defer(files->runner->loop, &events->wake, on_wake, events);
    return MIN(error, 0);
}

void events_free(struct events *events)
{
    if (!events)
        return;
    listen_to(&events->for_name, NULL);
    sd_event_source_unref(events->wake);
    free(events);
}

static struct event *add(struct events *events, const char *what, const char *detail)
{
    struct event *event = &events->backlog[events->count++ % EVENT_BACKLOG];
    *event = (struct event){.time = moment_now().wall, .what = what, .detail = detail};
    sd_event_source_set_enabled(events->wake, SD_EVENT_ONESHOT);
    return event;
}

void events_add_session(struct events *events, const struct session *session, enum change_kind kind)
{
    static const char *const names[] = {
        [CHANGE_QUEUED] = "queued",     [CHANGE_GRANTED] = "granted",   [CHANGE_SLOTS] = "resized",
        [CHANGE_TERMS] = "updated",     [CHANGE_EXPIRED] = "expired",   [CHANGE_ENDED] = "ended",
        [CHANGE_STOPPING] = "stopping", [CHANGE_RESERVED] = "reserved",
    };
    if (LIST_EMPTY(&events->readers) || kind == CHANGE_NOTE)
        return;
    enum end_reason reason = kind == CHANGE_STOPPING ? session->stop_reason : END_NONE;
    reason = kind == CHANGE_ENDED ? session->end_reason : reason;
    struct event *event = add(events, names[kind], reason ? end_reason_name(reason) : NULL);
    event->gpus = kind == CHANGE_RESERVED ? session->period.gpus : session_gpus(session);
    event->uid = session->owner.uid;
    SET_TEXT(event->session, session->id);
    SET_TEXT(event->outer, session->outer ? session->outer->id : "");
    event->priority = session->priority;
    event->is_maintenance = session->period.is_maintenance;
}

/* A GPU's state apart from its slots, whose changes are the sessions' events. NULL if it is not
 * listed. */
static const char *condition_of(const struct host *host, struct gpu_set listed, unsigned number)
{
    if (!gpu_set_has(listed, number))
        return NULL;
    enum gpu_state state = host_gpu_state(host, host->gpus[number]);
    return gpu_state_name(state == GPU_PARTIAL || state == GPU_FULL ? GPU_FREE : state);
}

static void compare_gpus(struct events *events, bool report)
{
    const struct host *host = events->host;
    struct gpu_set listed = host_listed_gpus(host);
    for (unsigned number = 0; number < GPU_MAX; number++) {
        const char *condition = condition_of(host, listed, number);
        const char *id = condition ? host->gpus[number]->device.id : "";
        uint64_t id_hash = text_hash(id, strlen(id));
        if (report && (condition != events->gpu_conditions[number] ||
                       id_hash != events->gpu_id_hashes[number])) {
            const char *state =
                condition ? gpu_state_name(host_gpu_state(host, host->gpus[number])) : "gone";
            gpu_set_add(&add(events, "gpu", state)->gpus, number);
        }
        events->gpu_conditions[number] = condition;
        events->gpu_id_hashes[number] = id_hash;
    }
}

void files_note_gpus(void *files)
{
    struct events *events = ((struct files *)files)->events;
    if (!LIST_EMPTY(&events->readers))
        compare_gpus(events, true);
}

void open_events(void *files, struct handle *handle, const struct node *node)
{
    struct events *events = ((struct files *)files)->events;
    compare_gpus(events, !LIST_EMPTY(&events->readers));
    handle->progress.cursor = events->count;
    listen_to(&handle->listener, &events->readers);
}

/* Events do not outlive the daemon, so the reader is told of a gap and goes on from where it is. */
void resume_events(void *files, struct handle *handle)
{
    open_events(files, handle, NULL);
    handle->progress.cursor |= AFTER_RESTART;
    handle->progress.start = -1;
}

static void print_event(const struct event *event, FILE *out)
{
    char time[TIME_TEXT_SIZE], gpus[GPU_LIST_SIZE];
    gpu_set_format(event->gpus, ',', gpus);
    (void)fprintf(out, "%s %s ", format_time(event->time, time), event->what);
    if (!*event->session) {
        (void)fprintf(out, "%s state=%s\n", gpus, event->detail);
        return;
    }
    (void)fprintf(out, "%s user=%s gpus=%s", event->session,
                  name_as_word(user_name(event->uid)).text, *gpus ? gpus : "none");
    if (event->detail)
        (void)fprintf(out, " reason=%s", event->detail);
    if (event->priority != PRIORITY_NORMAL)
        (void)fprintf(out, " priority=%s", priority_name(event->priority));
    if (*event->outer)
        (void)fprintf(out, " in=%s", event->outer);
    (void)fputs(event->is_maintenance ? " maintenance=yes\n" : "\n", out);
}

int show_events(const struct view *view, FILE *out)
{
    struct events *events = files_of(view)->events;
    uint64_t *cursor = view->cursor, first = *cursor;
    uint64_t oldest = events->count - MIN(events->count, EVENT_BACKLOG);
    char time[TIME_TEXT_SIZE];
    if (*cursor & AFTER_RESTART) {
        (void)fprintf(out, "%s lost unknown\n", format_time(moment_now().wall, time));
        *cursor &= ~AFTER_RESTART;
        return 0;
    }
    if (*cursor == events->count)
        return -EAGAIN;
    if (*cursor < oldest) {
        (void)fprintf(out, "%s lost %" PRIu64 "\n", format_time(moment_now().wall, time),
                      oldest - *cursor);
        *cursor = oldest;
    }
    for (int printed = 0; printed < EVENTS_PER_READ && *cursor < events->count; printed++) {
        const struct event *event = &events->backlog[*cursor % EVENT_BACKLOG];
        if (*event->session && !user_name_is_ready(event->uid, &events->for_name))
            break;
        print_event(event, out);
        ++*cursor;
    }
    return *cursor == first ? -EINPROGRESS : 0;
}
