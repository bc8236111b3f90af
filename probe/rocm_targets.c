/* The sources of this table, and how to extend it, are in docs/runtimes.md. */
#include "rocm_targets.h"

#include "basics.h"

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
