#include "commands.h"

#include "fs/util/log.h"
#include "fs/util/users.h"
#include "fs/vfs/handle.h"
#include "fs/vfs/node.h"

void add_release_hint(const struct daemon *daemon, const struct node *node, struct refusal *why)
{
    const struct session *session =
        node->kind == KIND_SLOT ? node->gpu->holders[node->slot] : node->session;
    size_t used = strlen(why->sentence);
    (void)snprintf(why->sentence + used, sizeof(why->sentence) - used,
                   "; to release a session: echo %s > %s/release", session ? session->id : "ID",
                   daemon->options->mount_point);
}

static int find_process(struct command *command, pid_t pid, bool is_ancestor, struct refusal *why)
{
    int error =
        caller_find_process(&command->handle->caller, command->asker.who.admin || is_ancestor,
                            command->writer, pid, &command->asker.process, why);
    return error || !is_ancestor ? error : writer_check_ancestor(command->writer, pid, why);
}

static int submit(struct command *command, const struct request *request, struct refusal *why)
{
    struct asker *asker = &command->asker;
    struct identity other = {0};
    if (*request->user && !asker->who.admin)
        return REFUSE(why, EPERM, "only an admin may use user=; leave the word out");
    int error =
        request->pid ? find_process(command, request->pid, request->pid_is_ancestor, why) : 0;
    if (!error && *request->user) {
        error = identity_find(request->user, &other, why);
        asker->who = other;
        asker->who.admin = true;
    }
    if (error)
        return error;

    struct alloc *alloc = command->daemon->alloc;
    struct undo *undo = &command->handle->progress.undo;
    const struct node *node = &command->node;
    error = node->kind == KIND_SLOT ? alloc_claim_slot(alloc, asker, request, node->gpu->number,
                                                       node->slot, &undo->outcome, why)
                                    : alloc_request(alloc, asker, request, &undo->outcome, why);
    undo->kind = UNDO_OUTCOME;
    free(other.groups);
    return error;
}

int write_allocate(struct command *command, char *line, struct refusal *why)
{
    struct request request;
    int error = request_parse(line, &request, why);
    SET_TEXT(command->id, request.id);
    return error ? error : submit(command, &request, why);
}

int write_slot(struct command *command, char *line, struct refusal *why)
{
    const struct node *node = &command->node;
    struct request request;
    int error = request_parse_slot(line, &request, why);
    SET_TEXT(command->id, request.id);
    if (error && !*request.id)
        add_release_hint(command->daemon, node, why);
    if (error)
        return error;
    if (!request.release)
        return submit(command, &request, why);
    return alloc_release_slot(command->daemon->alloc, &command->asker, request.id,
                              node->gpu->number, node->slot, why);
}

int write_release(struct command *command, char *line, struct refusal *why)
{
    if (strpbrk(line, " \t"))
        return REFUSE(why, EINVAL, "release takes one session id on each line, and no other word");
    int error = session_id_check(line, why);
    if (error)
        return error;
    SET_TEXT(command->id, line);
    return alloc_release(command->daemon->alloc, &command->asker, line, why);
}

int write_ctl(struct command *command, char *line, struct refusal *why)
{
    struct alloc *alloc = command->daemon->alloc;
    struct moment now = command->asker.now;
    unsigned number = command->node.gpu->number;
    if (!command->asker.who.admin)
        return REFUSE(why, EPERM, "only an admin may write to ctl");
    const char *verb = strsep(&line, " \t");
    const char *reason = line ? text_trim(line) : "";
    int error;
    if (strcasecmp(verb, "drain") == 0) {
        command->handle->progress.undo.kind =
            command->node.gpu->drained ? UNDO_IMPOSSIBLE : UNDO_DRAIN;
        error = alloc_drain(alloc, number, reason, now, why);
    } else if (strcasecmp(verb, "resume") == 0 && !line) {
        error = alloc_drain(alloc, number, NULL, now, why);
    } else if (strcasecmp(verb, "forget") == 0 && !line) {
        error = alloc_forget(alloc, number, now, why);
    } else {
        return REFUSE(why, EINVAL, "ctl takes 'drain [REASON]', 'resume' or 'forget'");
    }
    if (!error)
        log_line(LOG_NOTICE, "GPU %u: uid %u wrote: %s %s", number, command->asker.who.uid, verb,
                 reason);
    return error;
}

int write_lease(struct command *command, char *line, struct refusal *why)
{
    struct undo *undo = &command->handle->progress.undo;
    bool is_none = strcasecmp(line, "none") == 0;
    /* The file reads as seconds, so here a bare number has a unit. */
    char time[WRITE_SIZE_LIMIT + 1];
    (void)snprintf(time, sizeof(time), "%s%s", line, line[strspn(line, "0123456789")] ? "" : "s");
    int64_t lease = 0;
    int error = is_none ? 0 : parse_duration("lease", time, &lease, why);
    if (error)
        return error;
    if (!is_none && lease == 0)
        return REFUSE(why, EINVAL, "a lease must be longer than 0; write none to remove it");
    undo->kind = UNDO_OUTCOME;
    return alloc_renew(command->daemon->alloc, &command->asker, command->node.session->key, lease,
                       &undo->outcome, why);
}

