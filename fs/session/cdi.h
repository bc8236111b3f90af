/* One real file for each active session in the --cdi-dir folder. Without it, these do nothing. */
#pragma once

#include "fs/daemon.h"

/* Puts the session's file in place, or removes it while the session is queued or lacks a GPU.
 * Returns 0, -ENOSPC, -EIO or -ENOMEM, and then leaves the former file. */
int cdi_publish(const struct daemon *daemon, const struct session *session, struct refusal *why);

void cdi_withdraw(const struct daemon *daemon, const char *id);

/* Creates the folder, writes every file anew and clears our leftovers. It goes on after an error,
 * and returns one of them. */
int cdi_rebuild(const struct daemon *daemon, struct refusal *why);
