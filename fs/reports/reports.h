/* The whole host, or its past, in one format each. All return 0, -ENOMEM or -EIO. */
#pragma once

#include "fs/watch/monitor.h"

/* Tables for people. */
int report_status(const struct monitor *monitor, FILE *out);
int report_status_json(const struct monitor *monitor, FILE *out);
/* Prometheus text. */
int report_metrics(struct alloc *alloc, const struct monitor *monitor, FILE *out);

/* CSV. History comes in pieces: `cursor` starts at 0, and is UINT64_MAX after the last. */
int report_history(struct alloc *alloc, uint64_t *cursor, FILE *out);
int report_usage(struct alloc *alloc, FILE *out);
