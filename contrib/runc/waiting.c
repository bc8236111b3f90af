#include "runc.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Docker pauses for at most a minute before a restart. */
enum { RESTART_SECONDS = 75, FIRST_PAUSE_MS = 250, LONGEST_PAUSE_MS = 16000 };

struct waiter {
    struct start start;
    const json_t *spec;
    const char *container;
};

int waiting_prepare(json_t *spec, const struct start *start)
{
    /* Under --gpus, NVIDIA's hook would give it the GPUs that this variable names. */
    json_auto_t *no_gpus = json_pack("{s{s[s]}}", "process", "env", "NVIDIA_VISIBLE_DEVICES=void");
    if (!no_gpus ||
        json_object_set_new(document_make(spec, "annotations", json_object()), WAITING_NOTE,
                            json_sprintf("%s %s", start->session, start->words)) < 0)
        return -ENOMEM;
    return spec_add_access(spec, no_gpus, false)
               ?: spec_add_refusal(spec, "startContainer", "the container has no GPUs yet");
}

void waiting_tell(const char *sentence)
{
    static char last[CLIENT_SENTENCE_SIZE];
    char line[CLIENT_SENTENCE_SIZE];
    if (strcmp(sentence_for_engine("gpufs: " NOT_STARTED, sentence, line), last) != 0)
        (void)dprintf(STDERR_FILENO, "%s\n", line);
    SET_TEXT(last, line);
}

static void tell_reason(const char *session)
{
    char reason[CLIENT_SENTENCE_SIZE];
    if (client_find_waiter(session, reason) > 0)
        waiting_tell(reason);
}

static bool stops_within(const struct start *start, int milliseconds)
{
    struct pollfd stopped = {.fd = start->watched, .events = POLLIN};
    return TEMP_FAILURE_RETRY(poll(&stopped, 1, milliseconds)) != 0;
}

/* The keeper exits with the container, and so takes a stopped one out of the queue. The granted
 * session must outlive both, and moves to this process. One whose oci.json cannot be read would
 * only fail the restart, and ends with the keeper. */
static bool try_to_acquire(const struct waiter *waiter)
{
    const struct start *start = &waiter->start;
    struct keeper keeper;
    struct refusal why;
    AUTO_FREE char *fragment = NULL;
    int error = start_allocate(start, waiter->spec, &keeper, &why)
                    ?: start_read(start, "oci.json", &fragment, &why);
    if (error && !stops_within(start, 0))
        waiting_tell(error == -ECANCELED ? "its request was cancelled, but with a restart policy "
                                           "it asks again; `docker stop` gives up"
                                         : why.sentence);
    bool has_gpus = !error && keeper_hand_over(start->session, getpid()) == 0;
    close_descriptor(&keeper.socket);
    if (keeper.pid > 0)
        (void)TEMP_FAILURE_RETRY(waitpid(keeper.pid, NULL, 0));
    return has_gpus;
}

/* Until the restart takes them, or the container is removed or loses its policy. */
static void hold_gpus(const struct waiter *waiter)
{
    for (int second = 0; second < RESTART_SECONDS; second++)
        if (!keeper_keep(-1, waiter->start.session, 1) ||
            !docker_read_facts(waiter->spec, waiter->container).has_policy)
            return;
}

static void wait_and_restart(const struct waiter *waiter)
{
    for (int pause = FIRST_PAUSE_MS; !try_to_acquire(waiter);
         pause = MIN(2 * pause, LONGEST_PAUSE_MS)) {
        if (stops_within(&waiter->start, pause)) {
            (void)dprintf(STDERR_FILENO, "gpufs: stopped while it waited\n");
            return;
        }
    }
    bool will_restart = docker_read_facts(waiter->spec, waiter->container).will_restart;
    (void)dprintf(
        STDERR_FILENO, "gpufs: %s\n",
        will_restart
            ? "the GPUs are granted; it now exits with 137, as expected, and Docker restarts it"
            : "its turn has come, but Docker would no longer restart it; use `docker start`");
    /* The engine waits for the end of the container's output. */
    close(STDERR_FILENO);
    if (syscall(SYS_pidfd_send_signal, waiter->start.watched, SIGKILL, NULL, 0) == 0 &&
        will_restart)
        hold_gpus(waiter);
}

/* The engine also waits until every process has closed the runtime's output. */
static void detach(pid_t first_process)
{
    char path[32];
    (void)snprintf(path, sizeof(path), "/proc/%d/fd/2", first_process);
    AUTO_CLOSE int nothing = client_open("/dev/null", O_RDWR);
    AUTO_CLOSE int log = client_open(path, O_WRONLY | O_APPEND | O_NONBLOCK);
    (void)setsid();
    (void)signal(SIGPIPE, SIG_IGN);
    (void)dup2(nothing, STDIN_FILENO);
    (void)dup2(nothing, STDOUT_FILENO);
    (void)dup2(log < 0 ? nothing : log, STDERR_FILENO);
}

int waiting_begin(const json_t *state, struct refusal *why)
{
    char path[CLIENT_PATH_SIZE];
    (void)snprintf(path, sizeof(path), "%s/config.json", document_text(state, "bundle"));
    json_auto_t *spec = document_load(path);
    if (!spec)
        return REFUSE(why, EIO, "cannot read %s", path);
    pid_t first_process = (pid_t)json_integer_value(json_object_get(state, "pid"));
    AUTO_CLOSE int watched = open_pidfd(first_process);
    if (watched < 0)
        return REFUSE(why, -watched, "cannot watch the container: %s", strerror(-watched));
    struct waiter waiter = {.start = {.watched = watched, .on_queued = tell_reason},
                            .spec = spec,
                            .container = document_text(state, "id")};
    const char *note = state_note(state, WAITING_NOTE);
    size_t id_length = strcspn(note, " ");
    (void)snprintf(waiter.start.session, SESSION_ID_SIZE, "%.*s", (int)id_length, note);
    (void)snprintf(waiter.start.words, CLIENT_REQUEST_SIZE, "%s wait", note + id_length);
    pid_t child = fork();
    if (child != 0)
        return child < 0 ? REFUSE(why, EAGAIN, "cannot start a process: %s", strerror(errno)) : 0;
    detach(first_process);
    wait_and_restart(&waiter);
    _exit(0);
}
