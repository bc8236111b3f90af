#include "device_program.h"

#include "basics.h"

#include <errno.h>
#include <linux/bpf.h>
#include <stddef.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

enum { PROGRAMS_PER_CGROUP = 64 };

struct key {
    uint32_t uid, major, minor;
};

/* The kernel wants every unused byte of the union to be 0, which no initialiser promises. */
#define ATTRIBUTES(name)                                                                           \
    union bpf_attr name;                                                                           \
    memset(&name, 0, sizeof(name))

/* Not libbpf: the calls of Debian 11's 0.3 are gone from 1.0, and it lacks their successors. */
static int bpf(enum bpf_cmd command, union bpf_attr *attributes)
{
    long result = syscall(SYS_bpf, command, attributes, sizeof(*attributes));
    return result < 0 ? -errno : (int)result;
}

/* Steps through the loaded programs, from an id of 0. It fails with -EPERM without root. */
static int next_program(uint32_t *id)
{
    ATTRIBUTES(attributes);
    attributes.start_id = *id;
    int error = bpf(BPF_PROG_GET_NEXT_ID, &attributes);
    *id = attributes.next_id;
    return error;
}

/* Before Linux 5.11, all of root's maps and programs together count against our limit of locked
 * memory, and going over it gives the same EPERM as lacking root. */
static int create_object(enum bpf_cmd command, union bpf_attr *attributes)
{
    bool is_limited = setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){RLIM_INFINITY, RLIM_INFINITY}) < 0;
    int fd = bpf(command, attributes);
    return fd == -EPERM && is_limited && next_program(&(uint32_t){0}) != -EPERM ? -EDQUOT : fd;
}

int device_map_create(unsigned entries)
{
    ATTRIBUTES(attributes);
    attributes.map_type = BPF_MAP_TYPE_HASH;
    attributes.key_size = sizeof(struct key);
    attributes.value_size = sizeof(uint8_t);
    attributes.max_entries = entries;
    attributes.map_flags = BPF_F_NO_PREALLOC;
    return create_object(BPF_MAP_CREATE, &attributes);
}

int device_map_set(int map, uid_t uid, dev_t device, bool is_present)
{
    struct key key = {uid, major(device), minor(device)};
    uint8_t value = 1;
    ATTRIBUTES(attributes);
    attributes.map_fd = (uint32_t)map;
    attributes.key = (uintptr_t)&key;
    attributes.value = is_present ? (uintptr_t)&value : 0;
    int error = bpf(is_present ? BPF_MAP_UPDATE_ELEM : BPF_MAP_DELETE_ELEM, &attributes);
    return error == -ENOENT ? 0 : error;
}

#define OP(operation, to, from, offset, constant)                                                  \
    {                                                                                              \
        .code = (operation), .dst_reg = (to), .src_reg = (from), .off = (offset),                  \
        .imm = (constant)                                                                          \
    }
#define SET(to, constant) OP(BPF_ALU64 | BPF_MOV | BPF_K, to, 0, 0, constant)
#define COPY(to, from) OP(BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0)
#define COPY_LOW_HALF(to, from) OP(BPF_ALU | BPF_MOV | BPF_X, to, from, 0, 0)
#define AND(to, constant) OP(BPF_ALU64 | BPF_AND | BPF_K, to, 0, 0, constant)
#define CALL(helper) OP(BPF_JMP | BPF_CALL, 0, 0, 0, helper)
#define RETURN(verdict) SET(BPF_REG_0, verdict), OP(BPF_JMP | BPF_EXIT, 0, 0, 0, 0)
#define SKIP_UNLESS_EQUAL(what, constant, count)                                                   \
    OP(BPF_JMP | BPF_JNE | BPF_K, what, 0, count, constant)
/* Jumps over the two instructions of the RETURN unless the comparison with the constant holds. */
#define ALLOW_IF_EQUAL(what, constant) SKIP_UNLESS_EQUAL(what, constant, 2), RETURN(1)
#define ALLOW_UNLESS_EQUAL(what, constant)                                                         \
    OP(BPF_JMP | BPF_JEQ | BPF_K, what, 0, 2, constant), RETURN(1)
#define READ_REQUEST(to, member)                                                                   \
    OP(BPF_LDX | BPF_MEM | BPF_W, to, BPF_REG_6, offsetof(struct bpf_cgroup_dev_ctx, member), 0)
