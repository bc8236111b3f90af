#include "sysfs.h"

#include "file.h"
#include "text.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

void sysfs_note_error(struct sysfs *sysfs, int error)
{
    if (error == -ENOMEM || error == -EMFILE || error == -ENFILE)
        sysfs->shortage = error;
}

int sysfs_read(struct sysfs *sysfs, const char *folder, const char *name, char *text, size_t size)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "%s/%s", folder, name);
    int length = file_read(path, text, size);
    sysfs_note_error(sysfs, length);
    return MIN(length, 0);
}

void sysfs_read_line(struct sysfs *sysfs, const char *folder, const char *name, char *line,
                     size_t size)
{
    char text[SYSFS_FILE_SIZE];
    sysfs_read(sysfs, folder, name, text, sizeof(text));
    text_copy_line(line, size, text);
}

uint64_t sysfs_read_number(struct sysfs *sysfs, const char *folder, const char *name, unsigned base,
                           uint64_t otherwise)
{
    char text[SYSFS_FILE_SIZE];
    sysfs_read(sysfs, folder, name, text, sizeof(text));
    const char *cursor = text;
    uint64_t number;
    return text_take_number(&cursor, base, &number) ? number : otherwise;
}

void sysfs_read_link(struct sysfs *sysfs, const char *folder, const char *name,
                     char target[SYSFS_PATH_SIZE])
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof(path), "%s/%s", folder, name);
    ssize_t length = readlink(path, target, SYSFS_PATH_SIZE - 1);
    if (length < 0)
        sysfs_note_error(sysfs, -errno);
    target[MAX(length, 0)] = '\0';
}

bool sysfs_is_device_node(struct sysfs *sysfs, const char *path)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISCHR(status.st_mode);
    sysfs_note_error(sysfs, -errno);
    return false;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

struct listing sysfs_list(struct sysfs *sysfs, const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count >= 0)
        return (struct listing){.count = (size_t)count, .entries = entries};
    sysfs_note_error(sysfs, -errno);
    return (struct listing){0};
}

void listing_done(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
    *listing = (struct listing){0};
}
