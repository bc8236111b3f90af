/* The tree: one row for each kind of file or folder. */
#include "handlers.h"

/* The rows of the folders, which their entries name as their parent. */
enum { ROOT = 1, GPUS = 8, BY_ID, SESSIONS, GPU = 12, SLOTS = 29, SESSION = 31 };

#define FOLDER (S_IFDIR | 0555)
/* rm asks no questions about these, and so gets the daemon's answer. */
#define OPEN_FOLDER (S_IFDIR | 0777)

enum { LIST = FILE_TAKES_LISTS | FIXED_ATTRIBUTES };
enum { FIXED = FIXED_NAME | FIXED_ATTRIBUTES, COSTLY_REPORT = FILE_REPORT | FILE_COSTLY };

#define REPORT(kind) .show = show_report, .draft = draft_report, .variant = REPORT_##kind

/* A row's number is part of its nodes' ids, which outlive the daemon: add rows at the end, and
 * never reorder them. */
const struct file file_table[] = {
    [ROOT] = {0, "", .flags = FIXED, .type = FOLDER},
    {ROOT, "README", .show = show_readme},
    {ROOT, "status", REPORT(STATUS), .flags = FILE_REPORT, .ready = has_readings_and_processes},
    {ROOT, "allocate", show_allocate, write_allocate, FILE_BLOCKS | LIST, .variant = ACCESS_GRANT,
     .undo = undo_request, .settle = settle_allocate, .answer = answer_allocate,
     .resume = resume_allocate, .quick_writer = "gpufs-run"},
    {ROOT, "release", .write = write_release, .flags = LIST},
    {ROOT, "errors", show_errors, .flags = FILE_PRIVATE},
    {ROOT, "queue", REPORT(QUEUE)},
    [GPUS] = {ROOT, "gpus", .flags = FIXED, .type = FOLDER},
    [BY_ID] = {ROOT, "by-id", .flags = FIXED, .type = FOLDER},
    [SESSIONS] = {ROOT, "sessions", .flags = FIXED, .type = OPEN_FOLDER},
    {BY_ID, NULL, show_gpu_path, .type = S_IFLNK | 0777, .family = &gpu_link_family},

    /* A number always has the same id, and the attributes tell whether its GPU is still there. */
    [GPU] = {GPUS, NULL, .flags = FIXED_NAME, .type = FOLDER, .family = &gpu_family},
    {GPU, "id", show_device_text, .variant = offsetof(struct device, id)},
    {GPU, "pci", show_device_text, .variant = offsetof(struct device, pci)},
    {GPU, "vendor", .show = show_gpu_vendor},
    {GPU, "model", show_device_text, .variant = offsetof(struct device, model)},
    {GPU, "driver", show_device_text, .variant = offsetof(struct device, driver)},
    {GPU, "arch", show_device_text, .variant = offsetof(struct device, arch)},
    {GPU, "memory", .show = show_gpu_memory},
    {GPU, "compute_units", .show = show_gpu_compute_units},
    {GPU, "numa", .show = show_gpu_numa},
    {GPU, "partition", .show = show_gpu_partition},
    {GPU, "state", show_gpu_state, .ready = has_processes},
    {GPU, "nodes", show_access, .variant = ACCESS_NODES},
    {GPU, "env", show_access, .variant = ACCESS_ENV},
    {GPU, "env.sh", show_access, .variant = ACCESS_ENV_SH},
    {GPU, "links", .show = show_gpu_links},
    {GPU, "ctl", .write = write_ctl, .undo = undo_ctl},
    [SLOTS] = {GPU, "slots", .flags = FIXED_NAME, .type = OPEN_FOLDER},
    {SLOTS, NULL, show_slot, write_slot, .family = &slot_family, .undo = undo_request},

    /* A session's name may stand for another session next time. */
    [SESSION] = {SESSIONS, NULL, .flags = FIXED_ATTRIBUTES, .type = FOLDER,
                 .family = &session_family, .remove = remove_session},
    {SESSION, "state", .show = show_session_state},
    {SESSION, "owner", show_session_owner, .ready = has_owner_name},
    {SESSION, "gpus", .show = show_session_gpus},
    {SESSION, "slots", .show = show_session_slots},
    {SESSION, "nodes", show_access, .variant = ACCESS_NODES},
    {SESSION, "env", show_access, .variant = ACCESS_ENV, .flags = FILE_MAY_STALL,
     .ready = has_containment},
    {SESSION, "env.sh", show_access, .variant = ACCESS_ENV_SH, .flags = FILE_MAY_STALL,
     .ready = has_containment},
    {SESSION, "env.container", show_access, .variant = ACCESS_ENV_CONTAINER},
    {SESSION, "wait", show_wait, .flags = FILE_BLOCKS, .open = open_wait, .resume = resume_wait},
    {SESSION, "lease", show_session_lease, write_lease, .undo = undo_request},
    {SESSION, "pid", show_session_pid, write_pid, .undo = undo_request},
    {SESSION, "devices", show_access, .variant = ACCESS_DEVICES},
    {SESSION, "oci.json", show_access, .variant = ACCESS_OCI},
    {SESSION, "docker-args", show_access, .variant = ACCESS_DOCKER_ARGS},

    {GPU, "users", .show = show_gpu_users},
    {ROOT, "status.json", REPORT(STATUS_JSON), .flags = COSTLY_REPORT,
     .ready = has_readings_and_processes},
    {ROOT, "events", show_events, .flags = FILE_STREAM | FILE_BLOCKS, .open = open_events,
     .resume = resume_events},
    {ROOT, "history", REPORT(HISTORY), .flags = COSTLY_REPORT | FILE_STREAM},
    {ROOT, "usage", REPORT(USAGE), .flags = COSTLY_REPORT},
    {ROOT, "metrics", REPORT(METRICS), .flags = COSTLY_REPORT, .ready = has_readings_and_processes},
    {GPU, "runtimes", show_gpu_runtimes, .flags = COSTLY_REPORT, .ready = has_runtimes},
    {GPU, "stats", show_gpu_stats, .flags = COSTLY_REPORT, .ready = has_readings},
    {GPU, "processes", show_gpu_processes, .flags = COSTLY_REPORT, .ready = has_named_processes},
    {SESSION, "stats", show_session_stats, .flags = COSTLY_REPORT,
     .ready = has_readings_and_processes},
    {SESSION, "queue", show_session_queue, .ready = has_owner_name},
    {GPU, "health", show_gpu_health, .ready = has_processes},
    {ROOT, "cancel", .write = write_cancel, .flags = LIST},
    {SESSION, "command", .show = show_session_command},
    {GPU, "cpus", .show = show_cpus},
    {SESSION, "cpus", .show = show_cpus},
    {SESSION, "start", .show = show_session_start},
    {SESSION, "priority", show_session_priority, write_priority},
    {ROOT, "calendar", REPORT(CALENDAR)},
    {ROOT, "week", REPORT(WEEK), .flags = COSTLY_REPORT},
};

const unsigned file_table_size = COUNT_OF(file_table);

_Static_assert(COUNT_OF(file_table) <= 256, "a node's id has one byte for its row");

bool is_slots_folder(const struct node *node)
{
    return node->row == SLOTS;
}
