#include "device_program.h"

#include "basics.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

enum { PROGRAMS_PER_CGROUP = 64 };

struct key {
    uint32_t uid, major, minor;
};

/* Before 1.0, libbpf fails with -1. Every version sets errno. */
static int or_errno(long result)
{
    return result < 0 ? -errno : (int)result;
}

/* For creating a map and loading a program, libbpf has no function that both 0.3 (Debian 11) and
 * 1.0 have. The kernel wants every unused byte of the union to be 0, so callers clear it whole. */
static int create_object(enum bpf_cmd command, union bpf_attr *attributes)
{
    return or_errno(syscall(SYS_bpf, command, attributes, sizeof(*attributes)));
}

int device_map_create(unsigned entries)
{
    union bpf_attr attributes;
    memset(&attributes, 0, sizeof(attributes));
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
    int error = or_errno(is_present ? bpf_map_update_elem(map, &key, &(uint8_t){1}, BPF_ANY)
                                    : bpf_map_delete_elem(map, &key));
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
/* Jumps over the two instructions of the RETURN unless the comparison with the constant holds. */
#define ALLOW_IF_EQUAL(what, constant)                                                             \
    OP(BPF_JMP | BPF_JNE | BPF_K, what, 0, 2, constant), RETURN(1)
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

int device_program_load(int map, const char name[DEVICE_PROGRAM_NAME_SIZE])
{
    /* NOLINTBEGIN(misc-redundant-expression): some parts of an opcode are 0 */
    const struct bpf_insn program[] = {
        COPY(BPF_REG_6, BPF_REG_1),
        /* mknod passes: nvidia-modprobe makes every GPU's node for whichever user comes first. */
        READ_REQUEST(BPF_REG_2, access_type),
        AND(BPF_REG_2, (BPF_DEVCG_ACC_READ | BPF_DEVCG_ACC_WRITE) << 16),
        ALLOW_IF_EQUAL(BPF_REG_2, 0),
        READ_REQUEST(BPF_REG_2, access_type),
        AND(BPF_REG_2, 0xffff),
        ALLOW_UNLESS_EQUAL(BPF_REG_2, BPF_DEVCG_DEV_CHAR),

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
    union bpf_attr attributes;
    memset(&attributes, 0, sizeof(attributes));
    attributes.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
    attributes.insns = (uintptr_t)program;
    attributes.insn_cnt = COUNT_OF(program);
    attributes.license = (uintptr_t) "";
    SET_TEXT(attributes.prog_name, name);
    return create_object(BPF_PROG_LOAD, &attributes);
}

/* Unlike a BPF link, this kind of attachment stays when the daemon is gone. */
int device_program_attach(int program, int cgroup)
{
    return or_errno(bpf_prog_attach(program, cgroup, BPF_CGROUP_DEVICE, BPF_F_ALLOW_MULTI));
}

int device_program_detach(int program, int cgroup)
{
    return or_errno(bpf_prog_detach2(program, cgroup, BPF_CGROUP_DEVICE));
}

/* All zero for a bad descriptor. */
static struct bpf_prog_info describe(int program)
{
    struct bpf_prog_info info;
    memset(&info, 0, sizeof(info));
    (void)bpf_obj_get_info_by_fd(program, &info, &(uint32_t){sizeof(info)});
    return info;
}

/* Returns the program's descriptor if it has that name and is not `spared`, else -1. */
static int open_other(uint32_t id, const char *name, int spared)
{
    int program = bpf_prog_get_fd_by_id(id);
    struct bpf_prog_info info = describe(program);
    if (strncmp(info.name, name, sizeof(info.name)) == 0 && id != describe(spared).id)
        return program;
    close_descriptor(&program);
    return -1;
}

bool device_program_has_others(const char name[DEVICE_PROGRAM_NAME_SIZE], int spared)
{
    for (uint32_t id = 0; bpf_prog_get_next_id(id, &id) == 0;) {
        AUTO_CLOSE int program = open_other(id, name, spared);
        if (program >= 0)
            return true;
    }
    return false;
}

int device_program_detach_others(int cgroup, const char name[DEVICE_PROGRAM_NAME_SIZE], int spared)
{
    uint32_t ids[PROGRAMS_PER_CGROUP] = {0}, count = COUNT_OF(ids);
    int error = or_errno(bpf_prog_query(cgroup, BPF_CGROUP_DEVICE, 0, NULL, ids, &count));
    for (uint32_t i = 0; !error && i < count; i++) {
        AUTO_CLOSE int program = open_other(ids[i], name, spared);
        error = program >= 0 ? device_program_detach(program, cgroup) : 0;
    }
    return error;
}
