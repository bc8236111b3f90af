/* Asking for a session: one open, one write and one read, unless it has to wait. */
#include "client.h"

#include <fcntl.h>
#include <sys/statfs.h>

#define FIRST_PAUSE (10 * MILLISECOND)
#define LONGEST_PAUSE (250 * MILLISECOND)

/* During an upgrade from 0.1.0, new clients meet the old daemon, which refuses `command=` with
 * these words. They wait for its restart. */
#define REFUSAL_BY_0_1_0 "'command' is no word"

/* One request, through all its attempts. */
struct exchange {
    const struct client_request *request;
    char **env;
    char *sentence;
    bool sent;        /* the daemon may have made the session */
    bool accepted;    /* the latest write succeeded */
    bool announced;   /* on_queued has been called */
    bool is_outdated; /* the latest write went to a daemon that is too old for it */
};

/* Sets the sentence, and yields `error`. */
#define EXPLAIN(exchange, error, ...)                                                              \
    ((void)snprintf((exchange)->sentence, CLIENT_SENTENCE_SIZE, __VA_ARGS__), error)

static bool is_disconnection(int error)
{
    return error == -ENOTCONN || error == -ECONNABORTED || error == -ESTALE;
}

static bool is_in_container(void)
{
    return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0;
}

static int explain_open(struct exchange *exchange, int error)
{
    const char *root = client_root();
    if (error == -ENOENT || error == -ENOTDIR)
        return EXPLAIN(exchange, -ENOENT,
                       "gpufs is not mounted at %s: start it, or set GPUFS_ROOT to its mount point",
                       root);
    if (is_disconnection(error))
        return EXPLAIN(
            exchange, -ENOTCONN, "the gpufs daemon of %s is not running%s", root,
            is_in_container()
                ? ", or this container has the mount of an earlier one, and must be restarted"
                : "");
    if (error == -EROFS)
        return EXPLAIN(exchange, error,
                       "%s is read-only here; give a service ReadWritePaths=%s, and a container "
                       "the mount without ro",
                       root, root);
    return EXPLAIN(exchange, error, "cannot open %s/allocate: %s", root, strerror(-error));
}

static int explain_refusal(struct exchange *exchange, int fd, int error)
{
    AUTO_FREE char *text = NULL;
    if (is_disconnection(error))
        return -ENOTCONN;
    if (client_read_descriptor(fd, &text) < 0 || !*text)
        return EXPLAIN(exchange, error, "the request was refused: %s", strerror(-error));
    exchange->is_outdated = has_prefix(text, REFUSAL_BY_0_1_0);
    return EXPLAIN(exchange, error, "%.*s", (int)strcspn(text, "\n"), text);
}

static int explain_end(struct exchange *exchange, int error)
{
    const char *id = exchange->request->id;
    if (is_disconnection(error))
        return -ENOTCONN;
    if (client_find_error(id, exchange->sentence) == 0)
        return error;
    return EXPLAIN(exchange, error, "session %s got no GPUs: %s", id, strerror(-error));
}

/* Without `new`, a request that the daemon already has changes nothing and keeps its place. */
static int send_request(struct exchange *exchange, int fd)
{
    const struct client_request *request = exchange->request;
    char line[CLIENT_REQUEST_SIZE];
    int length = snprintf(line, sizeof(line), "%s %s%s\n", request->id, request->words,
                          exchange->sent || request->may_join ? "" : " new");
    if (length >= (int)sizeof(line))
        return EXPLAIN(exchange, -E2BIG, "the request is longer than %zu bytes", sizeof(line) - 1);
    exchange->sent = true;
    if (TEMP_FAILURE_RETRY(write(fd, line, (size_t)length)) < 0)
        return explain_refusal(exchange, fd, -errno);
    return 0;
}

static int await_env(struct exchange *exchange, int fd)
{
    const struct client_request *request = exchange->request;
    int result = client_read_descriptor(fd, exchange->env);
    if (result != -EAGAIN)
        return result;
    if (!exchange->announced && request->on_queued)
        request->on_queued(request->id);
    exchange->announced = true;
    /* A blocking read returns the grant itself, which saves two round trips over poll(). */
    return fcntl(fd, F_SETFL, 0) < 0 ? -errno : client_read_descriptor(fd, exchange->env);
}

/* A job that runs without its variables sees every GPU, so the answer must be whole
 * `KEY=value` lines that name this session. */
static bool is_env_of(const char *env, const char *id)
{
    static const char key[] = "GPUFS_SESSION=";
    bool names_session = false;
    for (const char *line = env, *end; *line; line = end + 1) {
        end = strchr(line, '\n');
        if (!end || *line == '=' || !memchr(line, '=', (size_t)(end - line)))
            return false;
        if (has_prefix(line, key)) {
            const char *value = line + strlen(key);
            names_session = has_prefix(value, id) && value + strlen(id) == end;
        }
    }
    return names_session;
}

/* Debian 11's <linux/magic.h> lacks it. */
enum { FUSE_MAGIC = 0x65735546 };

/* It may have an `allocate` all the same: root's `echo` makes one while the daemon is stopped. */
static bool is_bare_folder(void)
{
    struct statfs status;
    return statfs(client_root(), &status) == 0 && status.f_type != FUSE_MAGIC;
}

static int attempt(struct exchange *exchange)
{
    exchange->accepted = exchange->is_outdated = false;
    if (exchange->sent && is_bare_folder())
        return -ENOENT;
    char path[CLIENT_PATH_SIZE];
    AUTO_CLOSE int fd = client_open(client_path(path, "allocate"), O_RDWR | O_NONBLOCK);
    if (fd < 0)
        return explain_open(exchange, fd);
    int result = send_request(exchange, fd);
    if (result < 0)
        return result;
    exchange->accepted = true;
    result = await_env(exchange, fd);
    if (result < 0)
        return explain_end(exchange, result);
    if (!is_env_of(*exchange->env, exchange->request->id))
        return EXPLAIN(exchange, -EPROTO,
                       "%s is not a gpufs mount: its allocate file gave no environment",
                       client_root());
    return 0;
}

/* While the daemon restarts, its mount point is disconnected or a plain folder. */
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
    while (result = attempt(&exchange), exchange.is_outdated || daemon_is_away(&exchange, result)) {
        if (exchange.accepted)
            away = 0;
        bool gives_up = away >= request->reconnect_seconds * SECOND;
        if (gives_up && exchange.is_outdated)
            return EXPLAIN(&exchange, -ENOTCONN,
                           "gpufs was upgraded, but the old daemon still serves %s; ask an admin "
                           "to run: systemctl restart gpufs",
                           client_root());
        if (gives_up)
            return EXPLAIN(&exchange, -ENOTCONN,
                           "the gpufs daemon of %s stopped and was not back within %u s",
                           client_root(), request->reconnect_seconds);
        int64_t pause = MIN(FIRST_PAUSE + away / 2, LONGEST_PAUSE);
        (void)nanosleep(&(struct timespec){.tv_nsec = pause * 1000}, NULL);
        away += pause;
    }
    return result;
}
