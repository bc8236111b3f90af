#include "errors.h"

#include "fs/daemon.h"
#include "fs/util/text.h"

struct user_refusals {
    uid_t uid;
    uint64_t count;     /* ever added */
    uint64_t last_used; /* on refusals->clock */
    char *lines[REFUSALS_PER_USER];
};

struct refusals {
    uint64_t clock;
    struct user_refusals users[REFUSAL_USERS_MAX];
};

struct refusals *refusals_new(void)
{
    return calloc(1, sizeof(struct refusals));
}

static void clear(struct user_refusals *user)
{
    for (size_t i = 0; i < MIN(user->count, REFUSALS_PER_USER); i++) {
        free(user->lines[i]);
        user->lines[i] = NULL;
    }
    user->count = 0;
}

void refusals_free(struct refusals *refusals)
{
    for (size_t i = 0; refusals && i < REFUSAL_USERS_MAX; i++)
        clear(&refusals->users[i]);
    free(refusals);
}

/* The user's place, or else the one that was used longest ago. */
static size_t place_of(const struct refusals *refusals, uid_t uid)
{
    size_t oldest = 0;
    for (size_t i = 0; i < REFUSAL_USERS_MAX; i++) {
        if (refusals->users[i].count == 0 || refusals->users[i].uid == uid)
            return i;
        if (refusals->users[i].last_used < refusals->users[oldest].last_used)
            oldest = i;
    }
    return oldest;
}

void refusals_add(struct refusals *refusals, uid_t uid, const char *id, const char *sentence)
{
    char time[TIME_TEXT_SIZE], safe[1024], *line;
    if (asprintf(&line, "%s %s %s\n", format_time(moment_now().wall, time), *id ? id : "-",
                 ESCAPED(sentence, safe)) < 0)
        return;
    struct user_refusals *user = &refusals->users[place_of(refusals, uid)];
    if (user->uid != uid)
        clear(user);
    user->uid = uid;
    user->last_used = ++refusals->clock;
    free(user->lines[user->count % REFUSALS_PER_USER]);
    user->lines[user->count++ % REFUSALS_PER_USER] = line;
}

void refusals_print(const struct refusals *refusals, uid_t uid, FILE *out)
{
    const struct user_refusals *user = &refusals->users[place_of(refusals, uid)];
    if (user->uid != uid)
        return;
    for (uint64_t i = user->count - MIN(user->count, REFUSALS_PER_USER); i < user->count; i++)
        (void)fputs(user->lines[i % REFUSALS_PER_USER], out);
}
