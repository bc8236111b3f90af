/* Talking to a gpufs mount through its files. Needs only libc, and prints nothing. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    CLIENT_ID_SIZE = 129,
    CLIENT_REQUEST_SIZE = 4096,
    CLIENT_SENTENCE_SIZE = 2048,
};

struct client_request {
    const char *root; /* the mount point */
    const char *id;
    const char *words; /* one line, without `new` */
    unsigned reconnect_seconds;
    /* Called once, if the request has to wait. May be NULL. */
    void (*on_queued)(const struct client_request *request);
    /* Share the session with whoever made the same request under this id. */
    bool may_join;
};

/* GPUFS_ROOT, else the default mount point. */
const char *client_root(void);

/* Whether the text is safe as one word of a request and as one name in a path. */
bool client_id_is_wellformed(const char *id);

/* Whether the word, which ends at a blank, is KEY or KEY=value in any letter case. */
bool client_word_has_key(const char *word, const char *key);

/* Makes a new session, and waits while it is queued, also through a restart of the daemon.
 * Returns 0 and the session's `KEY=value` lines in *env, which the caller frees; or a negative
 * errno and a sentence, which may hold any bytes. The errors are those of `allocate`, and:
 *   -ENOENT    there is no mount
 *   -ENOTCONN  the daemon is gone
 *   -EPROTO    what answered is not gpufs */
int client_allocate(const struct client_request *request, char **env,
                    char sentence[CLIENT_SENTENCE_SIZE]);

/* Returns 0 if the session exists, or a negative errno: -ENOENT if it does not. */
int client_find_session(const char *root, const char *id);

/* Returns 0 and the content of sessions/ID/NAME, which the caller frees, or a negative errno. */
int client_read_session(const char *root, const char *id, const char *name, char **text);

/* The same for gpus/NUMBER/NAME. */
int client_read_gpu(const char *root, unsigned number, const char *name, char **text);

/* Returns the request's place in the queue, from 1, and what it waits for; or a negative errno. */
int client_find_waiter(const char *root, const char *id, char reason[CLIENT_SENTENCE_SIZE]);
