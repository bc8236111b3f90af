/* What a daemon leaves in systemd's descriptor store, so that the next one serves the same mount.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Each is -1 if it is not there. */
struct inheritance {
    int fuse;    /* the connection */
    int init;    /* a file with the kernel's INIT request, which it does not repeat */
    int handles; /* a file with the open files */
};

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
