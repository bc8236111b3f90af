/* As in a session, different values of a variable are joined with commas. The exceptions are the
 * variables that count or number devices. */
#include "rank_env.h"

#include "report.h"

#include <ctype.h>
#include <errno.h>

#define OVERRIDE "HSA_OVERRIDE_GFX_VERSION"

/* A name and a value end where they meet `=` and a line break. */
struct variable {
    const char *name;
    size_t count;
    const char *values[RANK_GPUS_MAX];
};

static int value_length(const char *value)
{
    return (int)strcspn(value, "\n");
}

static const char *next_line(const char *line)
{
    line += value_length(line);
    return line + strspn(line, "\n");
}

static bool same_value(const char *a, const char *b)
{
    return value_length(a) == value_length(b) && memcmp(a, b, (size_t)value_length(a)) == 0;
}

static const char *value_in(const char *env, const char *name)
{
    size_t length = strcspn(name, "=\n");
    for (const char *line = env; *line; line = next_line(line))
        if (strncmp(line, name, length) == 0 && line[length] == '=')
            return line + length + 1;
    return NULL;
}

static bool is_named(const char *line, const char *name)
{
    return strncmp(line, name, strlen(name)) == 0 && line[strlen(name)] == '=';
}

/* An isolated rank's node numbers are not the host's, but its GPUs are all that there is. So there
 * the plain variable stands in for those that name a node. */
static bool sets_every_target(const struct rank_env *part, const char *line)
{
    return part->isolated ? strncmp(line, OVERRIDE, strlen(OVERRIDE)) == 0
                          : is_named(line, OVERRIDE);
}

static int print_target(const struct rank_env *part, FILE *out)
{
    const char *target = NULL;
    for (size_t i = 0; i < part->count; i++) {
        for (const char *line = part->envs[i]; *line; line = next_line(line)) {
            const char *value = sets_every_target(part, line) ? value_in(line, line) : NULL;
            if (value && target && !same_value(value, target))
                return FAIL(ENOTSUP, "the GPUs of one rank must agree on hsa_override; choose "
                                     "some that do with on=");
            target = value ? value : target;
        }
    }
    if (target)
        (void)fprintf(out, OVERRIDE "=%.*s\n", value_length(target), target);
    return 0;
}

/* Whether the values are indices that must count from 0: those of an isolated rank, and those of a
 * runtime that filters what another has left, which are 0 for each GPU alone. */
static bool counts_from_zero(const struct rank_env *part, const struct variable *variable)
{
    static const char *const selectors[] = {
        "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL",
        "CUDA_VISIBLE_DEVICES", "ZE_AFFINITY_MASK",
    };
    bool selects = false, any_index = false, all_zero = true;
    for (size_t i = 0; i < COUNT_OF(selectors); i++)
        selects |= is_named(variable->name, selectors[i]);
    for (size_t i = 0; i < variable->count; i++) {
        const char *value = variable->values[i];
        any_index |= isdigit((unsigned char)*value) && !same_value(value, "9999"); /* none */
        all_zero &= same_value(value, "0");
    }
    return selects && (part->isolated ? any_index : all_zero);
}

static void print_renumbered(const struct variable *variable, FILE *out)
{
    for (size_t i = 0; i < variable->count; i++) {
        long own = strtol(variable->values[i], NULL, 10);
        size_t index = 0;
        for (size_t j = 0; j < variable->count; j++) {
            long other = strtol(variable->values[j], NULL, 10);
            index += other < own || (other == own && j < i);
        }
        (void)fprintf(out, "%s%zu", i ? "," : "", index);
    }
}

static void print_least(const struct variable *variable, FILE *out)
{
    const char *least = variable->values[0];
    for (size_t i = 1; i < variable->count; i++)
        if (strtoll(variable->values[i], NULL, 10) < strtoll(least, NULL, 10))
            least = variable->values[i];
    (void)fprintf(out, "%.*s", value_length(least), least);
}

static void print_joined(const struct variable *variable, FILE *out)
{
    for (size_t i = 0; i < variable->count; i++) {
        const char *value = variable->values[i];
        size_t first = 0;
        while (first < i && !same_value(variable->values[first], value))
            first++;
        if (first == i)
            (void)fprintf(out, "%s%.*s", i ? "," : "", value_length(value), value);
    }
}

static void print_variable(const struct rank_env *part, const struct variable *variable, FILE *out)
{
    (void)fprintf(out, "%.*s=", (int)strcspn(variable->name, "="), variable->name);
    if (is_named(variable->name, "GPUFS_SESSION"))
        (void)fputs(part->session, out);
    else if (is_named(variable->name, "GPUFS_GPU_COUNT"))
        (void)fprintf(out, "%zu", part->count);
    else if (is_named(variable->name, "GPUFS_MEMORY_MIB"))
        print_least(variable, out);
    else if (counts_from_zero(part, variable))
        print_renumbered(variable, out);
    else
        print_joined(variable, out);
    (void)fputc('\n', out);
}

/* Collects the values of the variable on this line. Returns whether no earlier line has it. */
static bool collect(const struct rank_env *part, const char *line, struct variable *variable)
{
    variable->name = line;
    variable->count = 0;
    for (size_t i = 0; i < part->count; i++) {
        const char *value = value_in(part->envs[i], line);
        if (value)
            variable->values[variable->count++] = value;
    }
    return variable->count > 0 && variable->values[0] == value_in(line, line);
}

int rank_env_print(const struct rank_env *part, FILE *out)
{
    struct variable variable;
    for (size_t i = 0; i < part->count; i++)
        for (const char *line = part->envs[i]; *line; line = next_line(line))
            if (!sets_every_target(part, line) && collect(part, line, &variable))
                print_variable(part, &variable, out);
    return print_target(part, out);
}
