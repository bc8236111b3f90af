/* Preloaded, this stands in for AMD's kernel driver, so that the real ROCr runs on a made-up host.
 * /dev/kfd and the render nodes become memory, and KFD's ioctls get the least answer that will do.
 *
 * TEST_OPENABLE  if set, the nodes that can be opened, each followed by a blank. The others give
 *                EPERM, as do those that a real device cgroup denies.
 * TEST_CU_MASKS  if set, a file that gets `GPU_ID MASK` for each mask that reaches the kernel. */
#undef _FILE_OFFSET_BITS /* or open() would be open64() */
#undef _FORTIFY_SOURCE

#include "basics.h"

#include <amdgpu.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/kfd_ioctl.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

enum { PAGE = 4096, QUEUES_MAX = 1024 };

static int open_node(const char *path, int flags, int mode)
{
    if (strcmp(path, "/dev/kfd") != 0 && !has_prefix(path, "/dev/dri/renderD"))
        return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (access(path, R_OK | W_OK) != 0)
        return -1;
    const char *openable = getenv("TEST_OPENABLE");
    char word[64];
    (void)snprintf(word, sizeof(word), "%s ", path);
    if (openable && !strstr(openable, word)) {
        errno = EPERM;
        return -1;
    }
    int fd = memfd_create("node", 0);
    return ftruncate(fd, 1L << 40) == 0 ? fd : -1;
}

static int open_with_mode(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return open_node(path, flags, mode);
}

typeof(open) open __attribute__((alias("open_with_mode")));
typeof(open) open64 __attribute__((alias("open_with_mode")));

int __open_2(const char *path, int flags);
int __open_2(const char *path, int flags)
{
    return open_node(path, flags, 0);
}

static void list_apertures(struct kfd_ioctl_get_process_apertures_new_args *args)
{
    struct kfd_process_device_apertures *list = (void *)args->kfd_process_device_apertures_ptr;
    unsigned count = 0;
    for (int node = 0; count < args->num_of_nodes; node++) {
        char text[80];
        (void)snprintf(text, sizeof(text), "/sys/class/kfd/kfd/topology/nodes/%d/gpu_id", node);
        AUTO_FCLOSE FILE *file = fopen(text, "r");
        if (!file || !fgets(text, sizeof(text), file))
            break;
        unsigned gpu_id = (unsigned)strtoul(text, NULL, 10);
        if (gpu_id)
            list[count++] = (struct kfd_process_device_apertures){
                .lds_base = 1ULL << 48,
                .lds_limit = (1ULL << 48) + UINT32_MAX,
                .scratch_base = 2ULL << 48,
                .scratch_limit = (2ULL << 48) + UINT32_MAX,
                .gpuvm_base = 1 << 24,
                .gpuvm_limit = (1ULL << 47) - 1,
                .gpu_id = gpu_id,
            };
    }
    args->num_of_nodes = count;
}

static void record_mask(unsigned gpu_id, const struct kfd_ioctl_set_cu_mask_args *args)
{
    const char *path = getenv("TEST_CU_MASKS");
    AUTO_FCLOSE FILE *file = path ? fopen(path, "a") : NULL;
    if (!file)
        return;
    (void)fprintf(file, "%u ", gpu_id);
    for (unsigned word = args->num_cu_mask / 32; word-- > 0;)
        (void)fprintf(file, "%08x", ((const uint32_t *)args->cu_mask_ptr)[word]);
    (void)fputc('\n', file);
}

#define AS(type) ((struct kfd_ioctl_##type##_args *)args)

/* By number alone, since the size of the arguments differs between releases. */
static void answer_kfd(unsigned number, void *args)
{
    static uint64_t offset = MIB;
    static unsigned events, queues, gpu_of_queue[QUEUES_MAX];
    switch (number) {
    case _IOC_NR(AMDKFD_IOC_GET_VERSION):
        *AS(get_version) = (struct kfd_ioctl_get_version_args){1, 14};
        break;
    case _IOC_NR(AMDKFD_IOC_CREATE_QUEUE):
        AS(create_queue)->queue_id = ++queues % QUEUES_MAX;
        AS(create_queue)->doorbell_offset = 0;
        gpu_of_queue[AS(create_queue)->queue_id] = AS(create_queue)->gpu_id;
        break;
    case _IOC_NR(AMDKFD_IOC_GET_CLOCK_COUNTERS):
        AS(get_clock_counters)->system_clock_freq = 1000000000;
        break;
    case _IOC_NR(AMDKFD_IOC_CREATE_EVENT):
        AS(create_event)->event_id = AS(create_event)->event_slot_index = ++events;
        break;
    case _IOC_NR(AMDKFD_IOC_WAIT_EVENTS):
        nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
        AS(wait_events)->wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
        break;
    case _IOC_NR(AMDKFD_IOC_GET_PROCESS_APERTURES_NEW):
        list_apertures(args);
        break;
    case _IOC_NR(AMDKFD_IOC_ALLOC_MEMORY_OF_GPU):
        AS(alloc_memory_of_gpu)->handle = AS(alloc_memory_of_gpu)->mmap_offset = offset;
        offset += roundup(AS(alloc_memory_of_gpu)->size, PAGE);
        break;
    case _IOC_NR(AMDKFD_IOC_MAP_MEMORY_TO_GPU):
    case _IOC_NR(AMDKFD_IOC_UNMAP_MEMORY_FROM_GPU):
        AS(map_memory_to_gpu)->n_success = AS(map_memory_to_gpu)->n_devices;
        break;
    case _IOC_NR(AMDKFD_IOC_SET_CU_MASK):
        record_mask(gpu_of_queue[AS(set_cu_mask)->queue_id % QUEUES_MAX], args);
        break;
    case _IOC_NR(AMDKFD_IOC_SET_XNACK_MODE):
        AS(set_xnack_mode)->xnack_enabled = 0;
        break;
    default:
        break;
    }
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list rest;
    va_start(rest, request);
    void *args = va_arg(rest, void *);
    va_end(rest);
    if (_IOC_TYPE(request) != AMDKFD_IOCTL_BASE)
        return (int)syscall(SYS_ioctl, fd, request, args);
    answer_kfd(_IOC_NR(request), args);
    return 0;
}

/* libdrm_amdgpu. A device's handle is its descriptor. */

int amdgpu_device_initialize(int fd, uint32_t *major, uint32_t *minor, amdgpu_device_handle *device)
{
    *major = 3;
    *minor = 0;
    *device = (void *)(long)fd;
    return 0;
}

int amdgpu_device_deinitialize(amdgpu_device_handle device)
{
    return 0;
}

int amdgpu_device_get_fd(amdgpu_device_handle device)
{
    return dup((int)(long)device);
}

const char *amdgpu_get_marketing_name(amdgpu_device_handle device)
{
    return "made up";
}

int amdgpu_query_gpu_info(amdgpu_device_handle device, struct amdgpu_gpu_info *info)
{
    *info = (struct amdgpu_gpu_info){.gpu_counter_freq = 100000};
    return 0;
}
