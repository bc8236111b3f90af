/* The state and the terms of one session. */
#include "fs/reports/reports.h"
#include "fs/util/text.h"
#include "handlers.h"

#include <inttypes.h>

int show_session_state(const struct view *view, FILE *out)
{
    (void)fprintf(out, "%s\n", session_state_name(node_session(&view->node)->state));
    return 0;
}

bool has_owner_name(const struct view *view)
{
    return user_name_is_ready(node_session(&view->node)->owner.uid, &view->handle->listener);
}

int show_session_owner(const struct view *view, FILE *out)
{
    (void)fprintf(out, "%s\n", user_name(node_session(&view->node)->owner.uid));
    return 0;
}

int show_session_queue(const struct view *view, FILE *out)
{
    const struct files *files = files_of(view);
    const struct session *session = node_session(&view->node);
    struct moment now = moment_now();
    char cause[WAITS_FOR_SIZE];
    if (!session->waiter)
        return 0;
    const struct forecast *forecast = alloc_forecast(files->alloc, now);
    struct session_copy copy = session_copy_of(files->host, forecast, session, now, cause);
    if (session->state == SESSION_QUEUED)
        copy.position = (unsigned)forecast_position(files->host, forecast, session->waiter);
    report_waiter(&copy, user_name(copy.uid), now, out);
    return 0;
}

int show_session_start(const struct view *view, FILE *out)
{
    char time[TIME_TEXT_SIZE];
    int64_t start = forecast_start(alloc_forecast(files_of(view)->alloc, moment_now()),
                                   node_session(&view->node));
    (void)fprintf(out, "%s\n", start ? format_time(start, time) : "unknown");
    return 0;
}

int show_session_priority(const struct view *view, FILE *out)
{
    (void)fprintf(out, "%s\n", priority_name(node_session(&view->node)->priority));
    return 0;
}

int write_priority(struct command *command, char *line, struct refusal *why)
{
    const struct files *files = command->context;
    struct asker asker = asker_of(command);
    enum priority priority;
    int error = parse_priority(line, &priority, why);
    return error ? error
                 : alloc_set_priority(files->alloc, &asker, command->node.subject, priority, why);
}

int show_session_gpus(const struct view *view, FILE *out)
{
    struct gpu_set gpus = session_gpus(node_session(&view->node));
    FOR_EACH_GPU(number, gpus)
        (void)fprintf(out, "%u\n", number);
    return 0;
}

int show_session_slots(const struct view *view, FILE *out)
{
    const struct session *session = node_session(&view->node);
    for (size_t i = 0; i < session->claim_count; i++)
        (void)fprintf(out, "%u/%u\n", session->claims[i].gpu, session->claims[i].slot);
    return 0;
}

int show_session_command(const struct view *view, FILE *out)
{
    const char *command = node_session(&view->node)->job.command;
    char safe[4 * COMMAND_SIZE];
    (void)fprintf(out, "%s\n", *command ? ESCAPED(command, safe) : "unknown");
    return 0;
}

int show_session_lease(const struct view *view, FILE *out)
{
    int64_t left = session_lease_left(node_session(&view->node), moment_now());
    if (left == NEVER)
        (void)fputs("none\n", out);
    else
        (void)fprintf(out, "%" PRId64 "\n", howmany(left, SECOND));
    return 0;
}

int write_lease(struct command *command, char *line, struct refusal *why)
{
    const struct files *files = command->context;
    bool is_none = strcasecmp(line, "none") == 0;
    /* The file reads as seconds, so here a bare number has a unit. */
    char time[LINE_SIZE_LIMIT + 1];
    (void)snprintf(time, sizeof(time), "%s%s", line, line[strspn(line, DIGITS)] ? "" : "s");
    int64_t lease = 0;
    int error = is_none ? 0 : parse_duration("lease", time, &lease, why);
    if (error)
        return error;
    if (!is_none && lease == 0)
        return REFUSE(why, EINVAL, "a lease must be longer than 0; write none to remove it");
    struct asker asker = asker_of(command);
    struct outcome outcome;
    error = alloc_renew(files->alloc, &asker, command->node.subject, lease, &outcome, why);
    return keep_outcome(command, error, &outcome);
}

int show_session_pid(const struct view *view, FILE *out)
{
    pid_t pid = node_session(&view->node)->terms.process.pid;
    if (pid)
        (void)fprintf(out, "%d\n", pid);
    else
        (void)fputs("none\n", out);
    return 0;
}

int write_pid(struct command *command, char *line, struct refusal *why)
{
    const struct files *files = command->context;
    struct asker asker = asker_of(command);
    struct outcome outcome;
    pid_t pid = 0;
    int error = strcasecmp(line, "none") == 0 ? 0 : parse_pid(line, &pid, why);
    if (!error && pid)
        error = asker_bind(&asker, command, pid, false, why);
    if (!error)
        error = enclosure_allows_rebinding(files->enclosures, node_session(&command->node),
                                           asker.process, why);
    if (!error)
        error = alloc_rebind(files->alloc, &asker, command->node.subject, &outcome, why);
    return keep_outcome(command, error, &outcome);
}
