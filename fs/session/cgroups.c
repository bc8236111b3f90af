#include "cgroups.h"

#include "array.h"
#include "basics.h"

#include <argz.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/statfs.h>

enum { FEW_CGROUPS = 32, FEW_PROCESSES = 256 };

static bool is_cgroup2(const char *path)
{
    struct statfs status;
    return statfs(path, &status) == 0 && status.f_type == CGROUP2_SUPER_MAGIC;
}

bool cgroups_find(struct cgroups *tree)
{
    FILE *mounts = setmntent("/proc/self/mounts", "re");
    *tree->mount = '\0';
    if (!mounts)
        return false;
    /* A later mount may hide an earlier one. */
    for (const struct mntent *entry; (entry = getmntent(mounts));)
        if (strcmp(entry->mnt_type, "cgroup2") == 0 && is_cgroup2(entry->mnt_dir) &&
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

static int open_in(const struct cgroups *tree, const char *name, const char *file, int flags)
{
    char path[2 * PATH_MAX];
    (void)snprintf(path, sizeof(path), "%s%s/%s", tree->mount, name, file);
    int fd = open(path, O_RDONLY | O_CLOEXEC | flags);
    return fd < 0 ? -errno : fd;
}

/* ENODEV is for a file that was opened before. */
static bool means_removed(int error)
{
    return error == -ENOENT || error == -ENODEV;
}

int cgroup_open(const struct cgroups *tree, const char *name)
{
    return open_in(tree, name, "", O_DIRECTORY);
}

static int stat_cgroup(const struct cgroups *tree, const char *name, struct stat *status)
{
    char path[2 * PATH_MAX];
    (void)snprintf(path, sizeof(path), "%s%s", tree->mount, name);
    return stat(path, status) < 0 ? -errno : 0;
}

int cgroup_inode(const struct cgroups *tree, const char *name, uint64_t *inode)
{
    struct stat status;
    int error = stat_cgroup(tree, name, &status);
    if (!error)
        *inode = status.st_ino;
    return error;
}

int cgroup_is_roots(const struct cgroups *tree, const char *name)
{
    struct stat status;
    return stat_cgroup(tree, name, &status) ?: status.st_uid == 0;
}

/* The number after `key` in one of its files: 0 also if the cgroup is gone, or a negative errno. */
static int read_count(const struct cgroups *tree, const char *name, const char *file,
                      const char *key)
{
    char text[128] = "";
    AUTO_CLOSE int fd = open_in(tree, name, file, 0);
    int error = fd < 0 ? fd : 0;
    if (!error && read(fd, text, sizeof(text) - 1) < 0)
        error = -errno;
    if (error)
        return means_removed(error) ? 0 : error;
    const char *line = strstr(text, key);
    return line ? (int)strtol(line + strlen(key), NULL, 10) : -ENODATA;
}

int cgroup_is_populated(const struct cgroups *tree, const char *name)
{
    return read_count(tree, name, "cgroup.events", "populated ");
}

static int add_children(const struct cgroups *tree, const char *name, char **names, size_t *size)
{
    char path[2 * PATH_MAX];
    (void)snprintf(path, sizeof(path), "%s%s", tree->mount, name);
    AUTO_CLOSEDIR DIR *folder = opendir(path);
    if (!folder)
        return -errno;
    int error = 0;
    for (const struct dirent *entry; !error && (entry = readdir(folder));) {
        if (entry->d_type != DT_DIR || !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, ".."))
            continue;
        int length = snprintf(path, sizeof(path), "%s/%s", name[1] ? name : "", entry->d_name);
        error = length < PATH_MAX ? -argz_add(names, size, path) : -ENAMETOOLONG;
    }
    return error;
}

/* Any user can make such a cgroup, so it must not spoil a search of the whole tree. */
static bool is_out_of_reach(int error)
{
    return error == -ENAMETOOLONG || error == -EACCES;
}

/* Not by fts_open(), which in glibc crashes when memory has run out. */
int cgroups_walk(const struct cgroups *tree, const char *top, cgroup_fn *visit, void *context)
{
    AUTO_FREE char *names = NULL;
    size_t size = 0;
    int first_error = -argz_add(&names, &size, top);
    for (size_t at = 0; at < size; at += strlen(names + at) + 1) {
        char name[PATH_MAX];
        SET_TEXT(name, names + at);
        const int errors[] = {visit(context, tree, name), add_children(tree, name, &names, &size)};
        for (size_t i = 0; i < COUNT_OF(errors); i++)
            if (!first_error && !means_removed(errors[i]) &&
                (top[1] || !is_out_of_reach(errors[i])))
                first_error = errors[i];
    }
    return first_error;
}

struct collector {
    struct pid_list *list;
    size_t most;
};

static int add_processes(void *context, const struct cgroups *tree, const char *name)
{
    const struct collector *collector = context;
    struct pid_list *list = collector->list;
    int fd = open_in(tree, name, "cgroup.procs", 0);
    AUTO_FCLOSE FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file) {
        close_descriptor(&fd);
        return fd < 0 ? fd : -ENOMEM;
    }
    for (char line[16]; fgets(line, sizeof(line), file);) {
        if (list->count == collector->most)
            return -E2BIG;
        pid_t *pid = APPEND(list->pids, list->count);
        if (!pid)
            return -ENOMEM;
        *pid = (pid_t)strtol(line, NULL, 10);
    }
    /* A cgroup of threads lists none; the one above it has their processes. */
    return ferror(file) && errno != EOPNOTSUPP ? -errno : 0;
}

int cgroup_list_processes(const struct cgroups *tree, const char *name, struct pid_list *list)
{
    int is_populated = cgroup_is_populated(tree, name);
    return is_populated <= 0
               ? is_populated
               : cgroups_walk(tree, name, add_processes, &(struct collector){list, SIZE_MAX});
}

int cgroup_list_few(const struct cgroups *tree, const char *name, struct pid_list *list)
{
    int below = read_count(tree, name, "cgroup.stat", "nr_descendants ");
    if (below < 0 || below > FEW_CGROUPS)
        return below < 0 ? below : -E2BIG;
    return cgroups_walk(tree, name, add_processes, &(struct collector){list, FEW_PROCESSES});
}

bool cgroup_go_up(char *name)
{
    char *slash = strrchr(name, '/');
    if (!slash || slash == name)
        return false;
    *slash = '\0';
    return true;
}
