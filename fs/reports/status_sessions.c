/* What `status` says of holders, reservations and waiters. */
#include "cells.h"
#include "status.h"

/* A job that loads its data or saves a checkpoint is idle for less. */
#define NOTABLY_IDLE (10 * MINUTE)

enum { LISTED_WAITERS = 5 };

enum mark {
    MARK_MAINTENANCE,
    MARK_FILLER,
    MARK_INSIDE,
    MARK_EXPIRED,
    MARK_STOPPING,
    MARK_OVER_MEMORY,
    MARK_IDLE,
    MARK_COUNT
};

/* One holder, or all of a user's. */
struct holding {
    size_t count, marks[MARK_COUNT];
    struct gpu_set gpus;
    double memory;
    int64_t lease_left, overdue, idle; /* the longest */
    const struct session_copy *first;
    const char *command;
    bool has_other_commands;
};

static void add_holder(struct holding *holding, const struct session_copy *session,
                       struct moment now)
{
    const struct held *held = session->held;
    bool is_inside = *session->outer, is_maintenance = held->period.is_maintenance;
    bool is_idle = held->job.idle >= NOTABLY_IDLE && !is_maintenance;
    if (holding->count++ == 0)
        *holding = (struct holding){1, .first = session, .command = ""};
    holding->marks[MARK_MAINTENANCE] += is_maintenance;
    holding->marks[MARK_FILLER] += session->priority == PRIORITY_LOW;
    holding->marks[MARK_INSIDE] += is_inside;
    holding->marks[MARK_EXPIRED] += session->state == SESSION_EXPIRED;
    holding->marks[MARK_STOPPING] += session->state == SESSION_STOPPING;
    holding->marks[MARK_OVER_MEMORY] += held->is_over_memory;
    holding->marks[MARK_IDLE] += is_idle;
    holding->gpus = gpu_set_or(holding->gpus, session_copy_gpus(session));
    holding->idle = MAX(holding->idle, is_idle ? held->job.idle : 0);
    if (session->state == SESSION_EXPIRED && held->lease_end)
        holding->overdue = MAX(holding->overdue, now.wall - held->lease_end);
    /* The outer session's figures cover those inside. */
    if (!is_inside || session == holding->first) {
        holding->memory += held->job.memory.now;
        holding->lease_left = MAX(holding->lease_left, session->lease_left);
    }
    if (!*holding->command)
        holding->command = held->job.command;
    holding->has_other_commands |=
        *held->job.command && strcmp(held->job.command, holding->command) != 0;
}

static void print_marks(const struct holding *holding, FILE *rows)
{
    static const char *const names[MARK_COUNT] = {
        "maintenance", "filler", "inside", "expired", "stopping", "over its memory", "idle"};
    char time[QUANTITY_TEXT_SIZE];
    size_t printed = 0;
    for (enum mark mark = 0; mark < MARK_COUNT; mark++) {
        if (!holding->marks[mark])
            continue;
        (void)fputs(printed++ ? ", " : " (", rows);
        if (holding->count > 1)
            (void)fprintf(rows, "%zu ", holding->marks[mark]);
        if (holding->count == 1 && mark == MARK_INSIDE)
            (void)fprintf(rows, "in %s", holding->first->outer);
        else
            (void)fputs(names[mark], rows);
        int64_t age = mark == MARK_IDLE ? holding->idle : holding->overdue;
        if ((mark == MARK_IDLE || mark == MARK_EXPIRED) && age >= MINUTE)
            (void)fprintf(rows, " %s%s", format_roughly(age - age % MINUTE, time),
                          mark == MARK_EXPIRED ? " ago" : "");
    }
    (void)fputs(printed ? ")" : "", rows);
}

/* The last cell of a row. */
static void print_what_runs(const struct holding *holding, FILE *rows)
{
    char command[4 * COMMAND_SIZE];
    if (holding->count == 1)
        (void)fputs(holding->first->id, rows);
    else
        (void)fprintf(rows, "%zu sessions", holding->count);
    print_marks(holding, rows);
    (void)fprintf(rows, "%s%s%s\n", *holding->command ? ": " : "",
                  ESCAPED(holding->command, command),
                  holding->has_other_commands ? ", and others" : "");
}

static void print_memory_and_lease(const struct holding *holding, FILE *rows)
{
    char memory[QUANTITY_TEXT_SIZE], lease[QUANTITY_TEXT_SIZE];
    int64_t left = holding->lease_left;
    (void)fprintf(rows, "%s\t%s\t", format_memory(holding->count ? holding->memory : NAN, memory),
                  left > 0 && left != NEVER ? format_roughly(roundup(left, SECOND), lease) : "-");
}

