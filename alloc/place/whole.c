/* Choosing whole GPUs. On most hosts the groups nest (partitions in cards, cards in hives), and
 * dynamic programming finds the best set. On a ring or a mesh its answer is only a first guess,
 * which an exhaustive search improves, or a greedy one if there are too many GPUs for that. */
#include "score.h"

enum {
    GREEDY_EFFORT = 20000, /* limits the greedy starts, each of which costs GPUs x wanted */
    SWAP_ROUNDS = 4,
};

static const struct choice no_gpus;

/* The GPUs lined up so that every group is one stretch of the line. */
struct ordering {
    const struct graph *graph;
    unsigned wanted;
    bool nested; /* between any two groups, all links are alike */
    uint8_t gpu[GPU_MAX];
    uint8_t gap[GPU_MAX];          /* the rank of the best link from gpu[i] to any GPU before it */
    struct choice best[GPU_MAX];   /* read through best_of() */
    struct choice merged[GPU_MAX]; /* a stretch's results, while its two sides are still needed */
};

/* Always goes on with the GPU that is nearest to those in line (Prim's algorithm), and so finishes
 * each group before it takes a worse link out of it. */
static void line_up(struct ordering *line)
{
    const struct graph *graph = line->graph;
    bool in_line[GPU_MAX] = {0};
    uint8_t distance[GPU_MAX];
    memcpy(distance, graph->rank[0], graph->count);
    for (unsigned place = 0, next = 0; place < graph->count; place++) {
        const uint8_t *ranks = graph->rank[next];
        line->gpu[place] = next;
        line->gap[place] = distance[next];
        in_line[next] = true;
        for (unsigned gpu = 0, nearest = RANKS_MAX; gpu < graph->count; gpu++) {
            distance[gpu] = MIN(distance[gpu], ranks[gpu]);
            if (!in_line[gpu] && distance[gpu] < nearest) {
                nearest = distance[gpu];
                next = gpu;
            }
        }
    }
}

/* The best `size` GPUs of the stretch that was last solved from `start` on. */
static const struct choice *best_of(const struct ordering *line, unsigned start, unsigned size)
{
    return size ? &line->best[start + size - 1] : &no_gpus;
}

/* Finds the best set of each size in the stretch [start, end). Its widest gap cuts it in two. If
 * all links across the cut are alike, a best set is made of a best set from each side. */
static void solve_stretch(struct ordering *line, unsigned start, unsigned end)
{
    const struct graph *graph = line->graph;
    if (end - start == 1) {
        line->best[start] = graph->alone[line->gpu[start]];
        return;
    }
    unsigned cut = start + 1;
    for (unsigned place = cut; place < end; place++)
        if (line->gap[place] >= line->gap[cut])
            cut = place;
    for (unsigned a = start; a < cut && line->nested; a++)
        for (unsigned b = cut; b < end; b++)
            line->nested &= graph->rank[line->gpu[a]][line->gpu[b]] == line->gap[cut];
    solve_stretch(line, start, cut);
    solve_stretch(line, cut, end);

    /* The answer takes from here at least what the GPUs outside the stretch cannot give. */
    unsigned outside = graph->count - (end - start);
    unsigned smallest = line->wanted > outside ? line->wanted - outside : 1;
    unsigned largest = MIN(line->wanted, end - start);
    for (unsigned size = smallest; size <= largest; size++) {
        struct choice both, *best = &line->merged[size - 1];
        unsigned fewest = size - MIN(size, end - cut);
        for (unsigned left = fewest; left <= MIN(size, cut - start); left++) {
            choice_join(graph, &both, best_of(line, start, left), best_of(line, cut, size - left));
            choice_count_links(graph, &both, line->gap[cut], left * (size - left));
            if (left == fewest || choice_better(graph, &both, best))
                choice_copy(graph, best, &both);
        }
    }
    for (unsigned size = smallest; size <= largest; size++)
        choice_copy(graph, &line->best[start + size - 1], &line->merged[size - 1]);
}

/* Returns true if the set that it found is certain to be the best. Not inlined, so that a request
 * for one GPU does not pay for this large stack frame. */
__attribute__((noinline)) static bool search_groups(const struct graph *graph, unsigned wanted,
                                                    struct gpu_set *found)
{
    struct ordering line; /* too large to clear on every request */
    line.graph = graph;
    line.wanted = wanted;
    line.nested = true;
    line_up(&line);
    solve_stretch(&line, 0, graph->count);
    *found = best_of(&line, 0, wanted)->members;
    return line.nested;
}

/* Makes `grown` of `part` and one more GPU. */
static void extend(const struct graph *graph, struct choice *grown, const struct choice *part,
                   unsigned gpu)
{
    struct gpu_set members = part->members;
    choice_join(graph, grown, part, &graph->alone[gpu]);
    FOR_EACH_GPU(member, members)
        choice_count_links(graph, grown, graph->rank[gpu][member], 1);
}

