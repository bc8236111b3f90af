/* Another process's environment, whose size and content that process chooses. */
#include "proc.h"

#include <errno.h>

enum { USUAL_SIZE = 16384 };

/* `text` starts with a NUL of ours, so that the first entry looks like the others. */
static void copy_value(const char *text, size_t length, const char *name, char *value, size_t size)
{
    char key[64];
    int key_length = snprintf(key, sizeof(key), "%c%s=", '\0', name);
    const char *start = memmem(text, length, key, MIN((size_t)key_length, sizeof(key)));
    if (!start)
        return;
    start += key_length;
    const char *end = memchr(start, '\0', MIN(size, (size_t)(text + length - start)));
    if (end)
        memcpy(value, start, (size_t)(end - start) + 1);
}

int environ_read(const char *path, const char *name, char *value, size_t size)
{
    value[0] = '\0';
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    AUTO_FREE char *text = NULL;
    size_t length = 1;
    bool filled = true;
    for (size_t room = USUAL_SIZE; filled && room <= ENVIRON_SEARCHED; room *= 2) {
        char *larger = realloc(text, 1 + room);
        if (!larger)
            return -ENOMEM;
        text = larger;
        ssize_t got = read(fd, text + length, 1 + room - length);
        if (got < 0)
            return -errno;
        length += (size_t)got;
        filled = length == 1 + room;
    }
    text[0] = '\0';
    copy_value(text, length, name, value, size);
    return 0;
}
