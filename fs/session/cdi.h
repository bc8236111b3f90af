/* One real file for each active session, for container engines. The files follow the sessions, and
 * whatever goes wrong with them is mended by a sweep. */
#pragma once

#include "cdi_file.h"

#include <systemd/sd-event.h>

struct cdi {
    struct cdi_files files; /* with an empty folder, these functions do nothing */

    sd_event_source *timer;
    uint64_t folder_stamp, toolkit_stamp; /* at the last look */
    unsigned sweeps_due;
    uint64_t position; /* of the sweep under way: the key of its last session, or 0 */
    bool may_have_leftovers;
    bool sweep_has_failed, last_sweep_failed; /* to log a lasting failure once */
};

/* A grant whose file cannot be written is refused with -ENOSPC, -EIO or -ENOMEM. */
struct effect cdi_effect(struct cdi *cdi);

/* After trackers_start(). Creates the folder and brings it up to date. Returns 0, or a refusal if
 * there can be no folder. cdi_done() is due either way. */
int cdi_start(struct cdi *cdi, sd_event *loop, struct refusal *why);
void cdi_done(struct cdi *cdi);

/* After a change of hardware or rules: brings the first files up to date now, and the rest from the
 * loop. It logs what fails, and tries that again. */
void cdi_refresh(struct cdi *cdi);
