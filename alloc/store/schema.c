/* The database's format, as the steps that led to it. rows.c and ledger.c list today's columns. */
#include "database.h"

/* Times are microseconds: `wait_until`, `lease_until`, `since` and `boot_time` on the boot clock of
 * host.boot_id, the others since 1970. The largest integer stands for never. */
const char *const schema_steps[] = {
    "CREATE TABLE host ("
    "  only_row INTEGER PRIMARY KEY CHECK (only_row = 1),"
    "  simulated INTEGER NOT NULL,"
    "  boot_id TEXT NOT NULL,"
    "  last_key INTEGER NOT NULL,"
    "  boot_time INTEGER NOT NULL,"
    "  wall_time INTEGER NOT NULL,"
    "  receipt INTEGER NOT NULL"
    ");"

    "CREATE TABLE gpus ("
    "  number INTEGER PRIMARY KEY CHECK (number BETWEEN 0 AND 255),"
    "  id TEXT NOT NULL,"
    "  card TEXT NOT NULL,"
    "  pci TEXT NOT NULL,"
    "  partition INTEGER NOT NULL,"
    "  vendor INTEGER NOT NULL,"
    "  model TEXT NOT NULL,"
    "  memory INTEGER NOT NULL,"
    "  drain_reason TEXT"
    ");"

    "CREATE TABLE sessions ("
    "  key INTEGER PRIMARY KEY,"
    "  id TEXT NOT NULL UNIQUE,"
    "  uid INTEGER NOT NULL,"
    "  by_admin INTEGER NOT NULL,"
    "  gids TEXT NOT NULL,"
    "  request TEXT,"
    "  created INTEGER NOT NULL,"
    "  granted INTEGER NOT NULL,"
    "  gpu_seconds REAL NOT NULL,"
    "  lease INTEGER NOT NULL,"
    "  deadline INTEGER NOT NULL,"
    "  pid INTEGER NOT NULL,"
    "  pid_start INTEGER NOT NULL"
    ");"

    /* The key is what forbids two holders of one slot. */
    "CREATE TABLE claims ("
    "  gpu INTEGER NOT NULL REFERENCES gpus,"
    "  slot INTEGER NOT NULL CHECK (slot >= 0 AND slot < slot_count),"
    "  session INTEGER NOT NULL REFERENCES sessions,"
    "  slot_count INTEGER NOT NULL CHECK (slot_count <= 256),"
    "  weight INTEGER NOT NULL,"
    "  since INTEGER NOT NULL,"
    "  asked_lease INTEGER NOT NULL,"
    "  asked_pid INTEGER NOT NULL,"
    "  PRIMARY KEY (gpu, slot)"
    ") WITHOUT ROWID;"

    "CREATE TABLE history ("
    "  number INTEGER PRIMARY KEY,"
    "  id TEXT NOT NULL,"
    "  uid INTEGER NOT NULL,"
    "  request TEXT,"
    "  gpus TEXT NOT NULL,"
    "  created INTEGER NOT NULL,"
    "  granted INTEGER NOT NULL,"
    "  ended INTEGER NOT NULL,"
    "  gpu_seconds REAL NOT NULL,"
    "  reason TEXT NOT NULL"
    ");"

    "CREATE TABLE usage ("
    "  month INTEGER NOT NULL," /* as 202612 */
    "  uid INTEGER NOT NULL,"
    "  gpu_seconds REAL NOT NULL,"
    "  PRIMARY KEY (month, uid)"
    ") WITHOUT ROWID;",

    /* Version 1 had one deadline for the wait and the lease, and no column for the state. */
    "ALTER TABLE sessions ADD state TEXT NOT NULL DEFAULT 'active';"
    "ALTER TABLE sessions ADD wait_until INTEGER NOT NULL DEFAULT 9223372036854775807;"
    "ALTER TABLE sessions RENAME deadline TO lease_until;"
    "CREATE INDEX claims_by_session ON claims (session);"
    "UPDATE sessions SET state = 'expired'"
    "  WHERE pid != 0 AND lease_until <= (SELECT boot_time FROM host);"
    "UPDATE sessions"
    "  SET state = 'queued', wait_until = lease_until, lease_until = 9223372036854775807"
    "  WHERE key NOT IN (SELECT session FROM claims);"
    "ALTER TABLE gpus ADD drained INTEGER NOT NULL DEFAULT 0;"
    "UPDATE gpus SET drained = drain_reason IS NOT NULL;",
};

const size_t schema_version = COUNT_OF(schema_steps);
