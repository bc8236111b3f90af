/* The whole host, or its past, in one format each. All return 0, -ENOMEM or -EIO. They touch
 * nothing but their snapshot, so any thread may call them. One of COPY_ALL must have had
 * snapshot_link(). */
#pragma once

#include "fs/util/text.h"
#include "snapshot.h"

/* Tables for people. */
int report_status(struct snapshot *snapshot, FILE *out);
int report_week(struct snapshot *snapshot, FILE *out);

int report_status_json(struct snapshot *snapshot, FILE *out);
/* Prometheus text. */
int report_metrics(struct snapshot *snapshot, FILE *out);

int report_queue(struct snapshot *snapshot, FILE *out);
void report_waiter(const struct session_copy *waiter, const char *owner, struct moment now,
                   FILE *out);
int report_calendar(struct snapshot *snapshot, FILE *out);

/* CSV. History comes in pieces: `cursor` starts at 0, and is 0 again after the last. */
int report_history(struct snapshot *snapshot, uint64_t *cursor, FILE *out);
int report_usage(struct snapshot *snapshot, FILE *out);
