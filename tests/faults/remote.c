/* Lets a test fail a running daemon's allocations, through the file that GPUFS_FAULT_FILE names. */
#include "basics.h"
#include "fault.h"

#include <fcntl.h>
#include <sys/mman.h>

__attribute__((constructor)) static void share_the_fault(void)
{
    const char *path = getenv("GPUFS_FAULT_FILE");
    AUTO_CLOSE int fd = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    void *shared = mmap(NULL, sizeof(struct fault), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        abort();
    allocation_fault = shared;
}
