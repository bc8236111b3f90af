#include "runc.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

/* Docker pauses for at most a minute before a restart. */
enum { RESTART_SECONDS = 75, FIRST_PAUSE_MS = 250, LONGEST_PAUSE_MS = 16000 };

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
    if (strcmp(sentence_for_engine("gpufs: not started yet: ", sentence, line), last) != 0)
        (void)dprintf(STDERR_FILENO, "%s\n", line);
    SET_TEXT(last, line);
}

static void tell_reason(const char *session)
{
    char reason[CLIENT_SENTENCE_SIZE];
    if (client_find_waiter(session, reason) > 0)
        waiting_tell(reason);
}

/* The keeper exits with the container, and so takes a stopped one out of the queue. The granted
 * session must outlive both, and moves to this process. */
static bool try_to_acquire(const struct start *start)
{
    struct keeper keeper;
    struct refusal why;
    int error = start_allocate(start, &keeper, &why);
    if (error && error != -ECANCELED)
        waiting_tell(why.sentence);
    bool has_gpus = !error && keeper_hand_over(start->session, getpid()) == 0;
    close_descriptor(&keeper.socket);
    if (keeper.pid > 0)
        (void)TEMP_FAILURE_RETRY(waitpid(keeper.pid, NULL, 0));
    return has_gpus;
}

static void wait_and_restart(const struct start *start)
{
    struct pollfd stopped = {.fd = start->watched, .events = POLLIN};
    for (int pause = FIRST_PAUSE_MS; !try_to_acquire(start);
         pause = MIN(2 * pause, LONGEST_PAUSE_MS))
        if (TEMP_FAILURE_RETRY(poll(&stopped, 1, pause)) != 0)
            return;
    (void)dprintf(STDERR_FILENO, "gpufs: the GPUs are granted; restarting\n");
    /* The engine waits for the end of the container's output. */
    close(STDERR_FILENO);
    if (syscall(SYS_pidfd_send_signal, start->watched, SIGKILL, NULL, 0) == 0)
        keeper_keep(-1, start->session, RESTART_SECONDS);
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

int waiting_begin(const char *note, pid_t first_process, struct refusal *why)
{
    AUTO_CLOSE int container = keeper_watch(first_process);
    if (container < 0)
        return REFUSE(why, -container, "cannot watch the container: %s", strerror(-container));
    struct start start = {.watched = container, .on_queued = tell_reason};
    size_t id_length = strcspn(note, " ");
    (void)snprintf(start.session, sizeof(start.session), "%.*s", (int)id_length, note);
    /* The engine's user can set any annotation, so this one gets the checks of a request. */
    json_auto_t *words = json_sprintf("%s wait", note + id_length);
    int error =
        session_id_check(start.session, why) ?: words_read(words, WAITING_NOTE, start.words, why);
    pid_t waiter = error ? 0 : fork();
    if (waiter < 0)
        error = REFUSE(why, EAGAIN, "cannot start a process: %s", strerror(errno));
    if (error || waiter > 0)
        return error;
    detach(first_process);
    wait_and_restart(&start);
    _exit(0);
}
