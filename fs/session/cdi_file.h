/* One session's CDI file. Errors are -ENOSPC, -EIO and -ENOMEM. */
#pragma once

#include "alloc.h"
#include "fs/grant/toolkit.h"

struct cdi_files {
    /* The caller sets these three. */
    const struct host *host;
    const char *folder;
    struct toolkit *toolkit;

    /* What is printed to it adds to `hash`, and takes no memory. */
    FILE *hasher;
    uint64_t hash;
    char buffer[1024];
};

/* Returns 0 or -ENOMEM. cdi_files_done() is due either way. */
int cdi_files_init(struct cdi_files *files);
void cdi_files_done(struct cdi_files *files);

/* Puts the file in place, or removes it while the session lacks a GPU. A failure leaves the former
 * file. */
int cdi_file_publish(struct cdi_files *files, const struct session *session, struct refusal *why);
/* The same, but a file that is right stays untouched, and a failure leaves none that is wrong.
 * Every session's file is mended again and again, so one that has not changed is recognised by a
 * fingerprint. That spares building its JSON, and needs no memory: comparing bytes alone could not
 * tell a right file from a wrong one during a shortage. */
int cdi_file_mend(struct cdi_files *files, const struct session *session, struct refusal *why);
int cdi_file_withdraw(const struct cdi_files *files, const char *id, struct refusal *why);

/* Creates the folder, and removes those of our files that belong to no session with GPUs. */
int cdi_files_clear_leftovers(const struct cdi_files *files, struct refusal *why);
