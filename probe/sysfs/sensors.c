#include "sensors.h"

#include <math.h>

/* The GPU drivers put the channels that stand for the whole chip first. */
enum { CHANNELS = 3, WORD_SIZE = 32 };

double sensor_read(const char *path)
{
    char text[WORD_SIZE];
    sysfs_read(NULL, path, text, sizeof(text));
    bool negative = *text == '-';
    const char *cursor = text + negative;
    uint64_t number;
    if (!cursor_take_number(&cursor, 10, &number))
        return NAN;
    return negative ? -(double)number : (double)number;
}

struct hwmon hwmon_find(const char *folder)
{
    AUTO_LISTING struct listing names = sysfs_list(NULL, folder);
    for (size_t i = 0; i < names.count; i++) {
        struct hwmon hwmon;
        char name[WORD_SIZE];
        sysfs_path(hwmon.folder, "%s/%s", folder, names.entries[i]->d_name);
        sysfs_read_line(NULL, PATH("%s/name", hwmon.folder), name, sizeof(name));
        if (!strstr(name, "_gt"))
            return hwmon;
    }
    return (struct hwmon){0};
}

double hwmon_read(const struct hwmon *hwmon, const char *type, const char *attribute,
                  const char *const *labels)
{
    if (!*hwmon->folder)
        return NAN;
    char label_of[CHANNELS][WORD_SIZE];
    for (unsigned i = 0; i < CHANNELS; i++)
        sysfs_read_line(NULL, PATH("%s/%s%u_label", hwmon->folder, type, i + 1), label_of[i],
                        WORD_SIZE);
    double value = NAN;
    for (; *labels && isnan(value); labels++)
        for (unsigned i = 0; i < CHANNELS && isnan(value); i++)
            if (strcmp(label_of[i], *labels) == 0)
                value = sensor_read(PATH("%s/%s%u_%s", hwmon->folder, type, i + 1, attribute));
    return value;
}
