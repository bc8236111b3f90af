#include "sensors.h"

#include "text.h"

#include <math.h>

/* The GPU drivers put the channels that stand for the whole chip first. */
enum { CHANNELS = 3, NAME_SIZE = 32 };

double sensor_read(const char *folder, const char *name)
{
    char text[NAME_SIZE];
    sysfs_read(&(struct sysfs){0}, folder, name, text, sizeof(text));
    bool negative = *text == '-';
    const char *cursor = text + negative;
    uint64_t number;
    if (!text_take_number(&cursor, 10, &number))
        return NAN;
    return negative ? -(double)number : (double)number;
}

double clock_table_parse(const char *text)
{
    const char *cursor = strchr(text, '*');
    if (!cursor)
        return NAN;
    while (cursor > text && !strchr(":\n", cursor[-1]))
        cursor--;
    cursor += strspn(cursor, " ");
    uint64_t mhz;
    if (!text_take_digits(&cursor, 10, &mhz) || strncasecmp(cursor, "MHz", strlen("MHz")) != 0)
        return NAN;
    return (double)mhz;
}

struct hwmon hwmon_find(const char *card_folder)
{
    struct sysfs sysfs = {0};
    char parent[SYSFS_PATH_SIZE];
    (void)snprintf(parent, sizeof(parent), "%s/hwmon", card_folder);
    AUTO_LISTING struct listing names = sysfs_list(&sysfs, parent);
    for (size_t i = 0; i < names.count; i++) {
        struct hwmon hwmon;
        char name[NAME_SIZE];
        (void)snprintf(hwmon.folder, sizeof(hwmon.folder), "%s/%s", parent,
                       names.entries[i]->d_name);
        sysfs_read_line(&sysfs, hwmon.folder, "name", name, sizeof(name));
        if (!strstr(name, "_gt"))
            return hwmon;
    }
    return (struct hwmon){0};
}

static const char *channel_file(const char *type, unsigned index, const char *attribute,
                                char name[NAME_SIZE])
{
    (void)snprintf(name, NAME_SIZE, "%s%u_%s", type, index + 1, attribute);
    return name;
}

double hwmon_read(const struct hwmon *hwmon, const char *type, const char *attribute,
                  const char *const *labels)
{
    if (!*hwmon->folder)
        return NAN;
    char name[NAME_SIZE], label_of[CHANNELS][NAME_SIZE];
    for (unsigned i = 0; i < CHANNELS; i++)
        sysfs_read_line(&(struct sysfs){0}, hwmon->folder, channel_file(type, i, "label", name),
                        label_of[i], NAME_SIZE);
    double value = NAN;
    for (; *labels && isnan(value); labels++)
        for (unsigned i = 0; i < CHANNELS && isnan(value); i++)
            if (strcmp(label_of[i], *labels) == 0)
                value = sensor_read(hwmon->folder, channel_file(type, i, attribute, name));
    return value;
}
