/* The connection to the kernel, which systemd can keep for the next daemon. */
#pragma once

#include "fs/vfs/vfs.h"

#include <limits.h>
#include <systemd/sd-event.h>

/* What an earlier daemon left in systemd's descriptor store. Each is -1 if it is not there. */
struct inheritance {
    int fuse;    /* the connection */
    int init;    /* a file with the kernel's INIT request, which it does not repeat */
    int handles; /* a file with the open files */
};

/* The caller sets the first three. */
struct mount {
    struct vfs *vfs;
    struct inheritance inheritance;
    void (*on_ready)(void); /* when a new mount answers; an inherited one does at once */

    char path[PATH_MAX]; /* one spelling of the mount point, however it was given */
    enum { NOT_MOUNTED, MOUNTED_HERE, INHERITED } origin;
    bool is_kept; /* by systemd */
    struct fuse_session *session;
    struct fuse_buf request;
    sd_event_source *source;
};

/* Takes over the inherited mount, or else mounts anew, and serves requests from the loop.
 * Returns 0 or a refusal. */
int mount_start(struct mount *mount, const char *given_path, sd_event *loop, struct refusal *why);

/* Unmounts, unless `hand_over` is set and the mount can outlive this daemon. Also after
 * mount_start() failed or was never called. */
void mount_stop(struct mount *mount, const char *given_path, bool hand_over);

/* handover.c */

/* The caller owns the descriptors, and closes those that it has not used with handover_drop(). */
struct inheritance handover_take(void);
void handover_drop(struct inheritance *inheritance);

/* Whether a service manager is listening at all. */
bool handover_is_offered(void);

/* Both return whether it was sent. The connection goes last, as the sign that all is there. */
bool handover_keep_handles(int handles);
bool handover_keep_connection(int fuse, const void *init, size_t init_size);

/* Empties the store. With its copy of the connection gone, callers get an error and do not wait. */
void handover_withdraw(void);

/* mount_point.c: the folder that is mounted on */

/* None of these three asks a daemon that may be mounted there. */
void mount_point_resolve(const char *given, char real[PATH_MAX]);
bool mount_point_has_gpufs(const char *path);
bool mount_point_unmount(const char *path);

/* Creates it, or clears a dead mount from it. Returns 0, -EBUSY or another negative errno. */
int mount_point_prepare(const char *path, struct refusal *why);