int write_pid(struct command *command, char *line, struct refusal *why)
{
    struct undo *undo = &command->handle->progress.undo;
    pid_t pid = 0;
    int error = strcasecmp(line, "none") == 0 ? 0 : parse_pid(line, &pid, why);
    if (!error && pid)
        error = find_process(command, pid, false, why);
    if (error)
        return error;
    undo->kind = UNDO_OUTCOME;
    return alloc_rebind(command->daemon->alloc, &command->asker, command->node.session->key,
                        &undo->outcome, why);
}

/* Each line starts afresh, since the one before it may have changed anything. */
static int begin_line(struct command *command, struct refusal *why)
{
    struct daemon *daemon = command->daemon;
    daemon_catch_up(daemon);
    command->asker = (struct asker){
        .who = caller_identity(&command->handle->caller, daemon->config), .now = moment_now()};
    if (!node_find(daemon->alloc, command->handle->node, &command->node))
        return REFUSE(why, ENODEV, "the session, GPU or slot of this open file is gone");
    SET_TEXT(command->id, command->node.session ? command->node.session->id : "");
    return 0;
}

/* Names one line of one write: the handle tells mounts apart, and a write has few lines. */
static uint64_t receipt_of(const struct command *command)
{
    const uint64_t write[] = {command->handle->number, command->daemon->request.unique};
    return text_hash((const char *)write, sizeof(write)) / WRITE_SIZE_LIMIT * WRITE_SIZE_LIMIT +
           command->lines_taken;
}

/* The last daemon may have died between a commit and its answer. */
static bool was_carried_out(const struct command *command)
{
    uint64_t stored = alloc_receipt(command->daemon->alloc), own = receipt_of(command);
    return command->daemon->request.is_resent &&
           stored / WRITE_SIZE_LIMIT == own / WRITE_SIZE_LIMIT && stored >= own;
}

static void recall_outcome(struct command *command, char *line)
{
    const struct session *session =
        alloc_session_named(command->daemon->alloc, strsep(&line, " \t"));
    command->handle->progress.undo.outcome.session = session ? session->key : 0;
}

static int carry_out(struct command *command, char *line, struct refusal *why)
{
    struct alloc *alloc = command->daemon->alloc;
    int error = begin_line(command, why);
    if (error)
        return error;
    if (!*line) {
        error = REFUSE(why, EINVAL, "the write is blank (is a variable unset?), and did nothing");
        if (command->node.kind == KIND_SLOT || command->node.kind == KIND_RELEASE)
            add_release_hint(command->daemon, &command->node, why);
        return error;
    }
    uint64_t former_receipt = alloc_receipt(alloc);
    alloc_set_receipt(alloc, receipt_of(command));
    error = files[command->node.kind].write(command, line, why);
    if (error)
        alloc_set_receipt(alloc, former_receipt);
    return error;
}

static int take_line(void *context, char *line, struct refusal *why)
{
    struct command *command = context;
    struct undo *undo = &command->handle->progress.undo;
    *undo = (struct undo){.kind = UNDO_IMPOSSIBLE};
    command->lines_taken++;
    if (was_carried_out(command)) {
        recall_outcome(command, line);
        return 0;
    }
    int error = carry_out(command, line, why);
    if (error)
        *undo = (struct undo){0};
    return error;
}

static int undo_line(void *context, struct refusal *why)
{
    struct command *command = context;
    struct undo undo = command->handle->progress.undo;
    command->handle->progress.undo = (struct undo){0};
    int error = begin_line(command, why);
    if (error || undo.kind == UNDO_NOTHING)
        return error;
    struct alloc *alloc = command->daemon->alloc;
    if (undo.kind == UNDO_DRAIN)
        return alloc_drain(alloc, command->node.gpu->number, NULL, command->asker.now, why);
    if (undo.kind == UNDO_IMPOSSIBLE)
        return REFUSE(why, EINVAL, "it cannot be taken back");
    const struct session *session = alloc_session(alloc, undo.outcome.session);
    SET_TEXT(command->id, session ? session->id : "");
    return alloc_undo(alloc, &undo.outcome, command->asker.now, why);
}

int commands_write(struct command *command, const char *data, size_t size, struct refusal *why)
{
    struct line_reader reader = {.context = command, .take = take_line, .undo = undo_line};
    return lines_write(&command->handle->progress.line, data, size, &reader, why);
}
