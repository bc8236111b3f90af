/* The `cancel` file. */
#include "fs/users/identities.h"
#include "handlers.h"

#include <fnmatch.h>

static int check_pattern(const char *pattern, struct refusal *why)
{
    if (!strpbrk(pattern, "*?"))
        return session_id_check(pattern, why);
    if (strlen(pattern) >= SESSION_ID_SIZE || pattern[strspn(pattern, LETTERS DIGITS "_.:-*?")])
        return REFUSE(why, EINVAL,
                      "'%.40s' is no pattern: use the characters of session ids, * for any number "
                      "of them and ? for one",
                      pattern);
    return 0;
}

/* `word` is what follows the pattern. */
static int find_user(const struct command *command, const char *word, uid_t *uid,
                     struct refusal *why)
{
    const struct files *files = command->context;
    const char *name = strchr(word, '=');
    if (!request_word_is(word, "user") || !name || !name[1] || strpbrk(word, BLANKS))
        return REFUSE(why, EINVAL,
                      "cancel takes one id or pattern on each line, and from admins user=NAME; "
                      "quote a pattern, or the shell may expand it");
    if (!asker_of(command).who.admin)
        return REFUSE(why, EPERM, "only an admin may use user=; leave the word out");
    struct identity other = {.uid = ANY_USER};
    int error =
        strcmp(name, "=*") == 0 ? 0 : identity_find(files->runner->workers, name + 1, &other, why);
    *uid = other.uid;
    free(other.groups);
    return error;
}

/* Root's pattern matches only root's sessions. If it matches only others', root surely meant those,
 * so refuse rather than succeed in silence. */
static int check_roots_pattern(const struct host *host, const char *pattern, struct refusal *why)
{
    bool matches_others = false;
    FOR_EACH_SESSION(session, host) {
        if (fnmatch(pattern, session->id, 0) != 0)
            continue;
        if (session->owner.uid == 0)
            return 0;
        matches_others = true;
    }
    if (!matches_others)
        return 0;
    return REFUSE(why, EPERM,
                  "'%.40s' matches only sessions of other users; to cancel those, add user=NAME "
                  "or user=*",
                  pattern);
}

int write_cancel(struct command *command, char *line, struct refusal *why)
{
    const struct files *files = command->context;
    struct asker asker = asker_of(command);
    const char *pattern = strsep(&line, BLANKS);
    const struct session *session = host_session_named(files->host, pattern);
    uid_t uid = session && asker.who.admin ? session->owner.uid : asker.who.uid;
    int error = check_pattern(pattern, why);
    if (error)
        return error;
    SET_TEXT(command->about, pattern);
    if (line)
        error = find_user(command, line + strspn(line, BLANKS), &uid, why);
    else if (!strpbrk(pattern, "*?"))
        error = check_whole_id(command, pattern, why);
    else if (asker.who.uid == 0)
        error = check_roots_pattern(files->host, pattern, why);
    if (error)
        return error;
    if (session && uid != ANY_USER && uid != session->owner.uid)
        return REFUSE(why, EPERM,
                      "session %s belongs to another user; only they or an admin may cancel it",
                      session->id);
    return alloc_cancel(files->alloc, pattern, uid, END_CANCELLED, asker.now, why);
}
