/* A disk whose syncs are slow, hang or fail, as the file that TEST_SYNCS names has it. A sync waits
 * for as long as a test has that file locked. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* syncs.py knows this layout. */
struct shared {
    _Atomic int64_t nanoseconds, error;
    _Atomic int64_t begun, begun_by_main_thread;
};

static int sync_slowly(long call, int fd)
{
    const char *path = getenv("TEST_SYNCS");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    struct shared *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (shared == MAP_FAILED)
        abort();
    shared->begun_by_main_thread += gettid() == getpid();
    shared->begun++;
    if (flock(file, LOCK_SH) < 0 || flock(file, LOCK_UN) < 0)
        abort();
    int64_t delay = shared->nanoseconds;
    int error = (int)shared->error;
    munmap(shared, sizeof(*shared));
    close(file);
    if (delay)
        nanosleep(&(struct timespec){delay / 1000000000, delay % 1000000000}, NULL);
    errno = error;
    return error ? -1 : (int)syscall(call, fd);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int fsync(int fd)
{
    return sync_slowly(SYS_fsync, fd);
}

int fdatasync(int fd)
{
    return sync_slowly(SYS_fdatasync, fd);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
