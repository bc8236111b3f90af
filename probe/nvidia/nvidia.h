/* NVIDIA's back end, and what its files share. */
#pragma once

#include "nvml_api.h"
#include "probe/backend/backend.h"

#define NVIDIA_GPUS "/proc/driver/nvidia/gpus"

enum { NVLINKS_MAX = 36, MIG_INSTANCES_MAX = 8, NVIDIA_UUID_SIZE = 48 };

extern const struct backend nvidia_backend;

/* procfs.c */

/* NVIDIA_GPUS/ADDRESS/information. A text is empty if the driver does not know it. */
struct nvidia_information {
    char model[128];
    char uuid[NVIDIA_UUID_SIZE];
    int minor; /* -1 if unknown */
    bool excluded;
};

struct nvidia_information nvidia_information_parse(const char *text);

/* Whether all of `text` is `prefix`, such as "GPU-", and a UUID. */
bool nvidia_is_uuid(const char *text, const char *prefix);

/* Whether the card is asleep, or both the kernel and the driver would let it fall asleep. */
bool nvidia_may_sleep(const char *pci);

/* nvml.c: NVIDIA's management library, loaded where it is installed. Any thread may use it. */

/* Valid while a connection is open. A function that an older driver lacks is NULL. */
extern struct nvml_functions {
#define AS_MEMBER(name, ...) int (*name)(__VA_ARGS__);
    NVML_FUNCTIONS(AS_MEMBER)
#undef AS_MEMBER
} nvml;

#define NVML_CALL(name, ...) (nvml.name ? nvml.name(__VA_ARGS__) : NVML_NO_FUNCTION)
#define NVML_SUCCEEDS(name, ...) (NVML_CALL(name, __VA_ARGS__) == NVML_OK)

/* Tries to load the library unless that is done, and returns whether it is. */
bool nvml_load(void);

/* Wakes that card and no other. Returns its handle, which is valid until nvml_close(). Or returns
 * NULL, with nothing to close. Either way `health` tells how it went. */
nvml_handle nvml_open(const char *pci, struct health *health);
void nvml_close(void);

/* Has NVML closed as soon as no card is open, which frees the driver and makes the next
 * nvml_open() start afresh. Returns false if it was not being kept open. */
bool nvml_let_go(void);

/* The same while a card has failed, but after ever longer pauses: a start can take seconds. */
void nvml_restart_now_and_then(void);

/* Ends the pause that follows a failure. */
void nvml_allow_retry(void);

/* errors.c: what a result of NVML means, at its start or from a card. */
struct health nvml_judge_start(int result);
struct health nvml_judge_card(int result);
/* For a question to an open card: makes `health` worse if the result is a fault. */
void nvml_judge_call(int result, struct health *health);

/* facts.c */

/* A compute instance. */
struct mig_instance {
    unsigned index; /* as nvidia-smi lists it */
    unsigned gpu_instance, compute_instance;
    struct nvml_attributes attributes;
    char uuid[NVIDIA_UUID_SIZE];
    char name[NVML_TEXT_SIZE];
};

/* What NVML tells of a card; zero or empty where it is not known. */
struct nvml_facts {
    char uuid[NVIDIA_UUID_SIZE];
    char name[NVML_TEXT_SIZE];
    char arch[24];
    uint64_t memory;
    bool is_integrated; /* its memory is the system's */
    bool reaches_nvswitch;
    unsigned peer_count;
    pci_address peers[NVLINKS_MAX]; /* where its other active NVLinks end */
    bool is_in_mig_mode;
    unsigned slices; /* that the card can be cut into */
    size_t instance_count;
    struct mig_instance instances[MIG_INSTANCES_MAX];
};

/* Wakes the card. Returns false, and leaves `facts` alone, if NVML cannot tell how it is split. */
bool nvml_facts_query(const char *pci, struct nvml_facts *facts, struct health *health);

/* A figure of /proc/meminfo, such as "MemTotal:", in bytes; 0 if unknown. */
uint64_t system_memory(const char *key);

/* The handle of a device of that card; NULL for a MIG instance that is gone. */
nvml_handle nvml_find_device(nvml_handle card, const struct device *device);

/* card.c */

struct nvidia_card {
    unsigned pci_device;
    int error; /* negative errno, if its `information` cannot be read */
    struct nvidia_information information;
    struct health health; /* when NVML was last asked for its facts */
    bool has_facts;
    struct nvml_facts facts; /* all unknown without `has_facts` */
};

/* What cannot be asked now, as of a sleeping card, stays as it was last answered. */
struct nvidia_card nvidia_card_read(struct shortage *shortage, const struct pci_function *pci);

/* mig.c: if the candidate at `position` is split, leaves it out and adds one for each instance. */
void nvidia_mig_split(struct discovery *discovery, size_t position, const struct nvidia_card *card);

/* telemetry.c: returns NVML's result, and sets `used` only on success. */
int nvidia_read_memory(nvml_handle handle, const struct device *device, uint64_t *used);

/* The members of nvidia_backend. */
uint64_t nvidia_mig_generation(void);
dev_t nvidia_future_node_number(const char *path);
void nvidia_read(const struct device *devices, size_t count, struct readings *readings);
void nvidia_scan(struct shortage *shortage, const struct device *devices, size_t count,
                 enum scan_depth depth, struct process_list *lists, struct condition *conditions);
