/* The handlers that table.c lists, by the file that has them. fs/vfs/vfs.h has their contracts. */
#pragma once

#include "files.h"

/* table.c */
extern const struct file file_table[];
extern const unsigned file_table_size;
bool is_slots_folder(const struct node *node);

/* families.c */
extern const struct family gpu_family, gpu_link_family, slot_family, session_family;

/* The GPU or session that a node is under, or NULL. */
const struct gpu *node_gpu(const struct node *node);
const struct session *node_session(const struct node *node);
unsigned node_slot(const struct node *node);
/* The session that a node is under, or that holds it if it is a slot; or NULL. */
const struct session *node_owner(const struct node *node);

static inline const struct files *files_of(const struct view *view)
{
    return view->context;
}

/* root.c. The variant says which report. */
enum report_kind {
    REPORT_QUEUE,
    REPORT_STATUS,
    REPORT_STATUS_JSON,
    REPORT_METRICS,
    REPORT_WEEK,
    REPORT_USAGE,
    REPORT_HISTORY,
    REPORT_CALENDAR,
};
show_fn show_readme, show_report;
draft_fn draft_report;

/* gpu.c. The variant of show_device_text() is the offset of a member of struct device. */
show_fn show_device_text, show_gpu_path, show_gpu_vendor, show_gpu_memory, show_gpu_compute_units,
    show_gpu_numa, show_gpu_partition, show_gpu_state, show_gpu_health, show_gpu_links,
    show_gpu_users, show_cpus;
write_fn write_ctl;
command_fn undo_ctl;

/* runtimes.c */
show_fn show_gpu_runtimes;
ready_fn has_runtimes;

/* asker.c */

/* Who the command's caller is, and now. The identity borrows the caller's groups. */
struct asker asker_of(const struct command *command);
/* Sets asker->process from the value of pid= or ancestor=. Returns 0 or a refusal. */
int asker_bind(struct asker *asker, const struct command *command, pid_t pid, bool is_ancestor,
               struct refusal *why);

/* requests.c: allocate, release and the slots */
show_fn show_allocate, show_slot;
write_fn write_allocate, write_release, write_slot;
command_fn undo_request, remove_session, settle_allocate;
void answer_allocate(struct command *command, const struct refusal *refusal);
resume_fn resume_allocate;

/* For a verb that cannot be taken back. Returns 0, WRITE_HOLDS_LINE or -EINVAL. */
int check_whole_id(const struct command *command, const char *id, struct refusal *why);
/* Lets undo_request() take the line back, if `error` is 0. Returns `error`. */
int keep_outcome(struct command *command, int error, const struct outcome *outcome);

/* advice.c: fits a refusal's advice to the program that wrote the request. */
void advise_writer(const struct command *command, struct refusal *why);

/* cancel.c */
write_fn write_cancel;

/* session.c */
show_fn show_session_state, show_session_owner, show_session_gpus, show_session_slots,
    show_session_command, show_session_lease, show_session_pid, show_session_queue,
    show_session_start, show_session_priority;
ready_fn has_owner_name;
write_fn write_lease, write_pid, write_priority;

/* waiting.c: reads that wait for a grant */
show_fn show_wait;
open_fn open_wait;
resume_fn resume_wait;
/* Has the handle woken when the session is granted or ends. With NULL its reads fail. */
void await_session(struct handle *handle, const struct session *session);
/* Waits until its grant is durable, and its job is contained if it is to be; see enclosure_await()
 * for `thread`. Returns 0, or what a `show` is to return. */
int await_start(const struct view *view, const struct session *session, pid_t thread);
ready_fn has_containment;
void wake_awaiting(struct files *files, const struct session *session, enum change_kind kind);

/* notices.c: tells a session's owner, in `errors`, what they would not expect of a change */
void notices_add(struct files *files, const struct session *before, const struct session *session,
                 enum change_kind kind);

/* access.c: for a session, or for one GPU alone. The variant is the format. */
enum access_format {
    ACCESS_NODES,
    ACCESS_ENV,
    ACCESS_GRANT, /* `env` for the job, whoever reads it */
    ACCESS_ENV_SH,
    ACCESS_ENV_CONTAINER,
    ACCESS_DEVICES,
    ACCESS_OCI,
    ACCESS_DOCKER_ARGS,
};
show_fn show_access;

/* stats.c */
show_fn show_gpu_stats, show_gpu_processes, show_session_stats;
ready_fn has_readings, has_processes, has_named_processes, has_readings_and_processes;

/* events.c. events_start() returns 0 or a negative errno. */
int events_start(struct files *files);
void events_free(struct events *events);
void events_add_session(struct events *events, const struct session *session,
                        enum change_kind kind);
show_fn show_events;
open_fn open_events;
resume_fn resume_events;

/* errors.c. errors_new() gives NULL when out of memory. */
struct errors *errors_new(void);
void errors_free(struct errors *errors);
/* The tree's `refused`. Without memory the sentence is lost. */
void errors_add(void *files, uid_t uid, const struct node *node, const char *about,
                const struct refusal *why);
/* Adds to the sentence the command that releases the node's session, or any session. */
void add_release_hint(const struct files *files, const struct node *node, struct refusal *why);
show_fn show_errors;
