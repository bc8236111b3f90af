/* The benchmark's floor: a FUSE filesystem with one file, `file`, that does nothing but commit one
 * SQLite row for each write. usage: floor DATABASE MOUNTPOINT */
#include "fs/vfs/wire.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdio.h>
#include <string.h>

enum { FILE_NODE = 2, CONTENT_SIZE = 256 };
#define CACHE_FOREVER 86400.0

static struct stat status_of(fuse_ino_t node)
{
    return (struct stat){.st_ino = node,
                         .st_mode = node == FILE_NODE ? S_IFREG | 0666 : S_IFDIR | 0555,
                         .st_nlink = 1,
                         .st_size = CONTENT_SIZE};
}

static void on_lookup(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    if (strcmp(name, "file") != 0) {
        fuse_reply_err(request, ENOENT);
        return;
    }
    fuse_reply_entry(request, &(struct fuse_entry_param){.ino = FILE_NODE,
                                                         .attr = status_of(FILE_NODE),
                                                         .attr_timeout = CACHE_FOREVER,
                                                         .entry_timeout = CACHE_FOREVER});
}

static void on_getattr(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *info)
{
    struct stat status = status_of(node);
    fuse_reply_attr(request, &status, CACHE_FOREVER);
}

static void on_open(fuse_req_t request, fuse_ino_t node, struct fuse_file_info *info)
{
    info->direct_io = 1;
    fuse_reply_open(request, info);
}

static void on_read(fuse_req_t request, fuse_ino_t node, size_t size, off_t offset,
                    struct fuse_file_info *info)
{
    static const char content[CONTENT_SIZE];
    fuse_reply_buf(request, content, offset == 0 && size >= CONTENT_SIZE ? CONTENT_SIZE : 0);
}

static void on_write(fuse_req_t request, fuse_ino_t node, const char *data, size_t size,
                     off_t offset, struct fuse_file_info *info)
{
    sqlite3_stmt *insert = fuse_req_userdata(request);
    sqlite3_bind_text(insert, 1, data, (int)size, SQLITE_STATIC);
    int result = sqlite3_step(insert);
    sqlite3_reset(insert);
    if (result == SQLITE_DONE)
        fuse_reply_write(request, size);
    else
        fuse_reply_err(request, EIO);
}

int main(int argc, char **argv)
{
    static const struct fuse_lowlevel_ops operations = {.lookup = on_lookup,
                                                        .getattr = on_getattr,
                                                        .open = on_open,
                                                        .read = on_read,
                                                        .write = on_write};
    sqlite3 *database = NULL;
    sqlite3_stmt *insert = NULL;
    if (argc != 3 || sqlite3_open(argv[1], &database) != SQLITE_OK ||
        sqlite3_exec(database,
                     "PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE rows (line)",
                     NULL, NULL, NULL) != SQLITE_OK ||
        sqlite3_prepare_v2(database, "INSERT INTO rows VALUES (?)", -1, &insert, NULL) !=
            SQLITE_OK) {
        (void)fputs("usage: floor NEW-DATABASE MOUNTPOINT\n", stderr);
        return 2;
    }
    struct fuse_args arguments = FUSE_ARGS_INIT(1, argv);
    struct fuse_session *session =
        fuse_session_new(&arguments, &operations, sizeof(operations), insert);
    if (!session || fuse_set_signal_handlers(session) != 0 ||
        fuse_session_mount(session, argv[2]) != 0)
        return 1;
    fuse_session_loop(session);
    fuse_session_unmount(session);
    return 0;
}
