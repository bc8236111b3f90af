/* Reading the files of a mount. */
#include "client_files.h"

#include "basics.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>

enum { FIRST_READ_SIZE = 4096, FILE_SIZE_MAX = 64 << 20 };

const char *client_root(void)
{
    const char *root = getenv("GPUFS_ROOT");
    return root && *root ? root : "/run/gpufs";
}

bool client_id_is_wellformed(const char *id)
{
    size_t length =
        strspn(id, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.:-");
    return length > 0 && length < CLIENT_ID_SIZE && !id[length] && id[0] != '.';
}

bool client_word_has_key(const char *word, const char *key)
{
    return strcspn(word, "= \t") == strlen(key) && strncasecmp(word, key, strlen(key)) == 0;
}

int mount_open(const char *root, const char *name, int flags)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof(path), "%s/%s", root, name) >= (int)sizeof(path))
        return -ENAMETOOLONG;
    int fd = (int)TEMP_FAILURE_RETRY(open(path, flags | O_CLOEXEC | O_NOCTTY));
    return fd < 0 ? -errno : fd;
}

int mount_read(int fd, char **text)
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

static int read_file(const char *root, const char *name, char **text)
{
    AUTO_CLOSE int fd = mount_open(root, name, O_RDONLY);
    return fd < 0 ? fd : mount_read(fd, text);
}

int client_find_session(const char *root, const char *id)
{
    char name[NAME_MAX];
    if (!client_id_is_wellformed(id))
        return -ENOENT;
    (void)snprintf(name, sizeof(name), "sessions/%s", id);
    AUTO_CLOSE int fd = mount_open(root, name, O_PATH);
    return MIN(fd, 0);
}

int client_read_session(const char *root, const char *id, const char *name, char **text)
{
    char path[NAME_MAX];
    if (!client_id_is_wellformed(id))
        return -ENOENT;
    (void)snprintf(path, sizeof(path), "sessions/%s/%s", id, name);
    return read_file(root, path, text);
}

int client_read_gpu(const char *root, unsigned number, const char *name, char **text)
{
    char path[NAME_MAX];
    (void)snprintf(path, sizeof(path), "gpus/%u/%s", number, name);
    return read_file(root, path, text);
}

/* Lines of `errors` and `queue` have a session id as their second word. Returns the last line about
 * this session and, in *rest, what follows the id; or NULL. Cuts the text up. */
static const char *last_line_about(char *text, const char *id, const char **rest)
{
    size_t id_length = strlen(id);
    const char *found = NULL;
    for (const char *line; (line = strsep(&text, "\n"));) {
        const char *blank = strchr(line, ' ');
        if (blank && strncmp(blank + 1, id, id_length) == 0 && blank[1 + id_length] == ' ') {
            found = line;
            *rest = blank + 1 + id_length + 1;
        }
    }
    return found;
}

int mount_find_error(const char *root, const char *id, char sentence[CLIENT_SENTENCE_SIZE])
{
    AUTO_FREE char *errors = NULL;
    const char *rest;
    int result = read_file(root, "errors", &errors);
    if (result < 0)
        return result;
    if (!last_line_about(errors, id, &rest))
        return -ENOENT;
    (void)snprintf(sentence, CLIENT_SENTENCE_SIZE, "%s", rest);
    return 0;
}

int client_find_waiter(const char *root, const char *id, char reason[CLIENT_SENTENCE_SIZE])
{
    static const char separator[] = " : ";
    AUTO_FREE char *queue = NULL;
    const char *rest;
    int result = read_file(root, "queue", &queue);
    if (result < 0)
        return result;
    const char *line = last_line_about(queue, id, &rest);
    if (!line)
        return -ENOENT;
    long position = strtol(line, NULL, 10);
    rest = strstr(rest, separator);
    if (!rest || position < 1 || position > INT_MAX)
        return -EPROTO;
    (void)snprintf(reason, CLIENT_SENTENCE_SIZE, "%s", rest + strlen(separator));
    return (int)position;
}
