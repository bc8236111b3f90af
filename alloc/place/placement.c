/* Choosing whole GPUs: picks the search that suits the topology. */
#include "search.h"

static unsigned best_single(const struct topology *topology)
{
    struct scale scale;
    struct score best;
    unsigned best_gpu = 0;
    scale_init(&scale, topology);
    if (scale.ranks == 1)
        return best_gpu;
    score_alone(&scale, topology, best_gpu, &best);
    for (unsigned gpu = 1; gpu < topology->count; gpu++) {
        struct score score;
        score_alone(&scale, topology, gpu, &score);
        if (score_compare(&scale, &score, &best) < 0) {
            score_copy(&scale, &best, &score);
            best_gpu = gpu;
        }
    }
    return best_gpu;
}

/* Not inlined, so that a request for one GPU does not pay for this large stack frame. */
__attribute__((noinline)) static struct gpu_set best_set(const struct topology *topology,
                                                         unsigned wanted)
{
    struct graph graph;
    struct hierarchy hierarchy;
    graph_init(&graph, topology);
    hierarchy_init(&hierarchy, &graph);
    if (hierarchy_is_exact(&hierarchy, &graph))
        return search_hierarchy(&hierarchy, &graph, wanted);
    if (graph.count <= EXHAUSTIVE_MAX)
        return search_exhaustively(&graph, wanted);
    return search_locally(&graph, wanted, search_hierarchy(&hierarchy, &graph, wanted));
}

void place_whole_gpus(const struct topology *topology, size_t wanted, bool *chosen)
{
    bool all = wanted == topology->count;
    for (size_t gpu = 0; gpu < topology->count; gpu++)
        chosen[gpu] = all;
    if (all)
        return;
    if (wanted == 1) {
        chosen[best_single(topology)] = true;
        return;
    }
    struct gpu_set members = best_set(topology, (unsigned)wanted);
    FOR_EACH_GPU(gpu, members)
        chosen[gpu] = true;
}
