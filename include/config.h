/* The site's rules as plain data: fs/ reads them from the configuration file, alloc/ obeys them. */
#pragma once

#include "inventory.h"

#include <limits.h>
#include <sys/types.h>

#define NO_QUOTA UINT64_MAX

/* Holds any line of the file, and so any value. */
enum { CONFIG_LINE_SIZE = 4096 };

/* A user with all their groups, the primary one included. */
struct identity {
    uid_t uid;
    bool admin; /* an admin acts, for themselves or for this user */
    size_t group_count;
    gid_t *groups;
};

struct principal {
    enum { PRINCIPAL_USER, PRINCIPAL_GROUP, PRINCIPAL_EVERYONE } kind;
    id_t id;
    char name[LOGIN_NAME_MAX]; /* as the configuration has it */
};

/* Empty where the key was not given. */
struct principals {
    size_t count;
    struct principal *members;
};

struct variable {
    char name[64], value[CONFIG_LINE_SIZE];
};

enum setting { SETTING_UNSET, SETTING_OFF, SETTING_ON };

/* One [gpu ...] section. Zero, NULL and empty stand for keys that it does not have. */
struct gpu_rule {
    char selector[GPU_ID_SIZE]; /* "*", a number or range, a GPU's id, a card's id or PCI address */
    unsigned first, end;        /* of a range, which stops before `end` */
    unsigned line;
    unsigned slots;
    enum setting mask, divide_compute;
    struct principals users;
    char hsa_override[GFX_VERSION_SIZE]; /* a version, or "none" */
    size_t variable_count;
    struct variable *variables;
};

/* A [user ...] section: for one user or for everyone. One for a group has become its members'. */
struct quota_rule {
    struct principal user;
    bool is_set;
    uint64_t gpus;   /* billionths, or NO_QUOTA */
    uint64_t weight; /* billionths; 0 if the section has none */
};

struct ignored_process {
    char name[16]; /* cut to the length at which the kernel cuts a process's name */
};

struct fenced_cgroup {
    char name[CONFIG_LINE_SIZE];
};

enum breach { BREACH_KEEP, BREACH_CANCEL };
enum order { ORDER_FAIR, ORDER_FIFO };

struct config {
    struct principals users, admins;
    unsigned slots;
    int64_t max_lease; /* 0 for none */
    enum order order;
    int64_t hold_back, grace;
    int64_t idle_limit; /* 0 for none */
    enum breach overrun, over_memory;
    bool nvidia_indices, divide_compute;
    uint64_t busy_memory;
    bool contain, enforce;
    size_t fenced_count;
    struct fenced_cgroup *fenced_cgroups;
    size_t ignored_count;
    struct ignored_process *ignored_processes;
    size_t gpu_rule_count, quota_count;
    struct gpu_rule *gpu_rules;
    struct quota_rule *quotas;
};

bool principals_include(const struct principals *principals, const struct identity *who);
/* Among the admins, or the users of the host or of a GPU. */
bool rules_name_any_group(const struct config *config);

/* How narrowly a rule selects a GPU. Where rules disagree, the narrower one wins. */
enum rule_match { MATCH_NONE, MATCH_ALL, MATCH_RANGE, MATCH_CARD, MATCH_GPU };
enum rule_match gpu_rule_match(const struct gpu_rule *rule, unsigned number,
                               const struct device *device);
