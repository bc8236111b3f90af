/* The parts of gpufs --check, and how they report. */
#pragma once

#include "basics.h"
#include "inventory.h"

/* A problem stops the user and fails the check; a note does neither. */
enum severity { SEVERITY_NOTE, SEVERITY_PROBLEM };

struct report {
    FILE *out;
    unsigned problems;
};

/* These escape their text and wrap it. A fix belongs to the finding before it. */
PRINTF_LIKE(3, 4)
void report_finding(struct report *report, enum severity severity, const char *format, ...);
PRINTF_LIKE(2, 3) void report_fix(struct report *report, const char *format, ...);
PRINTF_LIKE(3, 4)
void report_line(struct report *report, const char *label, const char *format, ...);

/* check_gpus.c: prints alike GPUs once. Returns 0 or a negative errno. */
int check_gpus(struct report *report, const struct inventory *inventory);

/* check_nodes.c: /dev/fuse and the GPUs' nodes, none of which it opens. */
void check_nodes(struct report *report, const struct inventory *inventory);