/* The key lies at the top of the stack. */
#define KEY_AT (-(int)sizeof(struct key))
#define WRITE_KEY(member, from)                                                                    \
    OP(BPF_STX | BPF_MEM | BPF_W, BPF_REG_10, from, KEY_AT + (int)offsetof(struct key, member), 0)
#define LOOK_UP_KEY(map)                                                                           \
    OP(BPF_LD | BPF_IMM | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, map), OP(0, 0, 0, 0, 0),        \
        COPY(BPF_REG_2, BPF_REG_10), OP(BPF_ALU64 | BPF_ADD | BPF_K, BPF_REG_2, 0, 0, KEY_AT),     \
        CALL(BPF_FUNC_map_lookup_elem)

/* mknod passes: nvidia-modprobe makes every GPU's node for whichever user comes first. */
#define ALLOW_ALL_BUT_OPENING_A_CHARACTER_DEVICE                                                   \
    COPY(BPF_REG_6, BPF_REG_1), READ_REQUEST(BPF_REG_2, access_type),                              \
        AND(BPF_REG_2, (BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE) << 16),                          \
        ALLOW_IF_EQUAL(BPF_REG_2, 0), READ_REQUEST(BPF_REG_2, access_type),                        \
        AND(BPF_REG_2, 0xffff), ALLOW_UNLESS_EQUAL(BPF_REG_2, BPF_DEVCG_DEV_CHAR)

static int load(const struct bpf_insn *program, size_t count, const char *name)
{
    ATTRIBUTES(attributes);
    attributes.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    attributes.insns = (uintptr_t)program;
    attributes.insn_cnt = (uint32_t)count;
    attributes.license = (uintptr_t) "";
    SET_TEXT(attributes.prog_name, name);
    return create_object(BPF_PROG_LOAD, &attributes);
}

int device_program_load(int map, const char name[DEVICE_PROGRAM_NAME_SIZE])
{
    /* NOLINTBEGIN(misc-redundant-expression): some parts of an opcode are 0 */
    const struct bpf_insn program[] = {
        ALLOW_ALL_BUT_OPENING_A_CHARACTER_DEVICE,

        CALL(BPF_FUNC_get_current_uid_gid),
        COPY_LOW_HALF(BPF_REG_7, BPF_REG_0),
        ALLOW_IF_EQUAL(BPF_REG_7, 0),

        READ_REQUEST(BPF_REG_2, major),
        WRITE_KEY(major, BPF_REG_2),
        READ_REQUEST(BPF_REG_2, minor),
        WRITE_KEY(minor, BPF_REG_2),
        SET(BPF_REG_2, (int32_t)DEVICE_GUARDED),
        WRITE_KEY(uid, BPF_REG_2),
        LOOK_UP_KEY(map),
        ALLOW_IF_EQUAL(BPF_REG_0, 0),

        WRITE_KEY(uid, BPF_REG_7),
        LOOK_UP_KEY(map),
        ALLOW_UNLESS_EQUAL(BPF_REG_0, 0),
        RETURN(0),
    };
    /* NOLINTEND(misc-redundant-expression) */
    return load(program, COUNT_OF(program), name);
}

#define EMIT(program, count, ...)                                                                  \
    do {                                                                                           \
        const struct bpf_insn piece[] = {__VA_ARGS__};                                             \
        memcpy((program) + (count), piece, sizeof(piece));                                         \
        (count) += COUNT_OF(piece);                                                                \
    } while (0)

int device_program_load_rules(const struct device_rule *rules, size_t rule_count,
                              const char name[DEVICE_PROGRAM_NAME_SIZE])
{
    enum { FIXED_PART_MAX = 32, RULE_SIZE_MAX = 6 };
    size_t count = 0;
    struct bpf_insn program[FIXED_PART_MAX + RULE_SIZE_MAX * DEVICE_RULES_MAX];
    /* NOLINTBEGIN(misc-redundant-expression): some parts of an opcode are 0 */
    EMIT(program, count, ALLOW_ALL_BUT_OPENING_A_CHARACTER_DEVICE);
    for (const struct device_rule *rule = rules; rule < rules + rule_count; rule++) {
        /* Reading the numbers anew keeps the verifier from following each combination of them. */
        if (rule->is_allowed)
            EMIT(program, count, READ_REQUEST(BPF_REG_2, major),
                 SKIP_UNLESS_EQUAL(BPF_REG_2, (int32_t)major(rule->device), 4),
                 READ_REQUEST(BPF_REG_2, minor),
                 ALLOW_IF_EQUAL(BPF_REG_2, (int32_t)minor(rule->device)));
        else
            EMIT(program, count, READ_REQUEST(BPF_REG_2, major),
                 SKIP_UNLESS_EQUAL(BPF_REG_2, (int32_t)major(rule->device), 2), RETURN(0));
    }
    EMIT(program, count, RETURN(1));
    /* NOLINTEND(misc-redundant-expression) */
    return load(program, count, name);
}

