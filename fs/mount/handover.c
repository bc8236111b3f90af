/* What a daemon leaves with systemd, so that the next one serves the same mount. */
#include "mount.h"

#include <sys/mman.h>
#include <systemd/sd-daemon.h>

#define FUSE_NAME "fuse"
#define INIT_NAME "init"
#define HANDLES_NAME "handles"

/* If systemd polled the connection, every request would wake process 1. */
#define STORE_AS "FDSTORE=1\nFDPOLL=0\nFDNAME="

struct inheritance handover_take(void)
{
    struct inheritance inheritance = {-1, -1, -1};
    char **names = NULL;
    int count = sd_listen_fds_with_names(true, &names);
    for (int i = 0; i < count; i++) {
        int fd = SD_LISTEN_FDS_START + i, *place = NULL;
        if (strcmp(names[i], FUSE_NAME) == 0)
            place = &inheritance.fuse;
        else if (strcmp(names[i], INIT_NAME) == 0)
            place = &inheritance.init;
        else if (strcmp(names[i], HANDLES_NAME) == 0)
            place = &inheritance.handles;
        if (place && *place < 0)
            *place = fd;
        else
            close(fd);
        free(names[i]);
    }
    free(names);
    return inheritance;
}

void handover_drop(struct inheritance *inheritance)
{
    close_descriptor(&inheritance->fuse);
    close_descriptor(&inheritance->init);
    close_descriptor(&inheritance->handles);
    *inheritance = (struct inheritance){-1, -1, -1};
}

bool handover_is_offered(void)
{
    return getenv("NOTIFY_SOCKET") != NULL;
}

static bool keep(const char *message, int fd)
{
    return sd_pid_notify_with_fds(0, false, message, &fd, 1) > 0;
}

bool handover_keep_handles(int handles)
{
    sd_notify(false, "FDSTOREREMOVE=1\nFDNAME=" HANDLES_NAME);
    return keep(STORE_AS HANDLES_NAME, handles);
}

bool handover_keep_connection(int fuse, const void *init, size_t init_size)
{
    AUTO_CLOSE int file = memfd_create("gpufs-init", MFD_CLOEXEC);
    return file >= 0 && write(file, init, init_size) == (ssize_t)init_size &&
           keep(STORE_AS INIT_NAME, file) && keep(STORE_AS FUSE_NAME, fuse);
}

void handover_withdraw(void)
{
    sd_notify(false, "FDSTOREREMOVE=1\nFDNAME=" FUSE_NAME);
    sd_notify(false, "FDSTOREREMOVE=1\nFDNAME=" INIT_NAME);
    sd_notify(false, "FDSTOREREMOVE=1\nFDNAME=" HANDLES_NAME);
}
