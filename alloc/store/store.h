/* The host in its database. Functions that take `why` return 0 or a refusal. */
#pragma once

#include "alloc/model/change.h"
#include "database.h"

/* The row that every commit updates. */
struct host_record {
    int only_row;
    bool simulated;
    char boot_id[BOOT_ID_SIZE]; /* empty in a new database */
    uint64_t last_key;
    struct moment written; /* tells the next boot until when sessions ran, and how clocks stood */
    uint64_t receipt;
};

struct store {
    struct database database;
    struct host *host;
    struct host_record record;
    int64_t sync_due; /* boot clock */
};

/* rows.c */

/* Fills an empty host. Returns 0, -ENOMEM, -EIO, or -EPROTO for rows that contradict each other.
 * After a failure the host is fit only for freeing. */
int store_load(struct store *store);

/* The writers below run between these two. */
void store_begin(struct store *store, bool durable);
int store_commit(struct store *store, struct moment now, struct refusal *why);

/* Also adds the GPU seconds of the slots that are given back to change->next. */
void store_write_change(struct store *store, struct change *change, struct moment now);
void store_put_gpu(struct store *store, const struct gpu *gpu);
void store_delete_gpu(struct store *store, unsigned number);
/* Moves the times on the boot clock, in the database and in memory. */
void store_shift_boot_clock(struct store *store, int64_t shift);

/* ledger.c: the record of past use */

/* Charges a claim that ends now to its user's months, and returns its GPU seconds. */
double ledger_charge_claim(struct store *store, uid_t uid, const struct claim *claim,
                           struct moment now);
void ledger_add_history(struct store *store, const struct session *session, struct moment now);