static int change_attachment(enum bpf_cmd command, int program, int cgroup, uint32_t flags)
{
    ATTRIBUTES(attributes);
    attributes.target_fd = (uint32_t)cgroup;
    attributes.attach_bpf_fd = (uint32_t)program;
    attributes.attach_type = BPF_CGROUP_DEVICE;
    attributes.attach_flags = flags;
    return bpf(command, &attributes);
}

/* Unlike a BPF link, this kind of attachment stays when the daemon is gone. */
int device_program_attach(int program, int cgroup)
{
    return change_attachment(BPF_PROG_ATTACH, program, cgroup, BPF_F_ALLOW_MULTI);
}

int device_program_detach(int program, int cgroup)
{
    return change_attachment(BPF_PROG_DETACH, program, cgroup, 0);
}

/* All zero for a bad descriptor. */
static struct bpf_prog_info describe(int program)
{
    struct bpf_prog_info info;
    memset(&info, 0, sizeof(info));
    ATTRIBUTES(attributes);
    attributes.info.bpf_fd = (uint32_t)program;
    attributes.info.info = (uintptr_t)&info;
    attributes.info.info_len = sizeof(info);
    (void)bpf(BPF_OBJ_GET_INFO_BY_FD, &attributes);
    return info;
}

static int open_program(uint32_t id)
{
    ATTRIBUTES(attributes);
    attributes.prog_id = id;
    return bpf(BPF_PROG_GET_FD_BY_ID, &attributes);
}

/* Returns the program's descriptor if it has that name and is not `spared`, else -1. */
static int open_other(uint32_t id, const char *name, int spared)
{
    int program = open_program(id);
    struct bpf_prog_info info = describe(program);
    if (strncmp(info.name, name, sizeof(info.name)) == 0 && id != describe(spared).id)
        return program;
    close_descriptor(&program);
    return -1;
}

bool device_program_has_others(const char name[DEVICE_PROGRAM_NAME_SIZE], int spared)
{
    for (uint32_t id = 0; next_program(&id) == 0;) {
        AUTO_CLOSE int program = open_other(id, name, spared);
        if (program >= 0)
            return true;
    }
    return false;
}

/* Returns how many programs are attached to the cgroup itself, or a negative errno. */
static int list_attached(int cgroup, uint32_t ids[PROGRAMS_PER_CGROUP])
{
    memset(ids, 0, PROGRAMS_PER_CGROUP * sizeof(*ids));
    ATTRIBUTES(attributes);
    attributes.query.target_fd = (uint32_t)cgroup;
    attributes.query.attach_type = BPF_CGROUP_DEVICE;
    attributes.query.prog_ids = (uintptr_t)ids;
    attributes.query.prog_cnt = PROGRAMS_PER_CGROUP;
    int error = bpf(BPF_PROG_QUERY, &attributes);
    return error ? error : (int)attributes.query.prog_cnt;
}

int device_program_detach_others(int cgroup, const char name[DEVICE_PROGRAM_NAME_SIZE], int spared)
{
    uint32_t ids[PROGRAMS_PER_CGROUP];
    int count = list_attached(cgroup, ids), error = MIN(count, 0);
    for (int i = 0; !error && i < count; i++) {
        AUTO_CLOSE int program = open_other(ids[i], name, spared);
        error = program >= 0 ? device_program_detach(program, cgroup) : 0;
    }
    return error;
}

int device_program_has_foreign(int cgroup)
{
    uint32_t ids[PROGRAMS_PER_CGROUP];
    int count = list_attached(cgroup, ids);
    for (int i = 0; i < count; i++) {
        AUTO_CLOSE int program = open_program(ids[i]);
        if (program < 0 && program != -ENOENT)
            return program;
        struct bpf_prog_info info = describe(program);
        if (program >= 0 && !has_prefix(info.name, DEVICE_PROGRAM_PREFIX))
            return 1;
    }
    return MIN(count, 0);
}
