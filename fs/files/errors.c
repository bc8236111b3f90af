/* Each user's recent refusals and notices, for the `errors` file. */
#include "fs/util/text.h"
#include "handlers.h"

/* Past either limit, the oldest goes. */
enum { LINES_PER_USER = 64, USERS_MAX = 256 };

struct user_errors {
    uid_t uid;
    uint64_t count;     /* ever added */
    uint64_t last_used; /* on errors->clock */
    char *lines[LINES_PER_USER];
};

struct errors {
    uint64_t clock;
    struct user_errors users[USERS_MAX];
};

struct errors *errors_new(void)
{
    return calloc(1, sizeof(struct errors));
}

static void clear(struct user_errors *user)
{
    for (size_t i = 0; i < MIN(user->count, LINES_PER_USER); i++) {
        free(user->lines[i]);
        user->lines[i] = NULL;
    }
    user->count = 0;
}

void errors_free(struct errors *errors)
{
    for (size_t i = 0; errors && i < USERS_MAX; i++)
        clear(&errors->users[i]);
    free(errors);
}

/* The user's place, or else the one that was used longest ago. */
static size_t place_of(const struct errors *errors, uid_t uid)
{
    size_t oldest = 0;
    for (size_t i = 0; i < USERS_MAX; i++) {
        if (errors->users[i].count == 0 || errors->users[i].uid == uid)
            return i;
        if (errors->users[i].last_used < errors->users[oldest].last_used)
            oldest = i;
    }
    return oldest;
}

void errors_add(void *files, uid_t uid, const struct node *node, const char *about,
                const struct refusal *why)
{
    struct errors *errors = ((struct files *)files)->errors;
    const char *id = node && node_session(node) ? node_session(node)->id : about;
    char time[TIME_TEXT_SIZE], safe[1024], *line;
    if (asprintf(&line, "%s %s %s\n", format_time(moment_now().wall, time), *id ? id : "-",
                 ESCAPED(why->sentence, safe)) < 0)
        return;
    struct user_errors *user = &errors->users[place_of(errors, uid)];
    if (user->uid != uid)
        clear(user);
    user->uid = uid;
    user->last_used = ++errors->clock;
    free(user->lines[user->count % LINES_PER_USER]);
    user->lines[user->count++ % LINES_PER_USER] = line;
}

void add_release_hint(const struct files *files, const struct node *node, struct refusal *why)
{
    const struct session *session = node_owner(node);
    size_t used = strlen(why->sentence);
    (void)snprintf(why->sentence + used, sizeof(why->sentence) - used,
                   "; to release a session: echo %s > %s/release", session ? session->id : "ID",
                   files->mount_point);
}

int show_errors(const struct view *view, FILE *out)
{
    const struct errors *errors = files_of(view)->errors;
    const struct user_errors *user = &errors->users[place_of(errors, view->reader)];
    uint64_t count = user->uid == view->reader ? user->count : 0;
    for (uint64_t i = count - MIN(count, LINES_PER_USER); i < count; i++)
        (void)fputs(user->lines[i % LINES_PER_USER], out);
    return 0;
}
