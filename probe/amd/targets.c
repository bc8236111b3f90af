/* AMD's gfx targets. docs/reference/runtimes.md has the sources of the first table, and how to
 * extend it. */
#include "amd.h"

const char rocm_checked_release[] = "7.13";

/* The discrete RDNA 2 chips run gfx1030's code. The overrides that are passed around for other
 * chips are known to crash or hang some programs, so theirs stay unknown. */
const struct rocm_target rocm_targets[] = {
    {80003, SUPPORT_LEGACY, "Fiji or Polaris", "2.0 to 3.10", "none"},
    {90000, SUPPORT_LEGACY, "Vega", "2.0 to 4.5", "none"},
    {90002, SUPPORT_UNKNOWN, "Vega", "none", NULL},
    {90004, SUPPORT_UNKNOWN, "Vega", "none", NULL},
    {90006, SUPPORT_LEGACY, "Vega", "up to 5.7", "none"},
    {90008, SUPPORT_YES, "CDNA", "6.0 to 7.13", "none"},
    {90010, SUPPORT_YES, "CDNA 2", "6.0 to 7.13", "none"},
    {90012, SUPPORT_UNKNOWN, "Vega", "none", NULL},
    {90402, SUPPORT_YES, "CDNA 3", "6.0 to 7.13", "none"},
    {90500, SUPPORT_YES, "CDNA 4", "7.0 to 7.13", "none"},
    {100100, SUPPORT_UNKNOWN, "RDNA 1", "none", NULL},
    {100101, SUPPORT_UNKNOWN, "RDNA 1", "none", NULL},
    {100102, SUPPORT_UNKNOWN, "RDNA 1", "none", NULL},
    {100103, SUPPORT_UNKNOWN, "RDNA 1", "none", NULL},
    {100300, SUPPORT_YES, "RDNA 2", "6.0 to 7.13", "none"},
    {100301, SUPPORT_OVERRIDE, "RDNA 2", "none", "10.3.0"},
    {100302, SUPPORT_OVERRIDE, "RDNA 2", "none", "10.3.0"},
    {100303, SUPPORT_UNKNOWN, "RDNA 2", "none", NULL},
    {100304, SUPPORT_OVERRIDE, "RDNA 2", "none", "10.3.0"},
    {100305, SUPPORT_UNKNOWN, "RDNA 2", "none", NULL},
    {100306, SUPPORT_UNKNOWN, "RDNA 2", "none", NULL},
    {110000, SUPPORT_YES, "RDNA 3", "6.0 to 7.13", "none"},
    {110001, SUPPORT_YES, "RDNA 3", "6.4.1 to 7.13", "none"},
    {110002, SUPPORT_YES, "RDNA 3", "7.13", "none"},
    {110003, SUPPORT_YES, "RDNA 3", "7.13", "none"},
    {110500, SUPPORT_YES, "RDNA 3.5", "7.13", "none"},
    {110501, SUPPORT_YES, "RDNA 3.5", "7.13", "none"},
    {110502, SUPPORT_YES, "RDNA 3.5", "7.13", "none"},
    {110503, SUPPORT_YES, "RDNA 3.5", "7.13", "none"},
    {120000, SUPPORT_YES, "RDNA 4", "6.4.1 to 7.13", "none"},
    {120001, SUPPORT_YES, "RDNA 4", "6.4.1 to 7.13", "none"},
};

const size_t rocm_target_count = COUNT_OF(rocm_targets);

struct rocm_target rocm_target_find(uint64_t number)
{
    for (size_t i = 0; i < rocm_target_count; i++)
        if (rocm_targets[i].number == number)
            return rocm_targets[i];
    return (struct rocm_target){.support = SUPPORT_UNKNOWN};
}

static const struct {
    uint16_t first, last; /* PCI device ids */
    uint32_t target;
} old_chips[] = {
    {0x1304, 0x131d, 70000},  /* Kaveri */
    {0x67a0, 0x67bf, 70001},  /* Hawaii */
    {0x9870, 0x9877, 80001},  /* Carrizo */
    {0x6920, 0x6939, 80002},  /* Tonga */
    {0x7300, 0x730f, 80003},  /* Fiji */
    {0x67c0, 0x67ff, 80003},  /* Polaris 10 and 11 */
    {0x6980, 0x699f, 80003},  /* Polaris 12 */
    {0x6860, 0x687f, 90000},  /* Vega 10 */
    {0x15d8, 0x15d8, 90002},  /* Picasso */
    {0x15dd, 0x15dd, 90002},  /* Raven */
    {0x69a0, 0x69af, 90004},  /* Vega 12 */
    {0x66a0, 0x66af, 90006},  /* Vega 20 */
    {0x7388, 0x7390, 90008},  /* Arcturus */
    {0x7408, 0x7410, 90010},  /* Aldebaran */
    {0x1636, 0x1638, 90012},  /* Renoir and Cezanne */
    {0x7310, 0x731f, 100100}, /* Navi 10 */
    {0x7360, 0x7362, 100101}, /* Navi 12 */
    {0x7340, 0x734f, 100102}, /* Navi 14 */
    {0x73a0, 0x73bf, 100300}, /* Navi 21 */
    {0x73c0, 0x73df, 100301}, /* Navi 22 */
    {0x73e0, 0x73ff, 100302}, /* Navi 23 */
    {0x7420, 0x743f, 100304}, /* Navi 24 */
};

uint64_t amd_target_of_chip(uint64_t device_id)
{
    for (size_t i = 0; i < COUNT_OF(old_chips); i++)
        if (device_id >= old_chips[i].first && device_id <= old_chips[i].last)
            return old_chips[i].target;
    return 0;
}

void amd_target_describe(uint64_t target, struct device *device)
{
    if (target < 10000 || target >= 1000000)
        return;
    unsigned major = (unsigned)target / 10000;
    unsigned minor = (unsigned)target / 100 % 100;
    unsigned stepping = (unsigned)target % 100;
    (void)snprintf(device->arch, sizeof(device->arch), "gfx%u%x%x", major, minor, stepping);
    (void)snprintf(device->gfx_version, sizeof(device->gfx_version), "%u.%u.%u", major, minor,
                   stepping);
    struct rocm_target known = rocm_target_find(target);
    if (known.support == SUPPORT_OVERRIDE)
        SET_TEXT(device->gfx_override, known.override);
}

bool amd_target_is_integrated(uint64_t target)
{
    static const uint32_t of_processors[] = {70000,  80001,  90002,  90009,  90012, 100103,
                                             100303, 100305, 100306, 100307, 110003};
    for (size_t i = 0; i < COUNT_OF(of_processors); i++)
        if (target == of_processors[i])
            return true;
    return target / 100 == 1105; /* all of RDNA 3.5 */
}

uint64_t amd_target_of_device(const struct device *device)
{
    const char *cursor = device->gfx_version;
    uint64_t target = 0;
    for (uint64_t part; cursor_take_digits(&cursor, 10, &part); cursor += *cursor == '.')
        target = target * 100 + part;
    return target;
}
