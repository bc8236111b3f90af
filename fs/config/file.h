/* Reading the configuration file. */
#pragma once

#include "config.h"
#include "options.h"
#include "refusal.h"

/* Both return 0 and a configuration that the caller frees, or a negative errno with a sentence
 * that names the file and the line; `*config` is then untouched. */
int config_load(const struct options *options, struct config **config, struct refusal *why);
/* A NULL file gives the defaults. */
int config_read(FILE *file, const char *name, struct config **config, struct refusal *why);

/* Accepts NULL. */
void config_free(struct config *config);
