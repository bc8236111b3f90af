#include "files.h"

#include "commands.h"
#include "show.h"

#include <sys/stat.h>

#define FOLDER (S_IFDIR | 0555)
/* rm asks no questions about these, and so gets the daemon's answer. */
#define OPEN_FOLDER (S_IFDIR | 0777)

const struct file files[KIND_COUNT] = {
    [KIND_ROOT] = {KIND_NONE, "", .type = FOLDER},
    [KIND_README] = {KIND_ROOT, "README", .show = show_readme},
    [KIND_STATUS] = {KIND_ROOT, "status", .show = show_status, .flags = FILE_REPORT | FILE_LIVE},
    [KIND_STATUS_JSON] = {KIND_ROOT, "status.json", .show = show_status_json,
                          .flags = FILE_COSTLY_REPORT | FILE_LIVE},
    [KIND_ALLOCATE] = {KIND_ROOT, "allocate", .show = show_answer, .write = write_allocate,
                       .flags = FILE_BLOCKS},
    [KIND_RELEASE] = {KIND_ROOT, "release", .write = write_release},
    [KIND_ERRORS] = {KIND_ROOT, "errors", .show = show_errors, .flags = FILE_PRIVATE},
    [KIND_QUEUE] = {KIND_ROOT, "queue", .show = show_queue},
    [KIND_EVENTS] = {KIND_ROOT, "events", .show = show_events, .flags = FILE_STREAM | FILE_BLOCKS},
    [KIND_HISTORY] = {KIND_ROOT, "history", .show = show_history,
                      .flags = FILE_COSTLY_REPORT | FILE_STREAM},
    [KIND_USAGE] = {KIND_ROOT, "usage", .show = show_usage, .flags = FILE_COSTLY_REPORT},
    [KIND_METRICS] = {KIND_ROOT, "metrics", .show = show_metrics,
                      .flags = FILE_COSTLY_REPORT | FILE_LIVE},

    [KIND_BY_ID] = {KIND_ROOT, "by-id", .type = FOLDER},
    [KIND_GPU_LINK] = {KIND_BY_ID, NULL, S_IFLNK | 0777, .show = show_gpu_path},

    [KIND_GPUS] = {KIND_ROOT, "gpus", .type = FOLDER},
    [KIND_GPU] = {KIND_GPUS, NULL, .type = FOLDER},
    [KIND_GPU_ID] = {KIND_GPU, "id", .show = show_gpu_id},
    [KIND_GPU_PCI] = {KIND_GPU, "pci", .show = show_gpu_pci},
    [KIND_GPU_VENDOR] = {KIND_GPU, "vendor", .show = show_gpu_vendor},
    [KIND_GPU_MODEL] = {KIND_GPU, "model", .show = show_gpu_model},
    [KIND_GPU_DRIVER] = {KIND_GPU, "driver", .show = show_gpu_driver},
    [KIND_GPU_ARCH] = {KIND_GPU, "arch", .show = show_gpu_arch},
    [KIND_GPU_MEMORY] = {KIND_GPU, "memory", .show = show_gpu_memory},
    [KIND_GPU_COMPUTE_UNITS] = {KIND_GPU, "compute_units", .show = show_gpu_compute_units},
    [KIND_GPU_NUMA] = {KIND_GPU, "numa", .show = show_gpu_numa},
    [KIND_GPU_PARTITION] = {KIND_GPU, "partition", .show = show_gpu_partition},
    [KIND_GPU_STATE] = {KIND_GPU, "state", .show = show_gpu_state, .flags = FILE_PROCESSES},
    [KIND_GPU_NODES] = {KIND_GPU, "nodes", .show = show_nodes},
    [KIND_GPU_ENV] = {KIND_GPU, "env", .show = show_env},
    [KIND_GPU_ENV_SH] = {KIND_GPU, "env.sh", .show = show_env_sh},
    [KIND_GPU_LINKS] = {KIND_GPU, "links", .show = show_gpu_links},
    [KIND_GPU_USERS] = {KIND_GPU, "users", .show = show_gpu_users},
    [KIND_GPU_RUNTIMES] = {KIND_GPU, "runtimes", .show = show_gpu_runtimes,
                           .flags = FILE_COSTLY_REPORT},
    [KIND_GPU_STATS] = {KIND_GPU, "stats", .show = show_gpu_stats,
                        .flags = FILE_COSTLY_REPORT | FILE_READINGS},
    [KIND_GPU_PROCESSES] = {KIND_GPU, "processes", .show = show_gpu_processes,
                            .flags = FILE_COSTLY_REPORT | FILE_PROCESSES},
    [KIND_GPU_CTL] = {KIND_GPU, "ctl", .write = write_ctl},
    [KIND_SLOTS] = {KIND_GPU, "slots", .type = OPEN_FOLDER},
    [KIND_SLOT] = {KIND_SLOTS, NULL, .show = show_slot, .write = write_slot},

    [KIND_SESSIONS] = {KIND_ROOT, "sessions", .type = OPEN_FOLDER},
    [KIND_SESSION] = {KIND_SESSIONS, NULL, .type = FOLDER},
    [KIND_SESSION_STATE] = {KIND_SESSION, "state", .show = show_session_state},
    [KIND_SESSION_OWNER] = {KIND_SESSION, "owner", .show = show_session_owner},
    [KIND_SESSION_GPUS] = {KIND_SESSION, "gpus", .show = show_session_gpus},
    [KIND_SESSION_SLOTS] = {KIND_SESSION, "slots", .show = show_session_slots},
    [KIND_SESSION_NODES] = {KIND_SESSION, "nodes", .show = show_nodes},
    [KIND_SESSION_ENV] = {KIND_SESSION, "env", .show = show_env},
    [KIND_SESSION_ENV_SH] = {KIND_SESSION, "env.sh", .show = show_env_sh},
    [KIND_SESSION_ENV_CONTAINER] = {KIND_SESSION, "env.container", .show = show_env_container},
    [KIND_SESSION_DEVICES] = {KIND_SESSION, "devices", .show = show_devices},
    [KIND_SESSION_OCI] = {KIND_SESSION, "oci.json", .show = show_oci},
    [KIND_SESSION_DOCKER_ARGS] = {KIND_SESSION, "docker-args", .show = show_docker_args},
    [KIND_SESSION_WAIT] = {KIND_SESSION, "wait", .show = show_session_wait, .flags = FILE_BLOCKS},
    [KIND_SESSION_LEASE] = {KIND_SESSION, "lease", .show = show_session_lease,
                            .write = write_lease},
    [KIND_SESSION_STATS] = {KIND_SESSION, "stats", .show = show_session_stats,
                            .flags = FILE_COSTLY_REPORT | FILE_LIVE},
    [KIND_SESSION_PID] = {KIND_SESSION, "pid", .show = show_session_pid, .write = write_pid},
};
