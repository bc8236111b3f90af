/* The environment of several GPUs, from that of each. As in a session, different values of a
 * variable are joined with commas. The exceptions are the variables that count or number devices.
 */
#include "array.h"
#include "gpu_variables.h"
#include "run.h"

#include <ctype.h>

struct variable {
    const char *name;
    const struct gpu_variable *row; /* NULL for one that the site's configuration adds */
    size_t count;
    const char *values[GPU_MAX]; /* from each GPU that has the variable */
};

static bool is_repeat(const struct variable *variable, size_t index)
{
    for (size_t i = 0; i < index; i++)
        if (strcmp(variable->values[i], variable->values[index]) == 0)
            return true;
    return false;
}

/* Whether the values are indices that must count from 0: those of an isolated process, and those of
 * a runtime that filters what another has left, which are 0 for each GPU alone. */
static bool counts_from_zero(const struct variable *variable, bool isolated)
{
    const struct gpu_variable *row = variable->row;
    if (!row || !gpu_variable_selects(row) || row->value == SELECT_FOR_HOST_TOOL)
        return false;
    bool any_index = false, all_zero = true;
    for (size_t i = 0; i < variable->count; i++) {
        const char *value = variable->values[i];
        any_index |= isdigit((unsigned char)*value) && strcmp(value, row->text) != 0;
        all_zero &= strcmp(value, "0") == 0;
    }
    return isolated ? any_index : all_zero;
}

/* How many of the values sort before this one, as numbers. */
static size_t sorted_position(const struct variable *variable, size_t index)
{
    long long own = strtoll(variable->values[index], NULL, 10);
    size_t position = 0;
    for (size_t i = 0; i < variable->count; i++) {
        long long other = strtoll(variable->values[i], NULL, 10);
        position += other < own || (other == own && i < index);
    }
    return position;
}

static void print_value(const struct variable *variable, const char *session, bool isolated,
                        FILE *out)
{
    enum variable_value kind = variable->row ? variable->row->value : VALUE_CONSTANT;
    if (kind == VALUE_SESSION) {
        (void)fputs(session, out);
    } else if (kind == VALUE_GPU_COUNT) {
        (void)fprintf(out, "%zu", variable->count);
    } else if (kind == VALUE_LEAST_MEMORY) {
        for (size_t i = 0; i < variable->count; i++)
            (void)fputs(sorted_position(variable, i) == 0 ? variable->values[i] : "", out);
    } else if (counts_from_zero(variable, isolated)) {
        for (size_t i = 0; i < variable->count; i++)
            (void)fprintf(out, "%s%zu", i ? "," : "", sorted_position(variable, i));
    } else {
        for (size_t i = 0; i < variable->count; i++)
            if (!is_repeat(variable, i))
                (void)fprintf(out, "%s%s", i ? "," : "", variable->values[i]);
    }
}

/* One GPU may go by index and the next by UUID, but PyTorch ends a list where its kind changes. */
static void take_uuids_if_any(struct variable *selector, const struct variable *all, size_t count)
{
    bool has_uuid = false;
    for (size_t i = 0; i < selector->count; i++)
        has_uuid |= has_prefix(selector->values[i], "GPU-");
    for (size_t i = 0; has_uuid && i < count; i++)
        if (all[i].row && all[i].row->value == SELECT_FOR_HOST_TOOL)
            memcpy(selector->values, all[i].values, sizeof(selector->values));
}

int join_envs(char *envs, const char *session, bool isolated, FILE *out)
{
    AUTO_FREE struct variable *variables = NULL;
    size_t count = 0;
    for (char *line; (line = strsep(&envs, "\n")) && strchr(line, '=');) {
        const struct gpu_variable *row = gpu_variable_find(line);
        bool is_gfx_version = row && row->value == VALUE_GFX_VERSION;
        const char *name = strsep(&line, "="), *value = line;
        /* Vulkan can show an isolated process no other GPUs. */
        if (isolated && row && row->condition == SET_AGAINST_VULKAN && !strcmp(value, row->text))
            continue;
        /* An isolated process has other node numbers than the host, but no other GPUs than these.
         * So there the plain variable stands in for those that name a node. */
        if (is_gfx_version && isolated)
            name = row->name;
        size_t at = 0;
        while (at < count && strcmp(variables[at].name, name) != 0)
            at++;
        if (at == count && !APPEND(variables, count))
            return FAIL(ENOMEM, "out of memory");
        struct variable *variable = &variables[at];
        if (is_gfx_version && variable->count && strcmp(variable->values[0], value) != 0)
            return FAIL(ENOTSUP, "the GPUs of one rank must agree on hsa_override; choose some "
                                 "that do with on=");
        variable->name = name;
        variable->row = row;
        if (variable->count < COUNT_OF(variable->values))
            variable->values[variable->count++] = value;
    }
    for (size_t i = 0; i < count; i++) {
        if (strcmp(variables[i].name, "CUDA_VISIBLE_DEVICES") == 0)
            take_uuids_if_any(&variables[i], variables, count);
        (void)fprintf(out, "%s=", variables[i].name);
        print_value(&variables[i], session, isolated, out);
        (void)fputc('\n', out);
    }
    return 0;
}
