/* The parts of `status`. Each prints rows for table_print(): a heading and its rows, or nothing. */
#pragma once

#include "reports.h"

/* status_gpus.c */

void rows_of_gpus(struct snapshot *snapshot, FILE *rows);
/* Without a heading. */
void rows_of_shared_memory(struct snapshot *snapshot, FILE *rows);

/* status_notes.c */

/* Without a heading, and the most urgent first. */
void rows_of_notes(struct snapshot *snapshot, FILE *rows);
void print_allowed(const struct allowed *allowed, FILE *rows);

/* status_sessions.c */

void rows_of_holders(struct snapshot *snapshot, FILE *rows);
void rows_of_reservations(struct snapshot *snapshot, FILE *rows);
void rows_of_waiting_users(struct snapshot *snapshot, FILE *rows);
/* Only of a short queue, since `queue` has them all. */
void rows_of_waiters(struct snapshot *snapshot, FILE *rows);
/* What each user holds and waits for, in one row. */
void rows_of_users(struct snapshot *snapshot, FILE *rows);
