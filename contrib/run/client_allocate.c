/* Asking for a session: one open, one write and one read, unless it has to wait. */
#include "client_files.h"

#include "basics.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <time.h>

#define FIRST_PAUSE (10 * MILLISECOND)
#define LONGEST_PAUSE (250 * MILLISECOND)

struct exchange {
    const struct client_request *request;
    char **env;
    char *sentence;
    bool sent;     /* the daemon may have made the session */
    bool accepted; /* by the latest attempt */
    bool announced;
};

PRINTF_LIKE(3, 4) static int fail(struct exchange *exchange, int error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(exchange->sentence, CLIENT_SENTENCE_SIZE, format, arguments);
    va_end(arguments);
    return error;
}

static bool is_disconnection(int error)
{
    return error == -ENOTCONN || error == -ECONNABORTED || error == -ESTALE;
}

static int explain_open(struct exchange *exchange, int error)
{
    const char *root = exchange->request->root;
    if (error == -ENOENT || error == -ENOTDIR)
        return fail(exchange, -ENOENT,
                    "gpufs is not mounted at %s: start it, or set GPUFS_ROOT to its mount point",
                    root);
    if (is_disconnection(error))
        return fail(exchange, -ENOTCONN, "the gpufs daemon of %s is not running", root);
    return fail(exchange, error, "cannot open %s/allocate: %s", root, strerror(-error));
}

static int explain_refusal(struct exchange *exchange, int fd, int error)
{
    AUTO_FREE char *text = NULL;
    if (is_disconnection(error))
        return -ENOTCONN;
    if (mount_read(fd, &text) == 0 && *text)
        return fail(exchange, error, "%.*s", (int)strcspn(text, "\n"), text);
    return fail(exchange, error, "the request was refused: %s", strerror(-error));
}

static int explain_end(struct exchange *exchange, int error)
{
    const struct client_request *request = exchange->request;
    if (is_disconnection(error))
        return -ENOTCONN;
    if (mount_find_error(request->root, request->id, exchange->sentence) == 0)
        return error;
    return fail(exchange, error, "session %s got no GPUs: %s", request->id, strerror(-error));
}

/* Without `new`, a request that the daemon already has changes nothing and keeps its place. */
static int send_request(struct exchange *exchange, int fd)
{
    const struct client_request *request = exchange->request;
    char line[CLIENT_REQUEST_SIZE];
    int length = snprintf(line, sizeof(line), "%s %s%s\n", request->id, request->words,
                          exchange->sent || request->may_join ? "" : " new");
    if (length >= (int)sizeof(line))
        return fail(exchange, -E2BIG, "the request is longer than %zu bytes", sizeof(line) - 1);
    exchange->sent = true;
    if (TEMP_FAILURE_RETRY(write(fd, line, (size_t)length)) < 0)
        return explain_refusal(exchange, fd, -errno);
    return 0;
}

static int await_env(struct exchange *exchange, int fd, char **env)
{
    const struct client_request *request = exchange->request;
    int result = mount_read(fd, env);
    if (result != -EAGAIN)
        return result;
    if (!exchange->announced && request->on_queued)
        request->on_queued(request);
    exchange->announced = true;
    /* A blocked read is answered with the grant itself; after poll() it would take two more trips.
     */
    return fcntl(fd, F_SETFL, 0) < 0 ? -errno : mount_read(fd, env);
}

/* A job that runs without its variables sees every GPU, so nothing less than this will do. */
static bool is_env_of(const char *env, const char *id)
{
    static const char key[] = "GPUFS_SESSION=";
    bool names_session = false;
    for (const char *line = env, *end; *line; line = end + 1) {
        end = strchr(line, '\n');
        if (!end || *line == '=' || !memchr(line, '=', (size_t)(end - line)))
            return false;
        if (strncmp(line, key, strlen(key)) == 0) {
            const char *value = line + strlen(key);
            names_session = strncmp(value, id, strlen(id)) == 0 && value + strlen(id) == end;
        }
    }
    return names_session;
}

static int attempt(struct exchange *exchange)
{
    const struct client_request *request = exchange->request;
    exchange->accepted = false;
    AUTO_CLOSE int fd = mount_open(request->root, "allocate", O_RDWR | O_NONBLOCK);
    if (fd < 0)
        return explain_open(exchange, fd);
    int result = send_request(exchange, fd);
    if (result < 0)
        return result;
    exchange->accepted = true;

    AUTO_FREE char *env = NULL;
    result = await_env(exchange, fd, &env);
    if (result < 0)
        return explain_end(exchange, result);
    if (!env || !is_env_of(env, request->id))
        return fail(exchange, -EPROTO,
                    "%s is not a gpufs mount: its allocate file gave no environment",
                    request->root);
    *exchange->env = env;
    env = NULL;
    return 0;
}

/* Between two daemons the mount point is dead, or an empty folder. */
static bool daemon_is_away(const struct exchange *exchange, int result)
{
    return exchange->sent && (result == -ENOTCONN || (result == -ENOENT && !exchange->accepted));
}

int client_allocate(const struct client_request *request, char **env,
                    char sentence[CLIENT_SENTENCE_SIZE])
{
    struct exchange exchange = {.request = request, .env = env, .sentence = sentence};
    int64_t away = 0; /* the sum of the pauses: time spent under Ctrl-Z does not count */
    int result;
    while (result = attempt(&exchange), daemon_is_away(&exchange, result)) {
        if (exchange.accepted)
            away = 0;
        if (away >= request->reconnect_seconds * SECOND)
            return fail(&exchange, -ENOTCONN,
                        "the gpufs daemon of %s stopped and was not back within %u s",
                        request->root, request->reconnect_seconds);
        int64_t pause = MIN(FIRST_PAUSE + away / 2, LONGEST_PAUSE);
        (void)nanosleep(&(struct timespec){.tv_nsec = pause * 1000}, NULL);
        away += pause;
    }
    return result;
}
