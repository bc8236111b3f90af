/* Asking systemd for scopes. Nothing here waits for it. */
#pragma once

#include "refusal.h"

#include <systemd/sd-bus.h>

struct systemd {
    /* The caller sets these. */
    sd_event *loop;
    /* systemd is done with starting or stopping some unit. `result` is "done" after success. */
    void (*on_job)(void *context, const char *unit, const char *result);
    void *context;

    sd_bus *bus;
    bool lacks_oom_policy;
};

/* Connects, unless it is connected. Returns 0, -ENOTSUP if this is no host of systemd's, or -EAGAIN
 * if systemd does not listen just now; both with a sentence. */
int systemd_connect(struct systemd *systemd, struct refusal *why);
bool systemd_is_connected(const struct systemd *systemd);
void systemd_disconnect(struct systemd *systemd);

struct scope {
    const char *unit, *slice, *description;
    pid_t pid;
};

/* After systemd_connect(). `on_answer` is called unless *call is unreferenced first, which is the
 * caller's to do either way. Returns 0 or a negative errno. */
int systemd_start_scope(struct systemd *systemd, const struct scope *scope,
                        sd_bus_message_handler_t on_answer, void *context, sd_bus_slot **call);

/* For an answer that is an error. */
bool systemd_is_worth_asking_again(struct systemd *systemd, const sd_bus_error *error);
