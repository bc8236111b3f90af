/* The files at the top of the mount that tell of the whole host. */
#include "fs/reports/reports.h"
#include "fs/util/users.h"
#include "handlers.h"

int show_readme(const struct view *view, FILE *out)
{
    (void)fputs("gpufs hands out this host's GPUs. Run these commands in this folder.\n"
                "\n"
                "  cat status                              who has what\n"
                "  gpufs-run gpus=2 -- python train.py     wait for 2 GPUs; freed when it exits\n"
                "\n"
                "  echo job1 > gpus/0/slots/0              take that slot as session job1\n"
                "  echo job1 gpus=2 lease=2h > allocate    or take the 2 best GPUs, or none\n"
                "  . sessions/job1/env.sh                  let this shell see only those\n"
                "  cat sessions/job1/nodes                 their device nodes\n"
                "  echo job1 > release                     give them back\n"
                "  cat errors                              why a write of yours was refused\n"
                "\n"
                "Words for allocate and gpufs-run:\n"
                "  gpus=N or gpus=0.25, or slots=N with policy=pack|spread|fill\n"
                "  memory=24G vendor=amd arch=gfx90a model=mi210 numa=0 on=1,3   which GPUs\n"
                "  lease=90m, pid=N or pid=self    released after that time, or at that exit\n"
                "  ancestor=N                      as pid=N, for a launcher of the writer\n"
                "  wait or wait=10m                queue, then: cat sessions/ID/wait\n"
                "  new                             fail if the session exists\n"
                "  user=NAME                       for admins: on that user's behalf\n"
                "\n"
                "gpufs kills nothing, and a share of a GPU caps no memory.\n",
                out);
    return 0;
}

int show_queue(const struct view *view, FILE *out)
{
    size_t position = 0;
    FOR_EACH_WAITER(waiter, files_of(view)->host) {
        const struct session *session = waiter->session;
        (void)fprintf(out, "%zu %s %s %s : waits for %s\n", ++position, session->id,
                      user_word(session->owner.uid), session->request, waiter_waits_for(waiter));
    }
    return 0;
}

int show_status(const struct view *view, FILE *out)
{
    return report_status(files_of(view)->monitor, out);
}

int show_status_json(const struct view *view, FILE *out)
{
    return report_status_json(files_of(view)->monitor, out);
}

int show_metrics(const struct view *view, FILE *out)
{
    int error = report_metrics(files_of(view)->alloc, files_of(view)->monitor, out);
    return error ? REFUSE(view->why, -error, "the record of use cannot be read") : 0;
}

int show_usage(const struct view *view, FILE *out)
{
    int error = report_usage(files_of(view)->alloc, out);
    return error ? REFUSE(view->why, -error, "the record of use cannot be read") : 0;
}

int show_history(const struct view *view, FILE *out)
{
    int error = report_history(files_of(view)->alloc, view->cursor, out);
    return error ? REFUSE(view->why, -error, "the history cannot be read") : 0;
}
