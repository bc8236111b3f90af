#include "nvml_library.h"

#include "pci.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>

static const struct nvml_library *_Atomic loaded;

/* NVML counts its initialisations, and the first can take seconds. So one is left standing, except
 * on a host with a card that it would keep from sleeping. */
static atomic_bool is_lingering;

static void load(void)
{
    static struct nvml_library library;
    void *handle = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!handle)
        return;
#define LOOK_UP(name, ...) library.name = (int (*)(__VA_ARGS__))dlsym(handle, #name);
    NVML_FUNCTIONS(LOOK_UP)
#undef LOOK_UP
    if (library.nvmlInit_v2 && library.nvmlShutdown)
        loaded = &library;
    else
        dlclose(handle);
}

bool nvml_load(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!loaded)
        load();
    pthread_mutex_unlock(&lock);
    return loaded;
}

static bool any_card(bool (*holds)(struct sysfs *sysfs, const char *pci))
{
    struct sysfs sysfs = {0};
    AUTO_LISTING struct listing cards = sysfs_list(&sysfs, NVIDIA_GPUS);
    for (size_t i = 0; i < cards.count; i++)
        if (holds(&sysfs, cards.entries[i]->d_name))
            return true;
    return sysfs.shortage;
}

bool nvml_open(const char *pci, struct nvml *nvml)
{
    *nvml = (struct nvml){.library = loaded};
    if (!nvml->library)
        return false;
    nvml->may_linger = !any_card(pci_may_sleep);
    /* A plain initialisation may touch every card. */
    int result = !nvml->may_linger && any_card(pci_is_asleep)
                     ? NVML_CALL(nvml, nvmlInitWithFlags, NVML_WITHOUT_ATTACHING)
                     : nvml->library->nvmlInit_v2();
    if (result != NVML_OK)
        return false;
    if (NVML_CALL(nvml, nvmlDeviceGetHandleByPciBusId_v2, pci, &nvml->card) == NVML_OK)
        return true;
    nvml_close(nvml);
    return false;
}

void nvml_close(struct nvml *nvml)
{
    if (!nvml->may_linger)
        nvml_stop_lingering();
    if (!nvml->may_linger || atomic_exchange(&is_lingering, true))
        nvml->library->nvmlShutdown();
}

bool nvml_stop_lingering(void)
{
    if (!atomic_exchange(&is_lingering, false))
        return false;
    loaded->nvmlShutdown();
    return true;
}
