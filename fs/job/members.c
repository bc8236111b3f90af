#include "members.h"

#include "array.h"
#include "fs/session/tracker.h"

enum verdict { UNJUDGED, OUTSIDE, INSIDE, SPARED };

struct search {
    const struct host *host;
    const struct session *session;
    const struct members *known;
    const struct census *census;
    uint64_t mark;
};

/* For rows and members, which both begin with their pid. */
static int compare_pids(const void *a, const void *b)
{
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

static const struct process_row *find_row(const struct census *census, pid_t pid)
{
    return census->count
               ? bsearch(&pid, census->rows, census->count, sizeof(*census->rows), compare_pids)
               : NULL;
}

static const struct member *find_member(const struct members *members, struct process_id id)
{
    const struct member *member = members->count ? bsearch(&id.pid, members->list, members->count,
                                                           sizeof(*member), compare_pids)
                                                 : NULL;
    return member && process_id_equal(member->id, id) ? member : NULL;
}

struct marked {
    uint64_t mark;
    const struct session *session;
};

int census_name_sessions(struct census *census, const struct host *host)
{
    AUTO_FREE struct marked *marks = malloc((host->session_count + 1) * sizeof(*marks));
    size_t count = 0;
    if (!marks || !(census->sessions = calloc(census->count + 1, sizeof(void *))))
        return -ENOMEM;
    FOR_EACH_SESSION(session, host) {
        const struct process_row *row = find_row(census, session->terms.process.pid);
        if (row && process_id_equal(row->id, session->terms.process))
            census->sessions[row - census->rows] = session;
        if (!session_is_pending(session))
            marks[count++] = (struct marked){mark_of(session), session};
    }
    qsort(marks, count, sizeof(*marks), compare_leading_u64);
    for (size_t i = 0; i < census->count; i++) {
        const struct marked *found =
            bsearch(&census->rows[i].mark, marks, count, sizeof(*marks), compare_leading_u64);
        if (found && !census->sessions[i])
            census->sessions[i] = found->session;
    }
    return 0;
}

/* A parent is older than its child; one that is not has only got the parent's pid since. */
static const struct process_row *parent_of(const struct census *census,
                                           const struct process_row *row)
{
    const struct process_row *parent = find_row(census, row->parent);
    return parent && parent->id.start_time <= row->id.start_time ? parent : NULL;
}

/* Each that is UNJUDGED becomes INSIDE if its nearest judged ancestor is, and else OUTSIDE. */
static void judge_by_ancestors(const struct census *census, unsigned char *verdicts)
{
    for (size_t i = 0; i < census->count; i++) {
        const struct process_row *row = &census->rows[i], *at = row;
        for (size_t steps = 0; at && !verdicts[at - census->rows]; steps++)
            at = steps < census->count ? parent_of(census, at) : NULL;
        bool is_inside = at && verdicts[at - census->rows] == INSIDE;
        for (; row && !verdicts[row - census->rows]; row = parent_of(census, row))
            verdicts[row - census->rows] = is_inside ? INSIDE : OUTSIDE;
    }
}

/* Whether a scan saw the process on one of the session's GPUs with the session's tag. The uid is
 * not enough, since the user's other jobs may share the GPU. The tag is also that of an earlier
 * session with this id, whose processes have another mark. */
static bool came_to_a_gpu(const struct search *search, const struct process_row *row)
{
    uint32_t tag = (uint32_t)search->mark;
    if ((uint32_t)row->mark == tag && row->mark != search->mark)
        return false;
    FOR_EACH_GPU(number, session_gpus(search->session)) {
        const struct process_list *seen = &search->host->gpus[number]->seen;
        for (size_t i = 0; i < seen->count; i++)
            if (seen->processes[i].pid == row->id.pid &&
                seen->processes[i].origin.start_time == row->id.start_time &&
                seen->processes[i].origin.tag == tag)
                return true;
    }
    return false;
}

/* INSIDE stands here for another session's job. An older session's mark proves nothing, since the
 * job may have been started from inside that one. */
static enum verdict judge_for_others(const struct search *search, const struct process_row *row)
{
    const struct session *own = search->session;
    const struct session *other = search->census->sessions[row - search->census->rows];
    if (process_id_equal(row->id, own->terms.process) ||
        row->id.start_time < own->terms.process.start_time || came_to_a_gpu(search, row))
        return OUTSIDE;
    if (!other || process_id_equal(other->terms.process, own->terms.process))
        return UNJUDGED;
    if (!process_id_equal(row->id, other->terms.process))
        return other->key > own->key ? INSIDE : UNJUDGED;
    /* A session inside is stopped too, but would leave its launcher. */
    return other->outer == own && other->terms.binding == BOUND_TO_LAUNCHER ? UNJUDGED : INSIDE;
}

/* UNJUDGED if it is as its parent is. */
static enum verdict judge_alone(const struct search *search, const struct process_row *row,
                                bool is_in_own_cgroup)
{
    const struct terms *terms = &search->session->terms;
    uid_t owner = search->session->owner.uid;
    if (process_id_equal(row->id, terms->process)) {
        if (terms->binding == BOUND_TO_LAUNCHER)
            return OUTSIDE;
        bool is_owners = row->real_uid == owner || process_is_in_namespace_of(row->id.pid, owner);
        return terms->binding == BOUND_TO_JOB && is_owners && row->id.pid != 1 ? INSIDE : SPARED;
    }
    if (row->id.pid == getpid() || row->id.pid == 1 || row->mark == REAPER_MARK)
        return OUTSIDE;
    if (is_in_own_cgroup)
        return INSIDE;
    if (row->id.start_time < terms->process.start_time)
        return OUTSIDE;
    if (find_member(search->known, row->id))
        return INSIDE;
    bool is_marked = row->mark == search->mark || came_to_a_gpu(search, row);
    return is_marked && row->real_uid == owner ? INSIDE : UNJUDGED;
}

/* Makes other sessions' jobs OUTSIDE, and the rest UNJUDGED. */
static void rule_out_others(const struct search *search, unsigned char *verdicts)
{
    const struct census *census = search->census;
    for (size_t i = 0; i < census->count; i++)
        verdicts[i] = judge_for_others(search, &census->rows[i]);
    judge_by_ancestors(census, verdicts);
    for (size_t i = 0; i < census->count; i++)
        verdicts[i] = verdicts[i] == INSIDE ? OUTSIDE : UNJUDGED;
}

static void judge(const struct search *search, const struct pid_list *in_cgroups,
                  unsigned char *verdicts, struct members *found)
{
    const struct census *census = search->census;
    const struct enclosure *enclosure = &search->session->enclosure;
    const struct terms *terms = &search->session->terms;
    bool shares_cgroup = enclosure->cgroup && !enclosure->owns_cgroup;
    bool shares_launcher = terms->binding == BOUND_TO_LAUNCHER && !enclosure->is_contained;
    rule_out_others(search, verdicts);
    found->has_neighbours = shares_cgroup && in_cgroups->count > 0;
    for (size_t i = 0; !shares_cgroup && i < in_cgroups->count; i++) {
        const struct process_row *row = find_row(census, in_cgroups->pids[i]);
        found->has_unseen |= !row;
        if (row && !verdicts[row - census->rows])
            verdicts[row - census->rows] = INSIDE;
    }
    for (size_t i = 0; i < census->count; i++) {
        const struct process_row *row = &census->rows[i];
        if (verdicts[i] != OUTSIDE)
            verdicts[i] = judge_alone(search, row, verdicts[i] == INSIDE);
        found->has_neighbours |=
            shares_launcher && !verdicts[i] && row->parent == terms->process.pid;
    }
    judge_by_ancestors(census, verdicts);
}

int members_update(struct members *members, const struct host *host, const struct session *session,
                   const struct pid_list *in_cgroups, const struct census *census)
{
    AUTO_FREE unsigned char *verdicts = malloc(census->count + 1);
    if (!verdicts)
        return -ENOMEM;
    struct search search = {host, session, members, census, mark_of(session)};
    struct members found = {0};
    judge(&search, in_cgroups, verdicts, &found);
    for (size_t i = 0; i < census->count; i++) {
        const struct process_row *row = &census->rows[i];
        if (verdicts[i] == OUTSIDE)
            continue;
        const struct member *known = find_member(members, row->id);
        struct member *member = APPEND(found.list, found.count);
        if (!member) {
            free(found.list);
            return -ENOMEM;
        }
        *member = known ? *known : (struct member){row->id};
        member->is_spared = verdicts[i] == SPARED;
        member->is_traceable |= process_id_equal(row->id, session->terms.process) ||
                                (row->mark == search.mark && row->real_uid == session->owner.uid);
        member->terminal = row->terminal;
    }
    free(members->list);
    *members = found;
    return 0;
}
