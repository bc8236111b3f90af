/* The parser for /proc/driver/nvidia/gpus/ADDRESS/information. */
#pragma once

#include <stdbool.h>

enum { NVIDIA_MAJOR = 195, NVIDIA_LAST_MINOR = 247 }; /* of a GPU's own node */

struct nvidia_information {
    char model[128]; /* empty if the driver does not know it, as is the UUID */
    char uuid[48];
    int minor; /* -1 if unknown */
    bool excluded;
};

struct nvidia_information nvidia_information_parse(const char *text);

/* Whether all of `text` is `prefix`, such as "GPU-", and a UUID. */
bool nvidia_is_uuid(const char *text, const char *prefix);
