#include "wire.h"

#include <errno.h>
#include <linux/fuse.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

/* From protocol 7.40 (Linux 6.9), which older headers lack. */
#define RESENT (UINT64_C(1) << 63)
enum {
    NOTIFY_RESEND = 7,
    INIT_HAS_MORE_FLAGS = 1 << 30,
    INIT_MORE_HAS_RESEND = 1 << (39 - 32),
};

struct init_start {
    uint32_t major, minor, max_readahead, flags, more_flags;
};

struct wire_request wire_parse(const void *bytes, size_t size)
{
    struct {
        struct fuse_in_header header;
        union {
            struct init_start init;
            struct fuse_poll_in poll;
            struct fuse_interrupt_in interrupt;
        };
    } request = {0};
    memcpy(&request, bytes, size < sizeof(request) ? size : sizeof(request));
    bool is_init = request.header.opcode == FUSE_INIT;
    bool is_interrupt = request.header.opcode == FUSE_INTERRUPT;
    bool asks_notice =
        request.header.opcode == FUSE_POLL && request.poll.flags & FUSE_POLL_SCHEDULE_NOTIFY;
    return (struct wire_request){
        .unique = request.header.unique & ~RESENT,
        .is_resent = request.header.unique & RESENT,
        .is_init = is_init,
        .kernel_can_resend = is_init && request.init.flags & INIT_HAS_MORE_FLAGS &&
                             request.init.more_flags & INIT_MORE_HAS_RESEND,
        .poll_key = asks_notice ? request.poll.kh : 0,
        .interrupted = is_interrupt ? request.interrupt.unique & ~RESENT : 0,
    };
}

bool wire_is_connected(int fuse_fd)
{
    return poll(&(struct pollfd){.fd = fuse_fd}, 1, 0) == 0;
}

static int notify(int fuse_fd, const void *message, size_t size)
{
    return write(fuse_fd, message, size) < 0 ? -errno : 0;
}

int wire_resend(int fuse_fd)
{
    struct fuse_out_header message = {.len = sizeof(message), .error = NOTIFY_RESEND};
    return notify(fuse_fd, &message, sizeof(message));
}

void wire_wake_poller(int fuse_fd, uint64_t poll_key)
{
    struct {
        struct fuse_out_header header;
        struct fuse_notify_poll_wakeup_out wakeup;
    } message = {{.len = sizeof(message), .error = FUSE_NOTIFY_POLL}, {poll_key}};
    (void)notify(fuse_fd, &message, sizeof(message));
}
