/* A card's sensors in sysfs. A value that cannot be read now is NAN. */
#pragma once

#include "sysfs.h"

/* The file's number, which may be negative. */
double sensor_read(const char *path);

struct hwmon {
    char folder[SYSFS_PATH_SIZE]; /* empty if there is none */
};

/* The first device in a card's `hwmon` folder, passing over those that i915 adds for its tiles. */
struct hwmon hwmon_find(const char *folder);

/* Reads `type`N_`attribute`, as temp2_input, of the first of `labels` that has a value. `labels`
 * ends with NULL; "" stands for a channel without a label. */
double hwmon_read(const struct hwmon *hwmon, const char *type, const char *attribute,
                  const char *const *labels);

#define LABELS(...) ((const char *const[]){__VA_ARGS__, NULL})
