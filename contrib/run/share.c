/* A share that was rounded up to a whole GPU, of which nobody else then gets the rest. */
#include "gpu_variables.h"
#include "run.h"

static bool has_hints_for_a_share(const char *env)
{
    for (const char *line = env; *line; line = strchr(line, '\n') + 1) {
        const struct gpu_variable *row = gpu_variable_find(line);
        if (row && row->value == VALUE_SHARE_FRACTION)
            return true;
    }
    return false;
}

void share_tell_if_whole(const char *id, uint64_t share, const char *env)
{
    AUTO_FREE char *slots = NULL;
    char amount[QUANTITY_TEXT_SIZE];
    if (has_hints_for_a_share(env) || client_read_session(id, "slots", &slots) < 0)
        return;
    unsigned count = 0;
    for (const char *at = slots; *at; at++)
        count += *at == '\n';
    long gpu = strtol(slots, NULL, 10);
    if (count == 1)
        report("gpus=%s takes all of GPU %ld, which has only one slot; an admin can give it more",
               format_billionths(share, amount), gpu);
    else
        report("gpus=%s takes all of GPU %ld, since a share is rounded up to its %u slots",
               format_billionths(share, amount), gpu, count);
}
