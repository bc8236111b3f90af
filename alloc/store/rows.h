/* The rows that rows.c writes and load.c reads. */
#pragma once

#include "alloc/model/model.h"
#include "columns.h"
#include "store.h"

struct session_row {
    struct session session;
    char state[16], stop_reason[16], closing[16];
    char reserved_gpus[GPU_LIST_SIZE];
    uint64_t inside;
    char request[REQUEST_TEXT_SIZE];
    char gids[WAITER_GROUPS_MAX * 11 + 1];
};

struct claim_row {
    struct claim claim;
    uint64_t session, inside;
};

extern const struct table host_table, gpu_table, session_table, claim_table;
