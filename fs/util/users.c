#include "users.h"

#include "readings.h"
#include "request.h"
#include "text.h"

#include <grp.h>
#include <pwd.h>

#define NAME_LIFETIME (10 * MINUTE)

/* A small cache: a uid has one row, in which it replaces the oldest name. */
enum { NAMES_PER_ROW = 8 };

static struct cached_name {
    uid_t uid;
    int64_t good_until;
    char name[USER_NAME_SIZE];
} names[127][NAMES_PER_ROW];

const char *user_name(uid_t uid)
{
    if (uid == UNKNOWN_UID)
        return "unknown";
    struct cached_name *row = names[uid % COUNT_OF(names)], *cached = row;
    int64_t now = moment_now().boot;
    for (struct cached_name *entry = row; entry < row + NAMES_PER_ROW; entry++) {
        if (entry->uid == uid && now < entry->good_until)
            return entry->name;
        if (entry->good_until < cached->good_until)
            cached = entry;
    }
    const struct passwd *user = getpwuid(uid);
    if (user)
        ESCAPED(user->pw_name, cached->name);
    else
        (void)snprintf(cached->name, sizeof(cached->name), "%u", uid);
    cached->uid = uid;
    cached->good_until = now + NAME_LIFETIME;
    return cached->name;
}

const char *user_word(uid_t uid)
{
    static char word[4 * USER_NAME_SIZE];
    char *end = word;
    for (const char *name = user_name(uid); *name; name++)
        end = *name == ' ' ? mempcpy(end, "\\x20", 4) : mempcpy(end, name, 1);
    *end = '\0';
    return word;
}

void users_forget_names(void)
{
    memset(names, 0, sizeof(names));
}

int principal_find(const char *name, struct principal *principal, struct refusal *why)
{
    if (strcmp(name, "*") == 0) {
        *principal = (struct principal){.kind = PRINCIPAL_EVERYONE};
        return 0;
    }
    bool is_group = *name == '@';
    name += is_group;
    const struct group *group = is_group ? getgrnam(name) : NULL;
    const struct passwd *user = is_group ? NULL : getpwnam(name);
    uint64_t id = group ? group->gr_gid : 0;
    if (user)
        id = user->pw_uid;
    if (!group && !user && parse_count("id", name, 0, UINT32_MAX - 1, &id, why) < 0)
        return REFUSE(why, EINVAL, "there is no %s named '%.60s'", is_group ? "group" : "user",
                      name);
    *principal =
        (struct principal){.kind = is_group ? PRINCIPAL_GROUP : PRINCIPAL_USER, .id = (id_t)id};
    return 0;
}

int identity_find(const char *name, struct identity *who, struct refusal *why)
{
    struct principal principal;
    int error = principal_find(name, &principal, why);
    if (error)
        return error;
    if (principal.kind != PRINCIPAL_USER)
        return REFUSE(why, EINVAL, "user takes one user's name, not '%.60s'", name);
    *who = (struct identity){.uid = principal.id};
    const struct passwd *user = getpwuid(who->uid);
    if (!user)
        return 0;
    int count = NGROUPS_MAX;
    who->groups = malloc(NGROUPS_MAX * sizeof(gid_t));
    if (!who->groups)
        return REFUSE_NO_MEMORY(why);
    if (getgrouplist(user->pw_name, user->pw_gid, who->groups, &count) > 0)
        who->group_count = (size_t)count;
    return 0;
}
