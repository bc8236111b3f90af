/* The recent changes, for the readers of `events`. Nothing is kept while there are none. */
#pragma once

#include "fs/vfs/handle.h"

enum { EVENT_BACKLOG = 4096 };

/* Returns 0 or a negative errno. */
int events_start(struct daemon *daemon);
/* After the handles are closed. Accepts NULL. */
void events_free(struct events *events);

/* The handle gets every change from now on. */
void events_subscribe(struct events *events, struct handle *handle);
/* The same for an earlier daemon's reader, who is told of the gap. */
void events_resubscribe(struct events *events, struct handle *handle);

void events_add_session(struct events *events, const struct session *session, enum change change);

/* Adds the GPUs whose state has changed for another reason than a grant or a release. */
void events_add_gpus(struct events *events);
