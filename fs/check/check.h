/* gpufs --check: what can run on each GPU, and what would stop this user. */
#pragma once

#include "basics.h"
#include "fs/config/options.h"
#include "inventory.h"

/* Prints to standard output, mounts nothing and touches no state file. Uses only the options for
 * the configuration and for simulation. Returns the exit status: 0 if nothing stops the user. */
int check_run(const struct options *options);

/* The rest is for this folder. */

/* Finds the GPUs, or makes up `simulate` of them, and prints them. Returns 0 or a negative errno.
 * The caller frees the inventory, also after an error. */
int check_gpus(unsigned simulate, struct inventory **inventory);
void check_nodes(const struct inventory *inventory);
int check_containers(const struct inventory *inventory); /* 0 or -ENOMEM */

/* A problem stops the user and fails the check; a note does neither. A fix follows either. */
enum line_kind { LINE_PLAIN, LINE_PCI, LINE_NOTE, LINE_PROBLEM, LINE_FIX };

/* Escapes the text and wraps it. */
PRINTF_LIKE(2, 3) void report_line(enum line_kind kind, const char *format, ...);
/* Prints the number of problems, and returns the exit status. */
int report_finish(void);
