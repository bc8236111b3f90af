/* Asking for slots and giving them back: `allocate`, `release`, the slots, and rmdir. */
#include "fs/users/identities.h"
#include "fs/util/text.h"
#include "handlers.h"

_Static_assert(sizeof(struct outcome) == sizeof(((struct undo *)0)->data), "see struct outcome");

int keep_outcome(struct command *command, int error, const struct outcome *outcome)
{
    struct undo *undo = &command->handle->progress.undo;
    if (!error) {
        undo->kind = UNDO_POSSIBLE;
        memcpy(undo->data, outcome, sizeof(*outcome));
    }
    return error;
}

int undo_request(struct command *command, struct refusal *why)
{
    const struct files *files = command->context;
    struct outcome outcome;
    memcpy(&outcome, command->handle->progress.undo.data, sizeof(outcome));
    const struct session *session = host_session(files->host, outcome.session);
    SET_TEXT(command->about, session ? session->id : "");
    return alloc_undo(files->alloc, &outcome, moment_now(), why);
}

/* While no rule names a group, only a request that has to wait needs its writer's groups. So it is
 * first tried without them, unless there is a queue already. */
static int request_session(struct command *command, struct asker *asker,
                           const struct request *request, struct outcome *outcome,
                           struct refusal *why)
{
    const struct files *files = command->context;
    if (asker->who.groups)
        return alloc_request(files->alloc, asker, request, outcome, why);
    asker->lacks_groups = true;
    int error = files->host->waiter_count > 0
                    ? -ENODATA
                    : alloc_request(files->alloc, asker, request, outcome, why);
    if (error != -ENODATA ||
        (error = handle_seek_groups(command->handle, command->writer->pid, why)))
        return error;
    asker->who = asker_of(command).who;
    asker->lacks_groups = false;
    return alloc_request(files->alloc, asker, request, outcome, why);
}

static int submit(struct command *command, const struct request *request, struct refusal *why)
{
    const struct files *files = command->context;
    const struct gpu *gpu = node_gpu(&command->node);
    struct asker asker = asker_of(command);
    struct identity other = {0};
    if (*request->user && !asker.who.admin)
        return REFUSE(why, EPERM, "only an admin may use user=; leave the word out");
    int error =
        request->pid ? asker_bind(&asker, command, request->pid, request->pid_is_ancestor, why) : 0;
    if (!error && gpu && request->pid)
        error = enclosure_allows_rebinding(
            files->enclosures, host_session_named(files->host, request->id), asker.process, why);
    if (!error)
        error = enclosure_choose(files->enclosures, request,
                                 &(struct writer){command->writer->pid, command->can_read}, &asker,
                                 why);
    if (!error && *request->user) {
        error = identity_find(files->runner->workers, request->user, &other, why);
        asker.who = other;
        asker.who.admin = true;
    }
    if (error)
        return error;

    struct outcome outcome;
    error = gpu ? alloc_claim_slot(files->alloc, &asker, request, gpu->number,
                                   node_slot(&command->node), &outcome, why)
                : request_session(command, &asker, request, &outcome, why);
    free(other.groups);
    return keep_outcome(command, error, &outcome);
}

/* allocate */

int write_allocate(struct command *command, char *line, struct refusal *why)
{
    struct request request;
    int error = request_parse(line, &request, why);
    SET_TEXT(command->about, request.id);
    if (!error)
        error = submit(command, &request, why);
    if (error && error != -EAGAIN && error != -EINPROGRESS)
        advise_writer(command, why);
    return error;
}

/* Delays the write's answer until the job is contained. Otherwise the writer's next command could
 * start unconfined. */
int settle_allocate(struct command *command, struct refusal *why)
{
    const struct files *files = command->context;
    const struct session *session = host_session_named(files->host, command->about);
    if (!session)
        return command->is_settling
                   ? enclosure_recall_failure(files->enclosures, command->about, why)
                   : 0;
    return enclosure_await(files->enclosures, session, command->handle->opener,
                           command->caller->uid, why);
}

