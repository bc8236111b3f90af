#include "names.h"

#include "fs/loop/timer.h"
#include "fs/util/passwd.h"
#include "readings.h"

#include <pthread.h>
#include <search.h>

#define NAME_LIFETIME (10 * MINUTE)
#define RETRY_TIME (10 * SECOND)
/* Counted from the start of a look-up, so one that hangs delays only its first readers. */
#define PATIENCE (500 * MILLISECOND)

enum { THREADS_MAX = 4 };

struct user {
    uid_t uid; /* first, for the trees */
    char name[USER_NAME_SIZE];
    int64_t good_until;
    int64_t awaited_until; /* 0 unless a look-up is queued or under way */
    STAILQ_ENTRY(user) link;
};

struct look_up {
    struct task task;
    struct user *user;
};

static struct {
    sd_event_source *timer;
    int64_t timer_due;
    struct listeners listeners;

    pthread_mutex_t lock; /* for what follows, and for each user */
    pthread_cond_t has_news;
    struct workers *workers;
    void *by_uid;
    STAILQ_HEAD(, user) queue;
    unsigned threads;
} names = {.timer_due = NEVER,
           .lock = PTHREAD_MUTEX_INITIALIZER,
           .has_news = PTHREAD_COND_INITIALIZER,
           .queue = STAILQ_HEAD_INITIALIZER(names.queue)};

static struct user *find(void *const *tree, uid_t uid)
{
    struct user **found = tfind(&uid, tree, compare_leading_uid);
    return found ? *found : NULL;
}

/* Its name is its number. NULL without memory. */
static struct user *add(void **tree, uid_t uid)
{
    struct user *user = calloc(1, sizeof(*user));
    if (!user)
        return NULL;
    user->uid = uid;
    (void)snprintf(user->name, sizeof(user->name), "%u", uid);
    if (tsearch(user, tree, compare_leading_uid))
        return user;
    free(user);
    return NULL;
}

static void look_up(struct task *task)
{
    struct user *user = ((struct look_up *)task)->user;
    char name[USER_NAME_SIZE];
    bool is_answered = passwd_user_name(user->uid, name);
    pthread_mutex_lock(&names.lock);
    if (is_answered)
        SET_TEXT(user->name, name);
    user->good_until = moment_now().boot + (is_answered ? NAME_LIFETIME : RETRY_TIME);
    user->awaited_until = 0;
    pthread_cond_broadcast(&names.has_news);
    pthread_mutex_unlock(&names.lock);
}

static void finish(struct task *task, bool is_wanted);

/* Called with the lock held. What cannot be started is tried when the name is next wanted. */
static void start_look_ups(void)
{
    for (struct user *user;
         names.workers && names.threads < THREADS_MAX && (user = STAILQ_FIRST(&names.queue));) {
        STAILQ_REMOVE_HEAD(&names.queue, link);
        struct look_up *started = malloc(sizeof(*started));
        if (started)
            *started = (struct look_up){{.work = look_up, .finish = finish}, user};
        if (started && task_start(names.workers, &started->task) == 0) {
            names.threads++;
            continue;
        }
        free(started);
        user->awaited_until = 0;
    }
}

static void finish(struct task *task, bool is_wanted)
{
    free(task);
    pthread_mutex_lock(&names.lock);
    names.threads--;
    if (is_wanted)
        start_look_ups();
    pthread_mutex_unlock(&names.lock);
    listeners_dismiss(&names.listeners, 0);
}

/* Waits for the name no longer than `patience`, and copies what is known then. Returns until when
 * more waiting is worthwhile, which may be past. */
static int64_t get_name(uid_t uid, int64_t patience, char name[USER_NAME_SIZE])
{
    if (uid == UNKNOWN_UID) {
        (void)snprintf(name, USER_NAME_SIZE, "unknown");
        return 0;
    }
    int64_t now = moment_now().boot;
    pthread_mutex_lock(&names.lock);
    struct user *user = find(&names.by_uid, uid);
    user = user ? user : add(&names.by_uid, uid);
    if (user && !user->awaited_until && user->good_until <= now) {
        user->awaited_until = now + PATIENCE;
        STAILQ_INSERT_TAIL(&names.queue, user, link);
        start_look_ups();
    }
    patience = user ? MIN(patience, user->awaited_until - now) : 0;
    if (patience > 0) {
        int64_t end = clock_microseconds(CLOCK_MONOTONIC) + patience;
        const struct timespec deadline = {end / SECOND, end % SECOND * 1000};
        while (user->awaited_until && pthread_cond_clockwait(&names.has_news, &names.lock,
                                                             CLOCK_MONOTONIC, &deadline) == 0) {
        }
    }
    if (user)
        memcpy(name, user->name, USER_NAME_SIZE);
    else
        (void)snprintf(name, USER_NAME_SIZE, "%u", uid);
    int64_t awaited_until = user ? user->awaited_until : 0;
    pthread_mutex_unlock(&names.lock);
    return awaited_until;
}

const char *user_name(uid_t uid)
{
    static char name[USER_NAME_SIZE];
    get_name(uid, 0, name);
    return name;
}

void user_name_await(uid_t uid)
{
    char unused[USER_NAME_SIZE];
    get_name(uid, PATIENCE, unused);
}

bool user_name_is_ready(uid_t uid, struct listener *listener)
{
    char unused[USER_NAME_SIZE];
    int64_t until = get_name(uid, 0, unused);
    if (until <= moment_now().boot)
        return true;
    listen_to(listener, &names.listeners);
    names.timer_due = MIN(names.timer_due, until);
    wake_at(names.timer, names.timer_due);
    return false;
}

const char *name_in(struct name_list *list, uid_t uid)
{
    struct user *user = find(&list->by_uid, uid);
    if (!user && (user = add(&list->by_uid, uid))) {
        int64_t start = moment_now().boot;
        get_name(uid, list->patience, user->name);
        list->patience -= moment_now().boot - start;
    }
    if (!user)
        list->error = -ENOMEM;
    return user ? user->name : "unknown";
}

void name_list_done(struct name_list *list)
{
    tdestroy(list->by_uid, free);
}

struct name_word name_as_word(const char *name)
{
    struct name_word word;
    char *end = word.text;
    for (; *name; name++)
        end = *name == ' ' ? mempcpy(end, "\\x20", 4) : mempcpy(end, name, 1);
    *end = '\0';
    return word;
}

static void expire(const void *node, VISIT visit, int depth)
{
    (*(struct user *const *)node)->good_until = 0;
}

void names_expire(void)
{
    pthread_mutex_lock(&names.lock);
    twalk(names.by_uid, expire);
    pthread_mutex_unlock(&names.lock);
}

static int on_timer(sd_event_source *source, uint64_t time, void *context)
{
    names.timer_due = NEVER;
    listeners_dismiss(&names.listeners, 0);
    return 0;
}

int names_start(sd_event *loop, struct workers *workers)
{
    names.workers = workers;
    return timer_new(loop, &names.timer, NEVER, 1, on_timer, NULL);
}

/* The names stay, for a worker that hangs may yet use them. */
void names_done(void)
{
    pthread_mutex_lock(&names.lock);
    names.workers = NULL;
    pthread_mutex_unlock(&names.lock);
    sd_event_source_unref(names.timer);
}
