/* Writing a commit to SQLite's log in one call. SQLite makes two for each page, one for a header
 * and one for the content, which it calls a frame. Those calls would be a twentieth of a durable
 * write. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

struct frames {
    sqlite3_file *log;
    const sqlite3_io_methods *own_methods;
    sqlite3_io_methods methods; /* what the log has meanwhile */
    sqlite3_int64 offset;       /* of `bytes` in the log */
    int size;
    bool has_last_header;
    char bytes[16384];
};

/* Call them around COMMIT. The last frame's write carries the others and reports their errors, so
 * SQLite never takes a commit for written that is not. `log` may be NULL. */
void frames_gather(struct frames *frames, sqlite3_file *log);
void frames_done(struct frames *frames);
