/* Users' names, which are looked up on workers and remembered. */
#pragma once

#include "fs/loop/worker.h"
#include "fs/util/listener.h"
#include "request.h"

/* Returns 0 or a negative errno. names_done() is due either way, before the workers are freed. */
int names_start(sd_event *loop, struct workers *workers);
void names_done(void);
/* Has each name looked up again when it is next wanted. */
void names_expire(void);

/* For the loop */

/* The last known name, escaped, or else the number; valid until the next call. It never waits, and
 * starts a look-up if one is due. */
const char *user_name(uid_t uid);
/* Holds the loop until the name is known, but for at most half a second. Only for the start. */
void user_name_await(uid_t uid);
/* Whether user_name() is as good as it will soon get. If not, the listener is woken within half a
 * second. */
bool user_name_is_ready(uid_t uid, struct listener *listener);

/* For one thread at a time */

/* The names in one report, where a user must not go by a number first and by a name later. */
struct name_list {
    int64_t patience; /* how long it may yet wait for look-ups, in all */
    int error;
    void *by_uid;
};

/* Valid until name_list_done(). Without memory it gives "unknown", and sets `error`. */
const char *name_in(struct name_list *list, uid_t uid);
void name_list_done(struct name_list *list);

struct name_word {
    char text[4 * USER_NAME_SIZE];
};

/* With a blank as \x20, for lines whose fields blanks separate. */
struct name_word name_as_word(const char *name);
