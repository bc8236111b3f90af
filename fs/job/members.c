#include "members.h"

#include "array.h"

enum verdict { UNJUDGED, OUTSIDE, INSIDE, SPARED };

struct search {
    const struct host *host;
    const struct session *session;
    const struct members *known;
    const struct process_row *rows;
    size_t count;
    uint64_t tag;
    unsigned char *verdicts;
};

/* For rows and members, which both begin with their pid. */
static int compare_pids(const void *a, const void *b)
{
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static const struct member *find_member(const struct members *members, struct process_id id)
{
    const struct member *member = members->count ? bsearch(&id.pid, members->list, members->count,
                                                           sizeof(*member), compare_pids)
                                                 : NULL;
    return member && process_id_equal(member->id, id) ? member : NULL;
}

/* Not by its user alone, as elsewhere: the user's other jobs may be on the same GPU. */
static bool is_tagged_on_a_gpu(const struct search *search, struct process_id id)
{
    FOR_EACH_GPU(number, session_gpus(search->session)) {
        const struct process_list *seen = &search->host->gpus[number]->seen;
        for (size_t i = 0; i < seen->count; i++)
            if (seen->processes[i].pid == id.pid &&
                seen->processes[i].origin.start_time == id.start_time &&
                seen->processes[i].origin.tag == search->tag)
                return true;
    }
    return false;
}

/* UNJUDGED if it is as its parent is. */
static enum verdict judge_alone(const struct search *search, const struct process_row *row)
{
    const struct terms *terms = &search->session->terms;
    uid_t owner = search->session->owner.uid;
    if (process_id_equal(row->id, terms->process)) {
        if (terms->binding == BOUND_TO_LAUNCHER)
            return OUTSIDE;
        bool is_owners = row->real_uid == owner || process_is_in_namespace_of(row->id.pid, owner);
        return terms->binding == BOUND_TO_JOB && is_owners && row->id.pid != 1 ? INSIDE : SPARED;
    }
    if (row->id.pid == getpid() || row->id.start_time < terms->process.start_time)
        return OUTSIDE;
    if (find_member(search->known, row->id))
        return INSIDE;
    bool is_marked = row->tag == search->tag || is_tagged_on_a_gpu(search, row->id);
    return is_marked && row->real_uid == owner ? INSIDE : UNJUDGED;
}

/* A parent is older than its child; one that is not has only got the parent's pid since. */
static const struct process_row *parent_of(const struct search *search,
                                           const struct process_row *row)
{
    const struct process_row *parent =
        bsearch(&row->parent, search->rows, search->count, sizeof(*row), compare_pids);
    return parent && parent->id.start_time <= row->id.start_time ? parent : NULL;
}

static void judge_by_ancestors(const struct search *search, const struct process_row *row)
{
    const struct process_row *at = row;
    for (size_t steps = 0; at && !search->verdicts[at - search->rows]; steps++)
        at = steps < search->count ? parent_of(search, at) : NULL;
    bool is_inside = at && search->verdicts[at - search->rows] == INSIDE;
    for (; row && !search->verdicts[row - search->rows]; row = parent_of(search, row))
        search->verdicts[row - search->rows] = is_inside ? INSIDE : OUTSIDE;
}

int members_update(struct members *members, const struct host *host, const struct session *session,
                   const struct pid_list *inside, const struct process_row *rows, size_t count)
{
    AUTO_FREE unsigned char *verdicts = calloc(count + 1, 1);
    if (!verdicts)
        return -ENOMEM;
    struct search search = {host, session, members, rows, count, job_tag(session->id), verdicts};
    for (size_t i = 0; i < count; i++)
        verdicts[i] = judge_alone(&search, &rows[i]);
    for (size_t i = 0; i < inside->count && count > 0; i++) {
        const struct process_row *row =
            bsearch(&inside->pids[i], rows, count, sizeof(*rows), compare_pids);
        if (row && row->id.pid != getpid() && row->id.pid != 1 &&
            !process_id_equal(row->id, session->terms.process))
            verdicts[row - rows] = INSIDE;
    }
    struct members found = {0};
    for (size_t i = 0; i < count; i++) {
        judge_by_ancestors(&search, &rows[i]);
        if (verdicts[i] == OUTSIDE)
            continue;
        const struct member *known = find_member(members, rows[i].id);
        struct member *member = APPEND(found.list, found.count);
        if (!member) {
            free(found.list);
            return -ENOMEM;
        }
        *member = (struct member){rows[i].id, verdicts[i] == SPARED, known ? known->last_signal : 0,
                                  rows[i].terminal};
    }
    free(members->list);
    *members = found;
    return 0;
}
