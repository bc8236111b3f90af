/* Who held how much in the last week, and how much of that did work. */
#include "array.h"
#include "cells.h"
#include "fs/util/align.h"
#include "reports.h"

#include <math.h>

#define WEEK (7 * DAY)
/* It would be printed as 0.0. */
#define NEGLIGIBLE_HOURS 0.05

enum { LISTED_SESSIONS = 5 };

/* In GPU hours. What is held and neither worked nor unused was not measured. */
struct tally {
    uid_t uid;
    size_t sessions;
    double held, worked, unused;
};

struct waste {
    struct tally tally;
    int64_t ended; /* 0 while it runs */
    char id[SESSION_ID_SIZE], command[COMMAND_SIZE];
};

struct week {
    struct snapshot *snapshot;
    int64_t start;
    size_t user_count;
    struct tally *users, all;            /* the former by uid */
    struct waste worst[LISTED_SESSIONS]; /* the most unused first */
};

static void add_to(struct tally *sum, const struct tally *part)
{
    sum->sessions += part->sessions;
    sum->held += part->held;
    sum->worked += part->worked;
    sum->unused += part->unused;
}

static int by_uid(const void *a, const void *b)
{
    return COMPARE(((const struct tally *)a)->uid, ((const struct tally *)b)->uid);
}

static int add_to_user(struct week *week, const struct tally *part)
{
    struct tally *user = NULL;
    if (week->user_count > 0)
        user = bsearch(part, week->users, week->user_count, sizeof(*user), by_uid);
    if (user) {
        add_to(user, part);
        return 0;
    }
    if (!(user = APPEND(week->users, week->user_count)))
        return -ENOMEM;
    *user = *part;
    qsort(week->users, week->user_count, sizeof(*user), by_uid);
    return 0;
}

static void rank_waste(struct week *week, const struct tally *tally, const char *id,
                       const char *command, int64_t ended)
{
    size_t at = LISTED_SESSIONS;
    while (at > 0 && week->worst[at - 1].tally.unused < tally->unused)
        at--;
    if (at == LISTED_SESSIONS || tally->unused < NEGLIGIBLE_HOURS)
        return;
    struct waste *waste = &week->worst[at];
    memmove(waste + 1, waste, (LISTED_SESSIONS - 1 - at) * sizeof(*waste));
    *waste = (struct waste){*tally, .ended = ended};
    SET_TEXT(waste->id, id);
    SET_TEXT(waste->command, command);
}

/* One that began before the week counts with its part of the time, at its overall average. */
static int add_session(struct week *week, const struct past_session *session)
{
    int64_t end = session->ended ?: week->snapshot->now.wall;
    struct tally tally = {session->uid, 1, .held = session->gpu_seconds * SECOND / HOUR};
    double percent = session->job.utilization.average;
    if (tally.held <= 0)
        return 0;
    if (session->granted < week->start)
        tally.held *= (double)(end - week->start) / (double)(end - session->granted);
    if (!isnan(percent)) {
        tally.worked = tally.held * fmin(percent, 100) / 100;
        tally.unused = fmax(tally.held - tally.worked, 0);
    }
    add_to(&week->all, &tally);
    rank_waste(week, &tally, session->id, session->job.command, session->ended);
    return add_to_user(week, &tally);
}

/* One that has ended since the snapshot is counted among its holders. */
static int add_past_session(void *context, void *row)
{
    struct week *week = context;
    const struct past_session *session = row;
    return session->ended > week->snapshot->now.wall ? 0 : add_session(week, session);
}

static int add_holders(struct week *week)
{
    int error = 0;
    for (size_t i = 0; !error && i < week->snapshot->session_count; i++) {
        const struct session_copy *holder = &week->snapshot->sessions[i];
        struct past_session so_far = {.uid = holder->uid,
                                      .granted = holder->granted,
                                      .gpu_seconds = holder->held->gpu_seconds,
                                      .job = holder->held->job};
        SET_TEXT(so_far.id, holder->id);
        error = add_session(week, &so_far);
    }
    return error;
}

