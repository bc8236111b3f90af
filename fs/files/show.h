/* The content of each file. files.h has their contract. */
#pragma once

#include "files.h"

/* show_root.c */
show_fn show_readme, show_errors, show_queue, show_answer;

/* Each in a file of its name, but for events.c. */
show_fn show_status, show_status_json, show_metrics, show_events;

/* show_ledger.c */
show_fn show_history, show_usage;

/* show_use.c */
show_fn show_gpu_stats, show_gpu_processes, show_session_stats;

/* show_gpu.c */
show_fn show_gpu_path, show_gpu_id, show_gpu_pci, show_gpu_vendor, show_gpu_model, show_gpu_driver,
    show_gpu_arch, show_gpu_memory, show_gpu_compute_units, show_gpu_numa, show_gpu_partition,
    show_gpu_state, show_gpu_links, show_gpu_users, show_slot;

/* show_session.c */
show_fn show_session_state, show_session_owner, show_session_gpus, show_session_slots,
    show_session_wait, show_session_lease, show_session_pid;

/* show_access.c: for a session, or for one GPU alone */
show_fn show_nodes, show_env, show_env_sh, show_env_container, show_devices, show_oci,
    show_docker_args;

/* show_runtimes.c */
show_fn show_gpu_runtimes;
