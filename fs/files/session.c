/* The state of one session. */
#include "fs/util/users.h"
#include "show.h"

#include <inttypes.h>

int show_session_state(const struct view *view, FILE *out)
{
    (void)fprintf(out, "%s\n", session_state_name(view->node.session->state));
    return 0;
}

int show_session_owner(const struct view *view, FILE *out)
{
    (void)fprintf(out, "%s\n", user_name(view->node.session->owner.uid));
    return 0;
}

int show_session_gpus(const struct view *view, FILE *out)
{
    struct gpu_set gpus = session_gpus(view->node.session);
    FOR_EACH_GPU(number, gpus)
        (void)fprintf(out, "%u\n", number);
    return 0;
}

int show_session_slots(const struct view *view, FILE *out)
{
    const struct session *session = view->node.session;
    for (size_t i = 0; i < session->claim_count; i++)
        (void)fprintf(out, "%u/%u\n", session->claims[i].gpu, session->claims[i].slot);
    return 0;
}

int show_session_wait(const struct view *view, FILE *out)
{
    if (view->node.session->state == SESSION_QUEUED)
        return -EAGAIN;
    (void)fputs("active\n", out);
    return 0;
}

int show_session_lease(const struct view *view, FILE *out)
{
    int64_t left = session_lease_left(view->node.session, moment_now());
    if (left == NEVER)
        (void)fputs("none\n", out);
    else
        (void)fprintf(out, "%" PRId64 "\n", howmany(left, SECOND));
    return 0;
}

int show_session_pid(const struct view *view, FILE *out)
{
    pid_t pid = view->node.session->terms.process.pid;
    if (pid)
        (void)fprintf(out, "%d\n", pid);
    else
        (void)fputs("none\n", out);
    return 0;
}
