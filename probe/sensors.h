/* A card's sensors in sysfs. A value that cannot be read now is NAN. */
#pragma once

#include "sysfs.h"

/* The file's number, which may be negative. */
double sensor_read(const char *folder, const char *name);

/* The level in use in an amdgpu clock table such as pp_dpm_sclk, in MHz. */
double clock_table_parse(const char *text);

struct hwmon {
    char folder[SYSFS_PATH_SIZE]; /* empty if there is none */
};

/* The card's first hwmon device, passing over those that i915 adds for its tiles. */
struct hwmon hwmon_find(const char *card_folder);

/* Reads `type`N_`attribute`, as temp2_input, of the first of `labels` that has a value. `labels`
 * ends with NULL; "" stands for a channel without a label. */
double hwmon_read(const struct hwmon *hwmon, const char *type, const char *attribute,
                  const char *const *labels);

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
