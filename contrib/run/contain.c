/* --contain. The daemon does the work; what is left here is the request's word and the variables.
 */
#include "gpu_variables.h"
#include "run.h"

#define MARK "GPUFS_CONTAINED"

/* A job inside a contained one could open none of its GPUs without a fence of its own. */
const char *contain_word(bool is_asked_for)
{
    return is_asked_for || getenv(MARK) ? "contain" : "contain=auto";
}

bool env_is_contained(const char *env)
{
    return strstr(env, "\n" MARK "=");
}

void clear_selectors(void)
{
    for (size_t i = 0; i < COUNT_OF(gpu_variables); i++)
        if (gpu_variable_selects_in_job(&gpu_variables[i]))
            (void)unsetenv(gpu_variables[i].name);
}
