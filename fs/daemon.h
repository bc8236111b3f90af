/* The daemon: one thread, one event loop, and the parts that run on it. Only the files of this
 * folder see them all. */
#pragma once

#include "fs/config/options.h"
#include "fs/files/files.h"
#include "fs/job/stopper.h"
#include "fs/mount/mount.h"
#include "fs/session/cdi.h"
#include "fs/session/exits.h"
#include "fs/watch/hardware.h"

struct daemon {
    const struct options *options;
    struct config *config;
    struct inventory *inventory;
    struct alloc *alloc;
    sd_event *loop;
    bool is_restarting;
    bool is_reading_config, must_read_again;

    struct workers *workers;
    struct runner runner;
    struct hardware hardware;
    struct monitor monitor;
    struct exits exits;
    struct enclosures enclosures;
    struct stopper stopper;
    struct toolkit toolkit;
    struct cdi cdi;
    struct enforcement enforcement;
    struct files files;
    struct vfs vfs;
    struct mount mount;
};

/* Serves until it is told to stop. `on_ready` is called once the mount answers. Returns 0, or a
 * negative errno that it has logged. */
int daemon_run(const struct options *options, void (*on_ready)(void));

/* first_config.c: writes the configuration for a shared host, unless there is one or a state.
 * Returns 0, or a negative errno that it has logged. */
int first_config_write(const struct options *options);

/* reload.c: following the configuration file and the hardware */

/* Finds the GPUs and gives them to the allocator. Returns 0 or a refusal. */
int find_first_hardware(struct daemon *daemon, struct refusal *why);
/* For SIGHUP. It logs what came of it, which may be later. */
void reload(struct daemon *daemon);
