/* Loading NVML, and connecting to a card through it.
 *
 * NVML counts its initialisations, and the first can take seconds. So one is kept beyond its
 * connection, unless that would keep a card from sleeping, or from an admin. No call into NVML is
 * made under the lock, since any of them can hang. */
#include "nvidia.h"
#include "probe/backend/card_cache.h"

#include <dlfcn.h>
#include <pthread.h>

#define LONGEST_PAUSE MINUTE

struct nvml_functions nvml;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    void *library;
    unsigned users;    /* threads that may call into the library */
    bool is_kept;      /* one initialisation stays open, though no thread uses it */
    bool must_restart; /* none is kept until all users have left */
    int start_error;   /* of the last attempt */
    struct backoff backoff;
} state;

static void unload(void)
{
    if (state.library)
        dlclose(state.library);
    state.library = NULL;
}

static bool load(void)
{
    if (state.library)
        return true;
    state.library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
#define LOOK_UP(name, ...) nvml.name = (int (*)(__VA_ARGS__))dlsym(state.library, #name);
    if (state.library) {
        NVML_FUNCTIONS(LOOK_UP)
    }
#undef LOOK_UP
    if (!nvml.nvmlInit_v2 || !nvml.nvmlShutdown)
        unload();
    while (dlerror()) /* frees the thread's message */
        ;
    return state.library != NULL;
}

bool nvml_load(void)
{
    pthread_mutex_lock(&lock);
    bool is_loaded = load();
    pthread_mutex_unlock(&lock);
    return is_loaded;
}

void nvml_allow_retry(void)
{
    pthread_mutex_lock(&lock);
    state.backoff = (struct backoff){0};
    pthread_mutex_unlock(&lock);
}

/* Counts the caller among `users`, also on failure, so leave() is due. Until the pause after a
 * failed start is over it returns that error, since each attempt puts lines in the kernel's log. */
static int enter(void)
{
    pthread_mutex_lock(&lock);
    state.users++;
    int result = state.start_error;
    if (!result || clock_microseconds(CLOCK_BOOTTIME) >= state.backoff.retry_at)
        result = load() ? NVML_OK : NVML_NO_LIBRARY;
    pthread_mutex_unlock(&lock);
    return result;
}

/* A library that failed to start is unloaded: after an upgrade, only the new file will do. */
static void leave(bool has_initialised, bool may_keep)
{
    pthread_mutex_lock(&lock);
    int surplus = has_initialised + state.is_kept;
    state.is_kept = may_keep && !state.must_restart;
    surplus -= state.is_kept;
    pthread_mutex_unlock(&lock);
    while (surplus-- > 0)
        nvml.nvmlShutdown();
    pthread_mutex_lock(&lock);
    if (--state.users == 0 && !state.is_kept) {
        state.must_restart = false;
        if (state.start_error)
            unload();
    }
    pthread_mutex_unlock(&lock);
}

/* Whether some card is left alone, or is one for which this holds. Also true after a shortage. */
static bool must_spare_a_card(bool (*holds)(const char *pci))
{
    struct shortage shortage = {0};
    AUTO_LISTING struct listing cards = sysfs_list(&shortage, NVIDIA_GPUS);
    for (size_t i = 0; i < cards.count; i++)
        if (card_is_left_alone(cards.entries[i]->d_name) || holds(cards.entries[i]->d_name))
            return true;
    return shortage.error != 0;
}

static bool is_asleep(const char *pci)
{
    struct shortage shortage = {0};
    return pci_is_asleep(&shortage, pci) || shortage.error;
}

static int start(void)
{
    int result = enter();
    /* A plain initialisation may touch every card. */
    if (result == NVML_OK)
        result = must_spare_a_card(is_asleep) ? NVML_CALL(nvmlInitWithFlags, NVML_WITHOUT_ATTACHING)
                                              : nvml.nvmlInit_v2();
    pthread_mutex_lock(&lock);
    state.start_error = result;
    if (result != NVML_OK)
        backoff_begin(&state.backoff, LONGEST_PAUSE);
    pthread_mutex_unlock(&lock);
    if (result != NVML_OK)
        leave(false, false);
    return result;
}

nvml_handle nvml_open(const char *pci, struct health *health)
{
    int result = start();
    if (result != NVML_OK) {
        *health = nvml_judge_start(result);
        return NULL;
    }
    nvml_handle card = NULL;
    result = NVML_CALL(nvmlDeviceGetHandleByPciBusId_v2, pci, &card);
    *health = nvml_judge_card(result);
    if (result == NVML_OK)
        return card;
    nvml_close();
    return NULL;
}

void nvml_close(void)
{
    leave(true, !must_spare_a_card(nvidia_may_sleep));
}

bool nvml_let_go(void)
{
    pthread_mutex_lock(&lock);
    bool was_kept = state.is_kept;
    state.users++;
    state.must_restart = true;
    pthread_mutex_unlock(&lock);
    leave(false, false);
    return was_kept;
}

void nvml_restart_now_and_then(void)
{
    pthread_mutex_lock(&lock);
    bool has_paused = state.backoff.pause > 0;
    bool is_due = !state.start_error && backoff_begin(&state.backoff, LONGEST_PAUSE) && has_paused;
    pthread_mutex_unlock(&lock);
    if (is_due)
        nvml_let_go();
}