/* A read through the descriptor that wrote gives the refusal's sentence, or waits for the grant. */
void answer_allocate(struct command *command, const struct refusal *refusal)
{
    const struct files *files = command->context;
    struct handle *handle = command->handle;
    struct refusal unused;
    char safe[1024], *sentence = NULL;
    handle->progress.wait_key = 0;
    listen_to(&handle->listener, NULL);
    if (!refusal)
        await_session(handle, host_session_named(files->host, command->about));
    else if (asprintf(&sentence, "%s\n", ESCAPED(refusal->sentence, safe)) < 0)
        handle->progress.read_error = -ENOMEM;
    else
        handle->progress.read_error =
            handle_set_content(handle, sentence, strlen(sentence), &unused);
}

/* A refusal's sentence went with the last daemon, so reads give its error instead. */
void resume_allocate(void *files, struct handle *handle)
{
    if (handle->progress.wait_key)
        resume_wait(files, handle);
    else if (handle->progress.write_error)
        handle->progress.read_error = handle->progress.write_error;
}

int show_allocate(const struct view *view, FILE *out)
{
    const struct session *session =
        host_session(files_of(view)->host, view->handle->progress.wait_key);
    if (!session)
        return 0; /* nothing was written through this descriptor */
    struct view of_session = *view;
    of_session.node = (struct node){.family = &session_family, .object = session};
    int error = await_start(view, session, view->reader_thread);
    return error ? error : show_access(&of_session, out);
}

/* Slots */

int show_slot(const struct view *view, FILE *out)
{
    const struct session *holder = node_owner(&view->node);
    if (holder)
        (void)fprintf(out, "%s\n", holder->id);
    return 0;
}

int write_slot(struct command *command, char *line, struct refusal *why)
{
    const struct files *files = command->context;
    const struct node *node = &command->node;
    struct request request;
    int error = request_parse_slot(line, &request, why);
    SET_TEXT(command->about, request.id);
    if (error && !*request.id)
        add_release_hint(files, node, why);
    if (error)
        return error;
    if (!request.release)
        return submit(command, &request, why);
    struct asker asker = asker_of(command);
    return alloc_release_slot(files->alloc, &asker, request.id, node_gpu(node)->number,
                              node_slot(node), why);
}

/* Releases */

static int release(struct command *command, const char *id, struct refusal *why)
{
    const struct files *files = command->context;
    struct asker asker = asker_of(command);
    SET_TEXT(command->about, id);
    return alloc_release(files->alloc, &asker, command->about, why);
}

/* A release cannot be taken back, so an id that may be the start of another waits for its end. */
static bool must_hold(const struct command *command, const char *id)
{
    const struct files *files = command->context;
    const struct session *session = host_session_named(files->host, id);
    struct identity who = asker_of(command).who;
    bool would_be_refused = session && !who.admin && who.uid != session->owner.uid;
    return command->may_hold && !would_be_refused && !alloc_disk_trouble(files->alloc) &&
           host_has_longer_id(files->host, id);
}

int check_whole_id(const struct command *command, const char *id, struct refusal *why)
{
    const struct files *files = command->context;
    if (must_hold(command, id))
        return WRITE_HOLDS_LINE;
    if (command->was_held && !host_session_named(files->host, id))
        return REFUSE(why, EINVAL,
                      "the id %s came in several writes, and no session has it; end each id with a "
                      "newline",
                      id);
    return 0;
}

int write_release(struct command *command, char *line, struct refusal *why)
{
    if (strpbrk(line, BLANKS))
        return REFUSE(why, EINVAL, "release takes one session id on each line, and no other word");
    int error = session_id_check(line, why);
    if (!error)
        error = check_whole_id(command, line, why);
    return error ? error : release(command, line, why);
}

int remove_session(struct command *command, struct refusal *why)
{
    const struct files *files = command->context;
    int error = release(command, node_session(&command->node)->id, why);
    /* It would keep the folder locked for as long as a failing disk takes to fail again. */
    return error == -EINPROGRESS && alloc_disk_trouble(files->alloc)
               ? alloc_disk_trouble(files->alloc)
               : error;
}