/* Those inside a session follow it, without the user's name, since they hold nothing more. */
void rows_of_holders(struct snapshot *snapshot, FILE *rows)
{
    const char *heading = "USER\tGPUS\tSINCE\tMEMORY\tLEASE\tSESSION\n";
    for (size_t i = snapshot->waiter_count; i < snapshot->session_count; i++) {
        const struct session_copy *session = &snapshot->sessions[i];
        struct holding holding = {0};
        char gpus[GPU_LIST_SIZE], since[TIME_TEXT_SIZE];
        if (session->state == SESSION_RESERVED)
            continue;
        add_holder(&holding, session, snapshot->now);
        (void)fprintf(rows, "%s%s\t%s\t%s\t", heading,
                      *session->outer ? "" : short_name(snapshot, session->uid).text,
                      format_gpus(holding.gpus, gpus),
                      format_since(session->granted, snapshot->now, since));
        print_memory_and_lease(&holding, rows);
        print_what_runs(&holding, rows);
        heading = "";
    }
}

void rows_of_reservations(struct snapshot *snapshot, FILE *rows)
{
    const char *heading = "RESERVED FOR\tGPUS\tFROM\tUNTIL\tSESSION\n";
    for (size_t i = snapshot->waiter_count; i < snapshot->session_count; i++) {
        const struct session_copy *session = &snapshot->sessions[i];
        const struct period *period = &session->held->period;
        char gpus[GPU_LIST_SIZE], from[TIME_TEXT_SIZE], until[TIME_TEXT_SIZE];
        if (session->state != SESSION_RESERVED)
            continue;
        (void)fprintf(rows, "%s%s\t%s\t%s\t%s\t%s%s\n", heading,
                      short_name(snapshot, session->uid).text, format_gpus(period->gpus, gpus),
                      format_start(period->start, snapshot->now, from),
                      format_start(period->until, snapshot->now, until), session->id,
                      period->is_maintenance ? " (maintenance)" : "");
        heading = "";
    }
}

void rows_of_waiters(struct snapshot *snapshot, FILE *rows)
{
    size_t count = snapshot->waiter_count <= LISTED_WAITERS ? snapshot->waiter_count : 0;
    char request[REQUEST_TEXT_SIZE], since[TIME_TEXT_SIZE];
    for (size_t i = 0; i < count; i++) {
        const struct session_copy *session = &snapshot->sessions[i];
        (void)fprintf(rows, "%s%u\t%s\t%s\t%s %s\n",
                      i ? "" : "QUEUE\tUSER\tSINCE\tSESSION AND REQUEST\n", session->position,
                      short_name(snapshot, session->uid).text,
                      format_since(session->created, snapshot->now, since), session->id,
                      session_copy_request(session, request));
    }
}

static const char *next_start(const struct snapshot *snapshot, const struct user_copy *user,
                              char text[TIME_TEXT_SIZE])
{
    if (user->waiter_count == 0)
        return "-";
    int64_t start = user->waiters[0]->start;
    return start ? format_start(start, snapshot->now, text) : "unknown";
}

void rows_of_waiting_users(struct snapshot *snapshot, FILE *rows)
{
    char start[TIME_TEXT_SIZE], cause[4 * WAITS_FOR_SIZE];
    FOR_EACH_USER_COPY(user, snapshot)
        if (user->waiter_count > 0)
            (void)fprintf(rows, "%s%s\t%zu\t%u\t%s\t%s\n",
                          user == snapshot->users ? "WAITING\tJOBS\tNEXT\tSTART\tWAITS FOR\n" : "",
                          short_name(snapshot, user->uid).text, user->waiter_count,
                          user->waiters[0]->position, next_start(snapshot, user, start),
                          ESCAPED(user->waiters[0]->waits_for, cause));
}

void rows_of_users(struct snapshot *snapshot, FILE *rows)
{
    char gpus[GPU_LIST_SIZE], start[TIME_TEXT_SIZE], cause[4 * WAITS_FOR_SIZE];
    FOR_EACH_USER_COPY(user, snapshot) {
        struct holding holding = {0};
        for (size_t i = 0; i < user->holder_count; i++)
            add_holder(&holding, user->holders[i], snapshot->now);
        (void)fprintf(rows, "%s%s\t%zu\t%s\t%s\t",
                      user == snapshot->users ? "USER\tWAITING\tSTART\tGPUS\tMEMORY\tLEASE\tRUNS\n"
                                              : "",
                      short_name(snapshot, user->uid).text, user->waiter_count,
                      next_start(snapshot, user, start), format_gpus(holding.gpus, gpus));
        print_memory_and_lease(&holding, rows);
        if (holding.count > 0)
            print_what_runs(&holding, rows);
        else
            (void)fprintf(rows, "waits for %s\n", ESCAPED(user->waiters[0]->waits_for, cause));
    }
}
