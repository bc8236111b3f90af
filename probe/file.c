#include "file.h"

#include "basics.h"

#include <errno.h>
#include <fcntl.h>

int file_read(const char *path, char *text, size_t size)
{
    return file_read_at(AT_FDCWD, path, text, size);
}

int file_read_at(int folder, const char *path, char *text, size_t size)
{
    text[0] = '\0';
    AUTO_CLOSE int fd = openat(folder, path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    /* The kernel prints these files in one piece, so one read gives all that fits. */
    ssize_t length = read(fd, text, size - 1);
    if (length < 0)
        return -errno;
    text[length] = '\0';
    return (int)length;
}
