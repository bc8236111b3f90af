#include "passwd.h"

#include "array.h"
#include "text.h"

#include <grp.h>
#include <pwd.h>

/* A group's entry lists all its members. */
enum { FIRST_ROOM = 4096, ROOM_MAX = 64 << 20 };

enum question { USER_BY_UID, USER_BY_NAME, GROUP_BY_NAME };

struct entry {
    id_t id;
    gid_t primary_group;       /* of a user */
    char name[LOGIN_NAME_MAX]; /* of a user */
};

/* Returns 0, -ENOENT, -ENOMEM, or the directory's own error. */
static int ask(enum question question, const char *name, uid_t uid, struct entry *entry)
{
    int error = ERANGE;
    for (size_t size = FIRST_ROOM; error == ERANGE && size <= ROOM_MAX; size *= 4) {
        AUTO_FREE char *room = malloc(size);
        struct passwd user, *found_user = NULL;
        struct group group, *found_group = NULL;
        if (!room)
            return -ENOMEM;
        if (question == USER_BY_UID)
            error = getpwuid_r(uid, &user, room, size, &found_user);
        else if (question == USER_BY_NAME)
            error = getpwnam_r(name, &user, room, size, &found_user);
        else
            error = getgrnam_r(name, &group, room, size, &found_group);
        if (found_group)
            *entry = (struct entry){.id = group.gr_gid};
        if (found_user) {
            *entry = (struct entry){.id = user.pw_uid, .primary_group = user.pw_gid};
            SET_TEXT(entry->name, user.pw_name);
        }
        if (found_user || found_group)
            return 0;
    }
    return error > 0 ? -error : -ENOENT;
}

bool passwd_user_name(uid_t uid, char name[USER_NAME_SIZE])
{
    struct entry user;
    int error = ask(USER_BY_UID, NULL, uid, &user);
    if (error)
        (void)snprintf(name, USER_NAME_SIZE, "%u", uid);
    else
        text_escape(user.name, name, USER_NAME_SIZE);
    return !error || error == -ENOENT;
}

int passwd_principal(const char *name, struct principal *principal, struct refusal *why)
{
    if (strcmp(name, "*") == 0) {
        *principal = (struct principal){.kind = PRINCIPAL_EVERYONE};
        return 0;
    }
    bool is_group = *name == '@';
    const char *kind = is_group ? "group" : "user";
    name += is_group;
    struct entry entry = {0};
    int error = ask(is_group ? GROUP_BY_NAME : USER_BY_NAME, name, 0, &entry);
    uint64_t id = entry.id;
    if (error == -ENOMEM)
        return REFUSE_NO_MEMORY(why);
    if (error && parse_count("id", name, 0, UINT32_MAX - 1, &id, why) < 0)
        return error == -ENOENT ? REFUSE(why, EINVAL, "there is no %s named '%.60s'", kind, name)
                                : REFUSE(why, EINVAL, "the %s '%.60s' cannot be looked up: %s",
                                         kind, name, strerror(-error));
    *principal =
        (struct principal){.kind = is_group ? PRINCIPAL_GROUP : PRINCIPAL_USER, .id = (id_t)id};
    return 0;
}

int passwd_identity(const char *name, struct identity *who, struct refusal *why)
{
    struct principal principal;
    int error = passwd_principal(name, &principal, why);
    if (error)
        return error;
    if (principal.kind != PRINCIPAL_USER)
        return REFUSE(why, EINVAL, "user takes one user's name, not '%.60s'", name);
    *who = (struct identity){.uid = principal.id};
    struct entry user = {0};
    error = ask(USER_BY_UID, NULL, who->uid, &user);
    if (error)
        return error == -ENOMEM ? REFUSE_NO_MEMORY(why) : 0;
    int count = NGROUPS_MAX;
    AUTO_FREE gid_t *groups = malloc(NGROUPS_MAX * sizeof(gid_t));
    if (groups && getgrouplist(user.name, user.primary_group, groups, &count) <= 0)
        return 0;
    if (!groups || !(who->groups = calloc((size_t)count, sizeof(gid_t))))
        return REFUSE_NO_MEMORY(why);
    who->group_count = (size_t)count;
    memcpy(who->groups, groups, who->group_count * sizeof(gid_t));
    return 0;
}

static int add_member(uid_t uid, uid_t **members, size_t *count)
{
    uid_t *added = APPEND(*members, *count);
    if (added)
        *added = uid;
    return added ? 0 : -ENOMEM;
}

static int add_listed_members(gid_t gid, uid_t **members, size_t *count)
{
    AUTO_FREE char *room = NULL;
    struct group group, *found = NULL;
    int error = -ERANGE;
    for (size_t size = FIRST_ROOM; error == -ERANGE && size <= ROOM_MAX; size *= 4) {
        free(room);
        room = malloc(size);
        error = room ? -getgrgid_r(gid, &group, room, size, &found) : -ENOMEM;
    }
    /* A group may list users that are gone. */
    for (size_t i = 0; found && found->gr_mem[i] && (!error || error == -ENOENT); i++) {
        struct entry user = {0};
        error = ask(USER_BY_NAME, found->gr_mem[i], 0, &user);
        error = error ? error : add_member(user.id, members, count);
    }
    return error == -ENOENT ? 0 : error;
}

/* A group's entry need not list those whose primary group it is. */
static int add_primary_members(gid_t gid, uid_t **members, size_t *count)
{
    int error = -EIO; /* glibc gives an empty list for most failures, and no system has that */
    setpwent();
    for (const struct passwd *user; error != -ENOMEM && (errno = 0, user = getpwent());)
        error = user->pw_gid == gid ? add_member(user->pw_uid, members, count) : 0;
    error = errno == ENOMEM ? -ENOMEM : error;
    endpwent();
    return error;
}

int passwd_members(gid_t gid, uid_t **members, size_t *count, struct refusal *why)
{
    int error = add_listed_members(gid, members, count);
    if (!error)
        error = add_primary_members(gid, members, count);
    if (error && error != -ENOMEM)
        return REFUSE(why, EINVAL, "the members of group %u cannot be looked up: %s", gid,
                      strerror(-error));
    return error ? REFUSE_NO_MEMORY(why) : 0;
}
