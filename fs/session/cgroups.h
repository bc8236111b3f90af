/* The cgroup v2 tree. A cgroup's name is its path from the root of the tree, as "/user.slice". */
#pragma once

#include <limits.h>
#include <stdbool.h>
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

/* Calls `visit` with a descriptor of every cgroup. Returns its first error, after going on. */
int cgroups_walk(const struct cgroups *tree, int (*visit)(void *context, int cgroup),
                 void *context);

/* Whether `name` is `ancestor` or lies below it. */
bool cgroup_is_within(const char *name, const char *ancestor);
