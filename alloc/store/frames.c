#include "frames.h"

#include "basics.h"

/* From SQLite's file format: each page has a header, and only in a commit's last is this field,
 * the size of the database, not zero. */
enum { HEADER_SIZE = 24, DATABASE_SIZE_AT = 4 };

static bool is_last_header(const char *bytes, int size)
{
    return size == HEADER_SIZE && memcmp(bytes + DATABASE_SIZE_AT, "\0\0\0\0", 4) != 0;
}

static int flush(struct frames *frames)
{
    int size = frames->size;
    frames->size = 0;
    return size ? frames->own_methods->xWrite(frames->log, frames->bytes, size, frames->offset)
                : SQLITE_OK;
}

static int write_to_log(sqlite3_file *log, const void *bytes, int size, sqlite3_int64 offset)
{
    struct frames *frames = OWNER_OF(log->pMethods, struct frames, methods);
    bool is_last_page = frames->has_last_header;
    frames->has_last_header = is_last_header(bytes, size);
    if (is_last_page)
        frames_done(frames);

    bool continues = frames->size > 0 && offset == frames->offset + frames->size &&
                     size <= (int)sizeof(frames->bytes) - frames->size;
    if (!continues) {
        int result = flush(frames);
        if (result != SQLITE_OK)
            return result;
        /* Anything but the start of a frame, such as the header of a new log, must not wait. */
        if (size != HEADER_SIZE)
            return frames->own_methods->xWrite(log, bytes, size, offset);
        frames->offset = offset;
    }
    memcpy(frames->bytes + frames->size, bytes, (size_t)size);
    frames->size += size;
    return is_last_page ? flush(frames) : SQLITE_OK;
}

void frames_gather(struct frames *frames, sqlite3_file *log)
{
    frames->log = log;
    frames->size = 0;
    if (!log)
        return;
    frames->has_last_header = false;
    frames->own_methods = log->pMethods;
    frames->methods = *log->pMethods;
    frames->methods.xWrite = write_to_log;
    log->pMethods = &frames->methods;
}

void frames_done(struct frames *frames)
{
    if (frames->log && frames->log->pMethods == &frames->methods)
        frames->log->pMethods = frames->own_methods;
}
