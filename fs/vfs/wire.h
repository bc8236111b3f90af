/* libfuse's low-level API, and the few parts of the kernel's protocol that it does not show. */
#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct wire_request {
    uint64_t unique; /* the same when it is delivered again */
    bool is_resent;  /* an earlier daemon read it, and may have carried it out */
    bool is_init;
    bool kernel_can_resend; /* told by INIT */
    uint64_t poll_key;      /* of a POLL that asks to be notified, else 0 */
    uint64_t interrupted;   /* the request that an INTERRUPT is about, else 0 */
};

struct wire_request wire_parse(const void *bytes, size_t size);

bool wire_is_connected(int fuse_fd);

/* Has the requests that were read and not answered delivered again. Returns 0 or -errno. */
int wire_resend(int fuse_fd);

void wire_wake_poller(int fuse_fd, uint64_t poll_key);
