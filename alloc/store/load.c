#include "load.h"

#include "alloc/model/gpus.h"
#include "alloc/model/sessions.h"
#include "alloc/queue.h"
#include "database.h"

static int take_host(void *context, sqlite3_stmt *row)
{
    struct host_record *host = context;
    host->simulated = sqlite3_column_int(row, 0);
    host->last_key = (uint64_t)sqlite3_column_int64(row, 2);
    host->written = (struct moment){sqlite3_column_int64(row, 3), sqlite3_column_int64(row, 4)};
    host->receipt = (uint64_t)sqlite3_column_int64(row, 5);
    return READ_TEXT(host->boot_id, row, 1);
}

static int take_gpu(void *context, sqlite3_stmt *row)
{
    uint64_t number = (uint64_t)sqlite3_column_int64(row, 0);
    unsigned vendor = (unsigned)sqlite3_column_int(row, 5);
    if (number >= GPU_MAX || vendor >= VENDOR_COUNT)
        return -EPROTO;
    struct gpu *gpu = gpu_new((unsigned)number);
    if (!gpu)
        return -ENOMEM;
    gpu_insert(context, gpu);
    struct device *device = &gpu->device;
    device->partition = sqlite3_column_int(row, 4);
    device->vendor = (enum vendor)vendor;
    device->memory = (uint64_t)sqlite3_column_int64(row, 7);
    gpu->drained = sqlite3_column_type(row, 8) != SQLITE_NULL;
    if (READ_TEXT(device->id, row, 1) || READ_TEXT(device->card, row, 2) ||
        READ_TEXT(device->pci, row, 3) || READ_TEXT(device->model, row, 6) ||
        READ_TEXT(gpu->drain_reason, row, 8))
        return -ENOMEM;
    return strlen(device->card) <= strlen(device->id) ? 0 : -EPROTO;
}

static int read_groups(struct identity *owner, char *text)
{
    if (!*text)
        return 0;
    owner->groups = calloc(strlen(text) / 2 + 1, sizeof(gid_t));
    if (!owner->groups)
        return -ENOMEM;
    for (const char *gid; owner->group_count < WAITER_GROUPS_MAX && (gid = strsep(&text, " "));)
        if (*gid)
            owner->groups[owner->group_count++] = (gid_t)strtoul(gid, NULL, 10);
    return 0;
}

static int take_session(void *context, sqlite3_stmt *row)
{
    struct alloc *alloc = context;
    char id[SESSION_ID_SIZE], gids[GROUPS_TEXT_SIZE], request[REQUEST_TEXT_SIZE];
    struct refusal unused;
    uint64_t key = (uint64_t)sqlite3_column_int64(row, 0);
    if (READ_TEXT(id, row, 1) || READ_TEXT(gids, row, 4) || READ_TEXT(request, row, 5))
        return -ENOMEM;
    if (session_id_check(id, &unused) < 0 || key == 0 || key > alloc->host.last_key)
        return -EPROTO;
    struct session *session =
        session_new(alloc, id, (uid_t)sqlite3_column_int64(row, 2), *request ? request : NULL);
    if (!session)
        return -ENOMEM;
    session->key = key;
    session->owner.admin = sqlite3_column_int(row, 3);
    session->created = sqlite3_column_int64(row, 6);
    session->granted = sqlite3_column_int64(row, 7);
    session->gpu_seconds = sqlite3_column_double(row, 8);
    session->terms = (struct terms){
        .lease = sqlite3_column_int64(row, 9),
        .deadline = sqlite3_column_int64(row, 10),
        .process = {sqlite3_column_int(row, 11), (uint64_t)sqlite3_column_int64(row, 12)},
    };
    session_insert(alloc, session);
    return read_groups(&session->owner, gids);
}

static int take_claim(void *context, sqlite3_stmt *row)
{
    struct alloc *alloc = context;
    const struct gpu *gpu = alloc_gpu(alloc, (unsigned)sqlite3_column_int(row, 0));
    struct session *session = session_by_key(alloc, (uint64_t)sqlite3_column_int64(row, 2));
    struct claim claim = {.slot = (uint16_t)sqlite3_column_int(row, 1),
                          .slot_count = (uint16_t)sqlite3_column_int(row, 3),
                          .weight = (uint32_t)sqlite3_column_int(row, 4),
                          .since = sqlite3_column_int64(row, 5),
                          .asked_lease = sqlite3_column_int64(row, 6),
                          .asked_pid = sqlite3_column_int(row, 7)};
    if (!gpu || !session || claim.slot_count > SLOTS_MAX || claim.slot >= claim.slot_count ||
        gpu->holders[claim.slot] || (gpu->used > 0 && gpu->slot_count != claim.slot_count))
        return -EPROTO;
    claim.gpu = (uint16_t)gpu->number;

    struct claim *claims = reallocarray(session->claims, session->claim_count + 1, sizeof(claim));
    if (!claims)
        return -ENOMEM;
    session->claims = claims;
    claims[session->claim_count++] = claim;
    session->state = SESSION_ACTIVE;
    gpu_occupy(alloc, session, &claim);
    return 0;
}

static int requeue(struct alloc *alloc, struct session *session)
{
    char line[SESSION_ID_SIZE + REQUEST_TEXT_SIZE];
    struct request request;
    struct refusal unused;
    if (!session->request || session->granted)
        return -EPROTO;
    (void)snprintf(line, sizeof(line), "%s %s", session->id, session->request);
    if (request_parse(line, &request, &unused) < 0)
        return -EPROTO;
    int error = waiter_attach(session, &request.demand);
    if (!error)
        queue_join(alloc, session->waiter);
    return error;
}

int load_state(struct alloc *alloc)
{
    struct database *database = alloc->database;
    int error = database_read(
        database, "SELECT simulated, boot_id, last_key, boot_time, wall_time, receipt FROM host",
        NULL, take_host, &alloc->host);
    if (!error)
        error = database_read(database, "SELECT * FROM gpus", NULL, take_gpu, alloc);
    if (!error)
        error = database_read(database, "SELECT * FROM sessions ORDER BY key", NULL, take_session,
                              alloc);
    if (!error)
        error = database_read(database, "SELECT * FROM claims ORDER BY gpu, slot", NULL, take_claim,
                              alloc);
    for (size_t i = 0; !error && i < alloc->session_count; i++)
        if (alloc->by_key[i]->claim_count == 0)
            error = requeue(alloc, alloc->by_key[i]);
    return error;
}