static const char *format_use(const struct tally *tally, char text[QUANTITY_TEXT_SIZE])
{
    double measured = tally->worked + tally->unused;
    return format_percent(measured > 0 ? 100 * tally->worked / measured : NAN, text);
}

static void print_tally(const char *name, const struct tally *tally, FILE *rows)
{
    char use[QUANTITY_TEXT_SIZE];
    (void)fprintf(rows, "%s\t%zu\t%.1f\t%.1f\t%.1f\t%.1f\t%s\n", name, tally->sessions, tally->held,
                  tally->worked, tally->unused, fabs(tally->held - tally->worked - tally->unused),
                  format_use(tally, use));
}

static int most_held_first(const void *a, const void *b)
{
    return COMPARE(((const struct tally *)b)->held, ((const struct tally *)a)->held)
               ?: by_uid(a, b);
}

static void rows_of_tallies(struct week *week, FILE *rows)
{
    if (week->user_count > 1)
        qsort(week->users, week->user_count, sizeof(*week->users), most_held_first);
    (void)fputs("\nUSER\tSESSIONS\tHELD\tWORKED\tUNUSED\tUNKNOWN\tUSE\n", rows);
    for (size_t i = 0; i < week->user_count; i++)
        print_tally(name_in(&week->snapshot->names, week->users[i].uid), &week->users[i], rows);
    print_tally("(all)", &week->all, rows);
}

static void rows_of_waste(struct week *week, FILE *rows)
{
    char use[QUANTITY_TEXT_SIZE], ended[TIME_TEXT_SIZE], command[4 * COMMAND_SIZE];
    for (size_t i = 0; i < LISTED_SESSIONS && *week->worst[i].id; i++) {
        const struct waste *waste = &week->worst[i];
        (void)fprintf(rows, "%s%.1f\t%s\t%s\t%s\t%s%s%s\n",
                      i ? "" : "\nMOST UNUSED\tUSE\tUSER\tENDED\tSESSION\n", waste->tally.unused,
                      format_use(&waste->tally, use),
                      name_in(&week->snapshot->names, waste->tally.uid),
                      waste->ended ? format_since(waste->ended, week->snapshot->now, ended) : "-",
                      waste->id, *waste->command ? ": " : "", ESCAPED(waste->command, command));
    }
}

static int print_table(struct week *week, void (*print_rows)(struct week *, FILE *), FILE *out)
{
    struct text rows;
    int error = text_start(&rows);
    if (error)
        return error;
    print_rows(week, rows.stream);
    if ((error = text_finish(&rows, 0)))
        return error;
    table_print(rows.bytes, SCREEN_WIDTH, true, out);
    free(rows.bytes);
    return 0;
}

static void print_introduction(const struct week *week, bool is_whole, FILE *out)
{
    char start[TIME_TEXT_SIZE];
    double cards = 0;
    FOR_EACH_GPU_COPY(gpu, week->snapshot)
        cards += (double)gpu->device.card_parts / gpu->device.card_whole;
    (void)fprintf(out,
                  "GPU hours in the 7 days since %s, of %.0f that today's GPUs offer.\n"
                  "WORKED is HELD times the GPUs' utilisation, and UNUSED is the rest. "
                  "UNKNOWN was not measured.\n%s",
                  format_start(week->start, week->snapshot->now, start), cards * WEEK / HOUR,
                  is_whole ? "" : "The oldest sessions are missing, since the history is full.\n");
}

int report_week(struct snapshot *snapshot, FILE *out)
{
    struct week week = {snapshot, .start = snapshot->now.wall - WEEK};
    bool is_whole;
    int error =
        alloc_history_since(snapshot->state_path, week.start, &is_whole, add_past_session, &week);
    error = error ?: add_holders(&week);
    if (!error)
        print_introduction(&week, is_whole, out);
    error = error ?: print_table(&week, rows_of_tallies, out);
    error = error ?: print_table(&week, rows_of_waste, out);
    free(week.users);
    return error;
}
