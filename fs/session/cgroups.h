/* The cgroup v2 tree. A cgroup's name is its path from the root of the tree, as "/user.slice". */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct cgroups {
    char mount[PATH_MAX];
};

/* Returns false if no such tree is mounted. */
bool cgroups_find(struct cgroups *tree);

/* `given` may also be a name without its first slash, or a path that starts with the mount. */
void cgroup_name(const struct cgroups *tree, const char *given, char name[PATH_MAX]);

/* Returns a descriptor that the caller closes, or a negative errno. */
int cgroup_open(const struct cgroups *tree, const char *name);

/* No other cgroup has the same inode within one boot. Returns 0 or a negative errno. */
int cgroup_inode(const struct cgroups *tree, const char *name, uint64_t *inode);

/* Whether it belongs to root, and so is none that a user has made: 1, 0 or a negative errno. */
int cgroup_is_roots(const struct cgroups *tree, const char *name);

/* Whether a process is in it or below it: 1, 0 also if it is gone, or a negative errno. */
int cgroup_is_populated(const struct cgroups *tree, const char *name);

/* Calls `visit` for `top` and every cgroup below it. Returns the first error, after going on; that
 * a cgroup is gone is none, nor from the root that one is too deep or closed to us. */
typedef int cgroup_fn(void *context, const struct cgroups *tree, const char *name);
int cgroups_walk(const struct cgroups *tree, const char *top, cgroup_fn *visit, void *context);

struct pid_list {
    size_t count;
    pid_t *pids; /* its holder frees it, also after an error */
};

/* Adds the processes in it and below it. Returns 0 or a negative errno. */
int cgroup_list_processes(const struct cgroups *tree, const char *name, struct pid_list *list);
/* The same for the loop. It gives up with -E2BIG where there are many cgroups or processes. */
int cgroup_list_few(const struct cgroups *tree, const char *name, struct pid_list *list);

/* Makes `name` that of its parent. Returns false, and leaves it, if that would be the root. */
bool cgroup_go_up(char *name);

/* Whether `name` is `ancestor` or lies below it. */
bool cgroup_is_within(const char *name, const char *ancestor);
