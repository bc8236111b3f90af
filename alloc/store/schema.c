#include "schema.h"

#include "basics.h"

/* Times are microseconds: `deadline`, `since` and `boot_time` on the boot clock of host.boot_id,
 * the others since 1970. A session without claims is queued, and its key is its place. */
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
};

const size_t schema_version = COUNT_OF(schema_steps);
