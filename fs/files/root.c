/* The files at the top of the mount that tell of the whole host. */
#include "fs/reports/reports.h"
#include "handlers.h"

int show_readme(const struct view *view, FILE *out)
{
    (void)fputs("gpufs hands out this host's GPUs. Run these commands in this folder.\n"
                "\n"
                "  cat status                              who has what; week has who had what\n"
                "  gpufs-run gpus=2 -- python train.py     wait for 2 GPUs; freed when it exits\n"
                "\n"
                "  echo job1 > gpus/0/slots/0              take that slot as session job1\n"
                "  echo job1 gpus=2 lease=2h > allocate && or take the 2 best GPUs, and then\n"
                "  . sessions/job1/env.sh                  let this shell see only those\n"
                "  cat sessions/job1/nodes                 their device nodes\n"
                "  echo job1 > release                     give them back\n"
                "  echo 'job*' > cancel                    or stop their jobs first\n"
                "  cat errors                              why a write of yours was refused\n"
                "\n"
                "Words for allocate and gpufs-run:\n"
                "  gpus=N or gpus=0.25, or slots=N with policy=pack|spread|fill\n"
                "  memory=24G vendor=amd arch=gfx90a model=mi210 numa=0 on=1,3   which GPUs\n"
                "  lease=90m, pid=N or pid=self    released after that time, or at that exit\n"
                "  ancestor=N                      as pid=N, for a launcher of the writer\n"
                "  cgroup=self                     released when the writer's cgroup is empty\n"
                "  contain                         with pid=: that process can open no other GPU\n"
                "  command=python%20train.py       what runs, for history\n"
                "  wait or wait=10m                queue, then: cat sessions/ID/wait\n"
                "  start=09:00 with lease= or until=17:30     reserve; see calendar\n"
                "  in=ID                           take the GPUs out of a session of yours\n"
                "  priority=low                    filler: no quota, but stopped for others\n"
                "  new                             fail if the session exists\n"
                "  user=NAME                       for admins: on that user's behalf\n"
                "\n"
                "A release stops no job, and a share of a GPU caps no memory.\n"
                "Ctrl-C on cat sessions/ID/wait leaves the request in the queue: release it.\n",
                out);
    return 0;
}

/* Printing this many takes a millisecond or two. */
enum { SHORT_REPORT_SESSIONS = 1000 };

#define WAIT_FOR_NAMES (2 * SECOND)

static const struct report {
    enum snapshot_scope scope;
    int (*print)(struct snapshot *snapshot, FILE *out);
    int (*print_piece)(struct snapshot *snapshot, uint64_t *cursor, FILE *out);
} reports[] = {
    [REPORT_QUEUE] = {COPY_WAITERS, .print = report_queue},
    [REPORT_STATUS] = {COPY_ALL, .print = report_status},
    [REPORT_STATUS_JSON] = {COPY_ALL, .print = report_status_json},
    [REPORT_METRICS] = {COPY_ALL, .print = report_metrics},
    [REPORT_CALENDAR] = {COPY_CALENDAR, .print = report_calendar},
    [REPORT_WEEK] = {COPY_ALL, .print = report_week},
    [REPORT_USAGE] = {COPY_NOTHING, .print = report_usage},
    [REPORT_HISTORY] = {COPY_NOTHING, .print_piece = report_history},
};

struct report_draft {
    struct draft draft;
    const struct report *report;
    struct snapshot snapshot;
};

static int print_report(const struct report *report, struct snapshot *snapshot, uint64_t *cursor,
                        FILE *out)
{
    int error = report->scope == COPY_ALL ? snapshot_link(snapshot) : 0;
    if (!error)
        error = report->print ? report->print(snapshot, out)
                              : report->print_piece(snapshot, cursor, out);
    return error ? error : snapshot->names.error;
}

static int print_draft(struct draft *draft, uint64_t *cursor, FILE *out)
{
    struct report_draft *own = (struct report_draft *)draft;
    return print_report(own->report, &own->snapshot, cursor, out);
}

static void free_draft(struct draft *draft)
{
    snapshot_done(&((struct report_draft *)draft)->snapshot);
    free(draft);
}

int draft_report(const struct view *view, struct draft **draft)
{
    struct report_draft *own = malloc(sizeof(*own));
    if (!own)
        return -ENOMEM;
    own->draft = (struct draft){print_draft, free_draft};
    own->report = &reports[view->variant];
    int error = snapshot_take(&own->snapshot, files_of(view)->monitor, own->report->scope);
    own->snapshot.names.patience = WAIT_FOR_NAMES;
    if (error)
        free_draft(&own->draft);
    else
        *draft = &own->draft;
    return error;
}

int show_report(const struct view *view, FILE *out)
{
    const struct report *report = &reports[view->variant];
    const struct host *host = files_of(view)->host;
    size_t waiters = report->scope == COPY_CALENDAR ? 0 : host->waiter_count;
    size_t others = report->scope == COPY_WAITERS ? 0 : host->session_count - host->waiter_count;
    if (waiters + others > SHORT_REPORT_SESSIONS)
        return -EFBIG;
    struct snapshot snapshot;
    int error = snapshot_take(&snapshot, files_of(view)->monitor, report->scope);
    if (!error)
        error = print_report(report, &snapshot, &(uint64_t){0}, out);
    snapshot_done(&snapshot);
    return error;
}
