#include "basics.h"
#include "process.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <sys/ioctl.h>

bool process_is_in_namespace_of(pid_t pid, uid_t uid)
{
    char path[48];
    (void)snprintf(path, sizeof(path), "/proc/%d/ns/user", pid);
    AUTO_CLOSE int space = open(path, O_RDONLY | O_CLOEXEC);
    /* The kernel gives no parent for our own namespace, which ends the climb. */
    for (int parent; space >= 0 && (parent = ioctl(space, NS_GET_PARENT)) >= 0;) {
        uid_t owner;
        bool is_theirs = ioctl(space, NS_GET_OWNER_UID, &owner) == 0 && owner == uid;
        close(space);
        space = parent;
        if (is_theirs)
            return true;
    }
    return false;
}
