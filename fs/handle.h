/* Open files, and the limits on what one user's may cost. */
#pragma once

#include "caller.h"
#include "commands.h"
#include "lines.h"

#include <sys/queue.h>

enum {
    HANDLES_PER_USER_MAX = 20000,
    BLOCKED_READS_PER_USER_MAX = 20000,
    CONTENT_PER_USER_MAX = 32 << 20,
    /* One person can have many uids. These do not bind root. */
    HANDLES_MAX = 100000,
    CONTENT_MAX = 256 << 20,
};

/* What one user's open files cost. */
struct holdings {
    uid_t uid;
    size_t handles, blocked_reads, bytes;
    struct holdings *of_all;
};

LIST_HEAD(handle_list, handle);

struct handle {
    uint64_t number; /* what the kernel knows it by; never a pointer */
    uint64_t node;
    struct caller caller; /* only the uid, unless it is open for writing */
    struct holdings *holdings;

    char *content; /* NULL until it is taken */
    size_t size;
    off_t start;     /* the offset of content[0]: a read after a write arrives at the write's end */
    uint64_t cursor; /* of a stream, whose `content` is its current piece */
    size_t consumed; /* of that piece */
    int64_t first_read_at;

    enum line_state line;
    struct undo undo;

    /* The session whose grant its reads wait for, and what they fail with once that has ended. */
    uint64_t session;
    int session_error;
    struct handle_list *watched_in;
    LIST_ENTRY(handle) watch_link;
    TAILQ_HEAD(, blocked_read) blocked_reads;
    struct fuse_pollhandle *poll;
};

/* NULL when out of memory. */
struct handles *handles_new(void);
/* Closes every handle. Accepts NULL. */
void handles_free(struct handles *handles);

/* Returns 0, -EMFILE or -ENOMEM. */
int handle_open(struct handles *handles, uint64_t node, const struct fuse_ctx *opener, bool writes,
                struct handle **handle, struct refusal *why);
void handle_close(struct handles *handles, struct handle *handle);

/* NULL for a number that is not open. */
struct handle *handle_find(const struct handles *handles, uint64_t number);

/* Takes `content`, which may be NULL, also on failure. Returns 0 or -EMFILE. */
int handle_set_content(struct handle *handle, char *content, size_t size, struct refusal *why);

/* Moves it to `list`, or to none. */
void handle_watch(struct handle *handle, struct handle_list *list);
