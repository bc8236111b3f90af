#include "cgroups.h"

#include "basics.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <mntent.h>

bool cgroups_find(struct cgroups *tree)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    *tree->mount = '\0';
    if (!mounts)
        return false;
    /* A later mount may hide an earlier one. */
    for (const struct mntent *entry; (entry = getmntent(mounts));)
        if (strcmp(entry->mnt_type, "cgroup2") == 0 && access(entry->mnt_dir, F_OK) == 0 &&
            (!*tree->mount || cgroup_is_within(entry->mnt_dir, "/sys/fs/cgroup")))
            SET_TEXT(tree->mount, entry->mnt_dir);
    endmntent(mounts);
    return *tree->mount != '\0';
}

bool cgroup_is_within(const char *name, const char *ancestor)
{
    size_t length = strlen(ancestor);
    return strcmp(ancestor, "/") == 0 ||
           (strncmp(name, ancestor, length) == 0 && (!name[length] || name[length] == '/'));
}

void cgroup_name(const struct cgroups *tree, const char *given, char name[PATH_MAX])
{
    char path[2 * PATH_MAX], real[PATH_MAX];
    if (cgroup_is_within(given, tree->mount))
        given += strlen(tree->mount);
    (void)snprintf(path, sizeof(path), "%s/%s", tree->mount, given);
    /* It is compared with what /proc tells of a process, so it must be spelt the same way. */
    if (realpath(path, real) && cgroup_is_within(real, tree->mount))
        given = real + strlen(tree->mount);
    (void)snprintf(name, PATH_MAX, "/%s", given + strspn(given, "/"));
}

static int open_folder(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int cgroup_open(const struct cgroups *tree, const char *name)
{
    char path[2 * PATH_MAX];
    (void)snprintf(path, sizeof(path), "%s%s", tree->mount, name);
    return open_folder(path);
}

int cgroups_walk(const struct cgroups *tree, int (*visit)(void *context, int cgroup), void *context)
{
    struct cgroups copy = *tree;
    int options = FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | FTS_XDEV;
    FTS *walk = fts_open((char *[]){copy.mount, NULL}, options, NULL);
    if (!walk)
        return -errno;
    int first_error = 0;
    for (const FTSENT *entry; (entry = fts_read(walk));) {
        AUTO_CLOSE int cgroup = entry->fts_info == FTS_D ? open_folder(entry->fts_path) : -1;
        int error = cgroup >= 0 ? visit(context, cgroup) : 0;
        first_error = first_error ? first_error : error;
    }
    fts_close(walk);
    return first_error;
}