static struct choice choice_of(const struct graph *graph, struct gpu_set members)
{
    struct choice choice = no_gpus;
    FOR_EACH_GPU(gpu, members)
        extend(graph, &choice, &choice, gpu);
    return choice;
}

/* Tries every way to complete `part` with `missing` GPUs numbered `from` or higher. A score only
 * grows with its set, so a part that is already no better than `best` is given up. */
static void search_exhaustively(const struct graph *graph, const struct choice *part, unsigned from,
                                unsigned missing, struct choice *best)
{
    for (unsigned gpu = from; gpu + missing <= graph->count; gpu++) {
        struct choice grown;
        extend(graph, &grown, part, gpu);
        if (!choice_better(graph, &grown, best))
            continue;
        if (missing == 1)
            *best = grown;
        else
            search_exhaustively(graph, &grown, gpu + 1, missing - 1, best);
    }
}

/* The GPU with the best of `prices`, of those that are not members. */
static unsigned cheapest(const struct graph *graph, const struct choice *prices,
                         struct gpu_set members)
{
    unsigned found = GPU_MAX;
    for (unsigned gpu = 0; gpu < graph->count; gpu++)
        if (!gpu_set_has(members, gpu) &&
            (found == GPU_MAX || choice_better(graph, &prices[gpu], &prices[found])))
            found = gpu;
    return found;
}

/* A GPU's price is what it would add to the score of the members. This updates the prices of all
 * other GPUs when one joins (`change` is 1) or leaves (-1). */
static void reprice(const struct graph *graph, struct choice *prices, unsigned gpu, int change)
{
    for (unsigned other = 0; other < graph->count; other++)
        if (other != gpu)
            choice_count_links(graph, &prices[other], graph->rank[gpu][other], change);
}

/* Adds the cheapest GPU until there are enough, then swaps members for cheaper GPUs. */
static struct choice search_greedily(const struct graph *graph, struct gpu_set members,
                                     unsigned wanted)
{
    struct choice prices[GPU_MAX];
    memcpy(prices, graph->alone, graph->count * sizeof(prices[0]));
    FOR_EACH_GPU(gpu, members)
        reprice(graph, prices, gpu, 1);
    while (gpu_set_count(members) < wanted) {
        unsigned added = cheapest(graph, prices, members);
        gpu_set_add(&members, added);
        reprice(graph, prices, added, 1);
    }
    for (unsigned round = 0; round < SWAP_ROUNDS; round++) {
        struct gpu_set before = members;
        FOR_EACH_GPU(gpu, before) {
            gpu_set_remove(&members, gpu);
            reprice(graph, prices, gpu, -1);
            unsigned added = cheapest(graph, prices, members);
            gpu_set_add(&members, added);
            reprice(graph, prices, added, 1);
        }
        if (memcmp(&members, &before, sizeof(members)) == 0)
            break;
    }
    return choice_of(graph, members);
}

static int worst_alone_first(const void *left, const void *right, void *graph)
{
    const struct choice *alone = ((const struct graph *)graph)->alone;
    const struct choice *a = &alone[*(const uint8_t *)left], *b = &alone[*(const uint8_t *)right];
    return choice_better(graph, a, b) - choice_better(graph, b, a);
}

static struct gpu_set best_set(const struct graph *graph, unsigned wanted)
{
    struct gpu_set guess;
    if (search_groups(graph, wanted, &guess))
        return guess;
    struct choice best = search_greedily(graph, guess, wanted);
    if (graph->count <= EXHAUSTIVE_MAX) {
        search_exhaustively(graph, &no_gpus, 0, wanted, &best);
        return best.members;
    }
    /* A greedy search can get stuck, so it is repeated from the GPUs with the most good links.
     * By rule 3, those have the worst scores alone. */
    uint8_t order[GPU_MAX];
    for (unsigned gpu = 0; gpu < graph->count; gpu++)
        order[gpu] = gpu;
    qsort_r(order, graph->count, sizeof(order[0]), worst_alone_first, (void *)graph);
    for (unsigned i = 0; i < graph->count && i * graph->count * wanted < GREEDY_EFFORT; i++) {
        struct choice found = search_greedily(graph, gpu_set_of(order[i]), wanted);
        if (choice_better(graph, &found, &best))
            best = found;
    }
    return best.members;
}

void place_whole_gpus(const struct topology *topology, size_t wanted, bool *chosen)
{
    static struct graph graph; /* on the stack, every request would touch all of its pages */
    graph_init(&graph, topology);
    struct gpu_set best = wanted == 1 ? gpu_set_of(cheapest(&graph, graph.alone, no_gpus.members))
                                      : best_set(&graph, (unsigned)wanted);
    for (unsigned gpu = 0; gpu < graph.count; gpu++)
        chosen[gpu] = gpu_set_has(best, gpu);
}
