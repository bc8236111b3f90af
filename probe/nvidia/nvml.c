/* Loading NVML, and connecting to a card through it. */
#include "nvidia.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

struct nvml_functions nvml;
static atomic_bool is_loaded;

/* NVML counts its initialisations, and the first can take seconds. So one is kept beyond its
 * connection, except on a host with a card that it would keep from sleeping. */
static atomic_bool is_kept_initialised;

static void load(void)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library)
        return;
#define LOOK_UP(name, ...) nvml.name = (int (*)(__VA_ARGS__))dlsym(library, #name);
    NVML_FUNCTIONS(LOOK_UP)
#undef LOOK_UP
    is_loaded = nvml.nvmlInit_v2 && nvml.nvmlShutdown;
    if (!is_loaded)
        dlclose(library);
}

bool nvml_load(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!is_loaded)
        load();
    pthread_mutex_unlock(&lock);
    return is_loaded;
}

/* Also true if a shortage prevents the answer. */
static bool any_card(bool (*holds)(struct shortage *shortage, const char *pci))
{
    struct shortage shortage = {0};
    AUTO_LISTING struct listing cards = sysfs_list(&shortage, NVIDIA_GPUS);
    for (size_t i = 0; i < cards.count; i++)
        if (holds(&shortage, cards.entries[i]->d_name))
            return true;
    return shortage.error != 0;
}

bool nvml_open(const char *pci, struct nvml_connection *connection)
{
    if (!is_loaded)
        return false;
    bool any_may_sleep = any_card(pci_may_sleep);
    *connection = (struct nvml_connection){.may_stay_initialised = !any_may_sleep};
    /* A plain initialisation may touch every card. */
    int result = any_may_sleep && any_card(pci_is_asleep)
                     ? NVML_CALL(nvmlInitWithFlags, NVML_WITHOUT_ATTACHING)
                     : nvml.nvmlInit_v2();
    if (result != NVML_OK)
        return false;
    if (NVML_SUCCEEDS(nvmlDeviceGetHandleByPciBusId_v2, pci, &connection->card))
        return true;
    nvml_close(connection);
    return false;
}

void nvml_close(const struct nvml_connection *connection)
{
    if (!connection->may_stay_initialised)
        nvml_reset();
    if (!connection->may_stay_initialised || atomic_exchange(&is_kept_initialised, true))
        nvml.nvmlShutdown();
}

bool nvml_reset(void)
{
    if (!atomic_exchange(&is_kept_initialised, false))
        return false;
    nvml.nvmlShutdown();
    return true;
}
