/* Reading the files of a mount. */
#include "client.h"

#include <fcntl.h>

enum { FIRST_READ_SIZE = 4096, FILE_SIZE_MAX = 64 << 20 };

const char *client_root(void)
{
    const char *root = getenv("GPUFS_ROOT");
    return root && *root ? root : "/run/gpufs";
}

const char *client_path(char path[CLIENT_PATH_SIZE], const char *format, ...)
{
    int used = MIN(snprintf(path, CLIENT_PATH_SIZE, "%s/", client_root()), CLIENT_PATH_SIZE - 1);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path + used, (size_t)(CLIENT_PATH_SIZE - used), format, arguments);
    va_end(arguments);
    return path;
}

bool client_id_is_wellformed(const char *id)
{
    size_t length = strspn(id, LETTERS DIGITS "_.:-");
    return length > 0 && length < SESSION_ID_SIZE && !id[length] && id[0] != '.';
}

int client_open(const char *path, int flags)
{
    int fd = (int)TEMP_FAILURE_RETRY(open(path, flags | O_CLOEXEC | O_NOCTTY));
    return fd < 0 ? -errno : fd;
}

int client_read_descriptor(int fd, char **text)
{
    AUTO_FREE char *buffer = NULL;
    size_t length = 0;
    for (size_t size = FIRST_READ_SIZE; size <= FILE_SIZE_MAX; size *= 2) {
        char *grown = realloc(buffer, size + 1);
        if (!grown)
            return -ENOMEM;
        buffer = grown;
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, buffer + length, size - length));
        if (got < 0)
            return -errno;
        length += (size_t)got;
        if (length < size) {
            buffer[length] = '\0';
            *text = buffer;
            buffer = NULL;
            return 0;
        }
    }
    return -EFBIG;
}

int client_read(const char *path, char **text)
{
    AUTO_CLOSE int fd = client_open(path, O_RDONLY);
    return fd < 0 ? fd : client_read_descriptor(fd, text);
}

int client_read_session(const char *id, const char *name, char **text)
{
    char path[CLIENT_PATH_SIZE];
    return client_read(client_path(path, "sessions/%s/%s", id, name), text);
}

/* Finds the last line about this session in `errors` or its `queue`, whose lines are `TIME ID ...`
 * and `POSITION ID ...`. Copies what follows `mark` there, and returns the line's leading number.
 */
static long find_line(const char *path, const char *id, const char *mark,
                      char rest[CLIENT_SENTENCE_SIZE])
{
    AUTO_FREE char *text = NULL;
    int error = client_read(path, &text);
    long number = error ? error : -ENOENT;
    for (char *lines = text, *line; (line = strsep(&lines, "\n"));) {
        const char *first = strsep(&line, " "), *second = strsep(&line, " ");
        if (line && strcmp(second, id) == 0 && (line = strstr(line, mark))) {
            number = strtol(first, NULL, 10);
            (void)snprintf(rest, CLIENT_SENTENCE_SIZE, "%s", line + strlen(mark));
        }
    }
    return number;
}

int client_find_error(const char *id, char sentence[CLIENT_SENTENCE_SIZE])
{
    char path[CLIENT_PATH_SIZE];
    long time = find_line(client_path(path, "errors"), id, "", sentence);
    return time < 0 ? (int)time : 0;
}

int client_find_waiter(const char *id, char reason[CLIENT_SENTENCE_SIZE])
{
    char path[CLIENT_PATH_SIZE];
    return (int)find_line(client_path(path, "sessions/%s/queue", id), id, " : ", reason);
}
