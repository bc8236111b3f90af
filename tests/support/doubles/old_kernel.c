/* Preloaded into the daemon, it plays a kernel that cannot deliver FUSE requests again.
 * TEST_OLD_KERNEL=flag hides that ability from INIT; =notification refuses its use. */
#include <errno.h>
#include <linux/fuse.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NOTIFY_RESEND = 7, MORE_FLAGS_HAS_RESEND = 1 << 7 };

struct init_request {
    struct fuse_in_header header;
    uint32_t major, minor, max_readahead, flags, more_flags;
};

static bool lacks(const char *what)
{
    const char *lack = getenv("TEST_OLD_KERNEL");
    return lack && strcmp(lack, what) == 0;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
ssize_t read(int fd, void *buffer, size_t size)
{
    ssize_t length = syscall(SYS_read, fd, buffer, size);
    struct init_request *init = buffer;
    if (length >= (ssize_t)sizeof(*init) && init->header.len == length &&
        init->header.opcode == FUSE_INIT && lacks("flag"))
        init->more_flags &= ~(uint32_t)MORE_FLAGS_HAS_RESEND;
    return length;
}

ssize_t write(int fd, const void *buffer, size_t size)
{
    const struct fuse_out_header resend = {.len = sizeof(resend), .error = NOTIFY_RESEND};
    if (size == sizeof(resend) && memcmp(buffer, &resend, size) == 0 && lacks("notification")) {
        errno = EINVAL;
        return -1;
    }
    return syscall(SYS_write, fd, buffer, size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
