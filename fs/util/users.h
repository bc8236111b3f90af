/* The system's users and groups. A look-up can wait for a directory service, so none is made for
 * an ordinary write. */
#pragma once

#include "config.h"
#include "refusal.h"

/* The user's name, escaped, or their number. It is valid until the next call. */
const char *user_name(uid_t uid);
/* The same with a blank as \x20, for lines whose fields blanks separate. */
const char *user_word(uid_t uid);
void users_forget_names(void);

/* Reads NAME, a number, @GROUP or *. Returns 0 or -EINVAL. */
int principal_find(const char *name, struct principal *principal, struct refusal *why);

/* Finds a user by name or number. The caller frees who->groups. Returns 0, -EINVAL or -ENOMEM. */
int identity_find(const char *name, struct identity *who, struct refusal *why);
