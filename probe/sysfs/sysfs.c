#include "sysfs.h"

#include <stdarg.h>
#include <sys/stat.h>

int shortage_record(struct shortage *shortage, int result)
{
    if (shortage && (result == -ENOMEM || result == -EMFILE || result == -ENFILE))
        shortage->error = result;
    return result;
}

const char *sysfs_path(char path[SYSFS_PATH_SIZE], const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path, SYSFS_PATH_SIZE, format, arguments);
    va_end(arguments);
    return path;
}

int sysfs_read(struct shortage *shortage, const char *path, char *text, size_t size)
{
    return sysfs_read_at(shortage, AT_FDCWD, path, text, size);
}

int sysfs_read_at(struct shortage *shortage, int folder, const char *path, char *text, size_t size)
{
    AUTO_CLOSE int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    /* The kernel prints these files in one piece, so one read gives all that fits. */
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    text[MAX(length, 0)] = '\0';
    return length < 0 ? shortage_record(shortage, -errno) : (int)length;
}

void sysfs_read_line(struct shortage *shortage, const char *path, char *line, size_t size)
{
    char text[SYSFS_FILE_SIZE];
    sysfs_read(shortage, path, text, sizeof(text));
    copy_first_line(line, size, text);
}

uint64_t sysfs_read_number(struct shortage *shortage, const char *path, int base,
                           uint64_t otherwise)
{
    char text[SYSFS_FILE_SIZE];
    sysfs_read(shortage, path, text, sizeof(text));
    uint64_t number;
    return cursor_take_number(&(const char *){text}, base, &number) ? number : otherwise;
}

char *sysfs_read_link(struct shortage *shortage, const char *path, char target[SYSFS_PATH_SIZE])
{
    ssize_t length = readlink(path, target, SYSFS_PATH_SIZE - 1);
    shortage_record(shortage, length < 0 ? -errno : 0);
    target[MAX(length, 0)] = '\0';
    return target;
}

bool sysfs_has_type(struct shortage *shortage, const char *path, mode_t type)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return (status.st_mode & S_IFMT) == type;
    shortage_record(shortage, -errno);
    return false;
}

FILE *sysfs_open(struct shortage *shortage, const char *path)
{
    FILE *file = fopen(path, "re");
    shortage_record(shortage, file ? 0 : -errno);
    return file;
}

DIR *sysfs_open_folder(struct shortage *shortage, const char *path)
{
    DIR *folder = opendir(path);
    shortage_record(shortage, folder ? 0 : -errno);
    return folder;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

struct listing sysfs_list(struct shortage *shortage, const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count >= 0)
        return (struct listing){.count = (size_t)count, .entries = entries};
    shortage_record(shortage, -errno);
    return (struct listing){0};
}

void listing_done(struct listing *listing)
{
    for (size_t i = 0; i < listing->count; i++)
        free(listing->entries[i]);
    free(listing->entries);
}
