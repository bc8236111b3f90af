/* Sets of CPUs in the kernel's list format, as "0-15,32-47". */
#pragma once

#include "basics.h"

#include <ctype.h>
#include <sched.h>

/* Adds the CPUs of one line. Returns false if it is no list, or names a CPU that no set holds. */
static inline bool cpu_list_add(const char *list, cpu_set_t *cpus)
{
    for (char *end; isdigit((unsigned char)*list); list = end + 1) {
        unsigned long first = strtoul(list, &end, 10), last = first;
        if (*end == '-' && isdigit((unsigned char)end[1]))
            last = strtoul(end + 1, &end, 10);
        if (last < first || last >= CPU_SETSIZE)
            return false;
        while (first <= last)
            CPU_SET(first++, cpus);
        if (*end != ',')
            return !*end || *end == '\n';
    }
    return false;
}

static inline void cpu_list_print(const cpu_set_t *cpus, FILE *out)
{
    const char *separator = "";
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        size_t first = cpu;
        while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus))
            cpu++;
        (void)fprintf(out, "%s%zu", separator, first);
        if (cpu > first)
            (void)fprintf(out, "-%zu", cpu);
        separator = ",";
    }
}
