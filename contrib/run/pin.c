/* --pin: the CPUs and the memory that are nearest to the job's GPUs. */
#include "cpu_list.h"
#include "run.h"

#include <linux/mempolicy.h>
#include <sys/syscall.h>

enum { NO_NODE = -1, SEVERAL_NODES = -2, NODES_MAX = 1024, WORD_BITS = 8 * sizeof(unsigned long) };

/* Only a preference: a job that outgrows its node takes other memory, and is not killed for it.
 * Without a node, each thread prefers the one that it runs on. That is also the kernel's default,
 * so little is lost where a container forbids the call. */
static void prefer_memory(long node)
{
    unsigned long nodes[NODES_MAX / WORD_BITS] = {0};
    if (node >= 0 && node < NODES_MAX)
        nodes[node / WORD_BITS] = 1UL << node % WORD_BITS;
    (void)syscall(SYS_set_mempolicy, MPOL_PREFERRED, nodes, NODES_MAX + 1);
}

void pin(const char *gpus)
{
    cpu_set_t cpus = {0};
    long node = NO_NODE;
    for (char *end; isdigit((unsigned char)*gpus); gpus = end + (*end == ',')) {
        long gpu = strtol(gpus, &end, 10);
        char path[CLIENT_PATH_SIZE];
        AUTO_FREE char *list = NULL, *numa = NULL;
        if (client_read(client_path(path, "gpus/%ld/cpus", gpu), &list) < 0 ||
            client_read(client_path(path, "gpus/%ld/numa", gpu), &numa) < 0 ||
            !cpu_list_add(list, &cpus)) {
            report("the job is not pinned: the CPUs near GPU %ld are unknown", gpu);
            return;
        }
        long own = isdigit((unsigned char)*numa) ? strtol(numa, NULL, 10) : SEVERAL_NODES;
        node = node == NO_NODE || node == own ? own : SEVERAL_NODES;
    }
    if (sched_setaffinity(0, sizeof(cpus), &cpus) == 0)
        prefer_memory(node);
    else
        report("the job is not pinned: it may use none of the CPUs near its GPUs");
}
