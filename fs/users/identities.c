#include "identities.h"

#include "fs/util/passwd.h"

/* Enough for a local file, which saves the writer a second try. */
#define FIRST_WAIT MILLISECOND
/* The kernel holds up other writers of the same file meanwhile. */
#define PATIENCE (2 * SECOND)
/* For how long an answer serves: the next lines of a write, or the writer's next attempt. */
#define ANSWER_LIFETIME SECOND
#define LATE_ANSWER_LIFETIME MINUTE

enum { THREADS_MAX = 64 };

struct search {
    struct task task;
    LIST_ENTRY(search) link;
    char name[USER_NAME_SIZE];
    int64_t started;
    int64_t good_until; /* NEVER until it is finished */

    int error;
    struct refusal why;
    struct identity who;
};

static LIST_HEAD(, search) searches;
static unsigned threads;

static void look_up(struct task *task)
{
    struct search *search = (struct search *)task;
    search->error = passwd_identity(search->name, &search->who, &search->why);
}

static void finish(struct task *task, bool is_wanted)
{
    struct search *search = (struct search *)task;
    int64_t now = moment_now().boot;
    bool is_late = now >= search->started + PATIENCE && !search->error;
    search->good_until = now + (is_late ? LATE_ANSWER_LIFETIME : ANSWER_LIFETIME);
    threads--;
}

static void forget_until(int64_t time)
{
    for (struct search *search = LIST_FIRST(&searches), *next; search; search = next) {
        next = LIST_NEXT(search, link);
        if (search->good_until >= time)
            continue;
        LIST_REMOVE(search, link);
        free(search->who.groups);
        free(search);
    }
}

void identities_forget(void)
{
    forget_until(NEVER);
}

static struct search *start(struct workers *workers, const char *name)
{
    struct search *search = malloc(sizeof(*search));
    if (!search)
        return NULL;
    *search = (struct search){
        {.work = look_up, .finish = finish}, .started = moment_now().boot, .good_until = NEVER};
    SET_TEXT(search->name, name);
    if (task_start(workers, &search->task) < 0) {
        free(search);
        return NULL;
    }
    LIST_INSERT_HEAD(&searches, search, link);
    threads++;
    task_wait(&search->task, FIRST_WAIT);
    return search;
}

static int take_answer(const struct search *search, struct identity *who, struct refusal *why)
{
    if (search->error) {
        *why = search->why;
        return search->error;
    }
    gid_t *groups = calloc(search->who.group_count + 1, sizeof(gid_t));
    if (!groups)
        return REFUSE_NO_MEMORY(why);
    for (size_t i = 0; i < search->who.group_count; i++)
        groups[i] = search->who.groups[i];
    *who = search->who;
    who->groups = groups;
    return 0;
}

int identity_find(struct workers *workers, const char *name, struct identity *who,
                  struct refusal *why)
{
    int64_t now = moment_now().boot;
    forget_until(now);
    struct search *search = LIST_FIRST(&searches);
    while (search && strcmp(search->name, name) != 0)
        search = LIST_NEXT(search, link);
    if (!search && threads < THREADS_MAX && !(search = start(workers, name)))
        return REFUSE_NO_MEMORY(why);
    if (search && search->good_until != NEVER)
        return take_answer(search, who, why);
    if (search && now < search->started + PATIENCE)
        return -EAGAIN;
    return REFUSE(why, ETIMEDOUT,
                  "the directory service has not told who '%.60s' is; try again in a moment", name);
}
