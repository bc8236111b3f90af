/* The system's users and groups. Each of these calls can wait for a directory service, so the event
 * loop makes none of them while it serves: fs/users/ has what it uses. Any thread may call them. */
#pragma once

#include "config.h"
#include "request.h"

/* Gives the user's name, escaped, or else their number. False if the directory failed to tell. */
bool passwd_user_name(uid_t uid, char name[USER_NAME_SIZE]);

/* These return 0, -EINVAL or -ENOMEM. */

/* Reads NAME, a number, @GROUP or *. */
int passwd_principal(const char *name, struct principal *principal, struct refusal *why);
/* Finds a user by name or number. The caller frees who->groups. */
int passwd_identity(const char *name, struct identity *who, struct refusal *why);
/* Adds the group's members to an array, which the caller frees either way; one may come twice. It
 * goes through all users, which only one thread at a time may do. */
int passwd_members(gid_t gid, uid_t **members, size_t *count, struct refusal *why);
