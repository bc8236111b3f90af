/* Talking to a gpufs mount through its files. Needs only libc, and prints nothing.
 * Errors are negative errno values, and the caller frees each `char **` result. */
#pragma once

#include "request.h"

#include <limits.h>

enum {
    CLIENT_REQUEST_SIZE = 4096,
    CLIENT_SENTENCE_SIZE = 2048,
    CLIENT_PATH_SIZE = PATH_MAX + 1, /* so that the kernel refuses a path that was cut */
};

struct client_request {
    const char *id;
    const char *words; /* one line, without `new` */
    unsigned reconnect_seconds;
    void (*on_queued)(const char *id); /* called once, if the request has to wait; may be NULL */
    bool may_join;                     /* a session that has this id and the same request */
};

/* Makes a new session, and waits while it is queued, also through a restart of the daemon.
 * Returns 0 and the session's `KEY=value` lines in *env; or an error and a sentence, which may hold
 * any bytes. *env may be set after an error too. The errors are those of `allocate`, and:
 *   -ENOENT    there is no mount
 *   -ENOTCONN  the daemon is gone
 *   -EPROTO    what answered is not gpufs */
int client_allocate(const struct client_request *request, char **env,
                    char sentence[CLIENT_SENTENCE_SIZE]);

/* GPUFS_ROOT, else the default mount point. */
const char *client_root(void);

/* Puts the mount point before the formatted name. Returns `path`. */
PRINTF_LIKE(2, 3) const char *client_path(char path[CLIENT_PATH_SIZE], const char *format, ...);

/* Whether the text is safe as one word of a request and as one name in a path. */
bool client_id_is_wellformed(const char *id);

/* Returns a descriptor that the caller closes, and that exec closes too. */
int client_open(const char *path, int flags);

/* These read up to the first short read, which on a gpufs mount is the end. */
int client_read_descriptor(int fd, char **text);
int client_read(const char *path, char **text);
int client_read_session(const char *id, const char *name, char **text);

/* Finds the caller's newest line about the session in `errors`. */
int client_find_error(const char *id, char sentence[CLIENT_SENTENCE_SIZE]);

/* Returns the request's place in the queue, from 1, and what it waits for. */
int client_find_waiter(const char *id, char reason[CLIENT_SENTENCE_SIZE]);

/* The request's word `command=` for a command line, which ends with NULL and is not empty. */
enum { COMMAND_WORD_SIZE = sizeof("command=") + 3UL * COMMAND_SIZE };
void command_describe(char **command, char word[COMMAND_WORD_SIZE]);
