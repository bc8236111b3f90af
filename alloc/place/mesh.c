/* Placement where groups do not nest: rings, meshes, bridges across sockets. */
#include "search.h"

enum {
    /* How many candidates search_locally() may weigh before it starts no further attempt. */
    LOCAL_EFFORT = 40000,
    SWAP_ROUNDS_MAX = 4,
};

/* A set that is built up and taken apart one GPU at a time. */
struct draft {
    const struct graph *graph;
    struct choice choice;
    struct score price[GPU_MAX]; /* what each GPU adds to the score of the other members */
    size_t effort;
};

static void draft_clear(struct draft *draft)
{
    const struct graph *graph = draft->graph;
    draft->choice.members = (struct gpu_set){0};
    score_clear(&graph->scale, &draft->choice.score);
    for (unsigned gpu = 0; gpu < graph->count; gpu++)
        score_copy(&graph->scale, &draft->price[gpu], &graph->alone[gpu]);
}

static void draft_init(struct draft *draft, const struct graph *graph)
{
    draft->graph = graph;
    draft->effort = 0;
    draft_clear(draft);
}

static void reprice(struct draft *draft, unsigned gpu, int links)
{
    const struct graph *graph = draft->graph;
    for (unsigned other = 0; other < graph->count; other++)
        if (other != gpu)
            score_link(&graph->scale, &draft->price[other], graph->rank[gpu][other], links);
}

static void draft_add(struct draft *draft, unsigned gpu)
{
    struct score *score = &draft->choice.score;
    gpu_set_add(&draft->choice.members, gpu);
    score_sum(&draft->graph->scale, score, score, &draft->price[gpu]);
    reprice(draft, gpu, 1);
}

static void draft_remove(struct draft *draft, unsigned gpu)
{
    gpu_set_remove(&draft->choice.members, gpu);
    score_subtract(&draft->graph->scale, &draft->choice.score, &draft->price[gpu]);
    reprice(draft, gpu, -1);
}

/* Adds the GPU that costs least, and returns it. */
static unsigned draft_grow(struct draft *draft)
{
    const struct graph *graph = draft->graph;
    unsigned cheapest = GPU_MAX;
    for (unsigned gpu = 0; gpu < graph->count; gpu++) {
        if (gpu_set_has(draft->choice.members, gpu))
            continue;
        if (cheapest == GPU_MAX ||
            score_compare(&graph->scale, &draft->price[gpu], &draft->price[cheapest]) < 0)
            cheapest = gpu;
    }
    draft_add(draft, cheapest);
    draft->effort += graph->count;
    return cheapest;
}

/* Swaps members for better outsiders until none is left. */
static void draft_polish(struct draft *draft)
{
    bool changed = true;
    for (unsigned round = 0; changed && round < SWAP_ROUNDS_MAX; round++) {
        struct gpu_set members = draft->choice.members;
        changed = false;
        FOR_EACH_GPU(gpu, members) {
            draft_remove(draft, gpu);
            changed |= draft_grow(draft) != gpu;
        }
    }
}

/* Steps through the seeds so that the first few already lie far apart. */
static unsigned reverse_byte(unsigned byte)
{
    unsigned reversed = 0;
    for (unsigned bit = 0; bit < 8; bit++)
        reversed = reversed << 1 | (byte >> bit & 1);
    return reversed;
}

struct gpu_set search_locally(const struct graph *graph, unsigned wanted, struct gpu_set guess)
{
    struct draft draft;
    struct choice best;
    draft_init(&draft, graph);
    FOR_EACH_GPU(gpu, guess)
        draft_add(&draft, gpu);
    draft_polish(&draft);
    choice_copy(&graph->scale, &best, &draft.choice);

    for (unsigned turn = 0; turn < GPU_MAX && draft.effort < LOCAL_EFFORT; turn++) {
        unsigned seed = reverse_byte(turn);
        if (seed >= graph->count)
            continue;
        draft_clear(&draft);
        draft_add(&draft, seed);
        for (unsigned size = 1; size < wanted; size++)
            draft_grow(&draft);
        draft_polish(&draft);
        if (choice_better(&graph->scale, &draft.choice, &best))
            choice_copy(&graph->scale, &best, &draft.choice);
    }
    return best.members;
}

/* Sets are tried lowest numbers first, and a score only grows with its set: a part that is no
 * better than the best whole so far leads nowhere. */
struct gpu_set search_exhaustively(const struct graph *graph, unsigned wanted)
{
    const struct scale *scale = &graph->scale;
    struct draft draft;
    struct choice best;
    draft_init(&draft, graph);
    memset(&best, UINT8_MAX, sizeof(best));

    unsigned path[EXHAUSTIVE_MAX];
    unsigned size = 0;
    for (unsigned gpu = 0;; gpu++) {
        if (gpu + (wanted - size) > graph->count) {
            if (size == 0)
                return best.members;
            gpu = path[--size];
            draft_remove(&draft, gpu);
            continue;
        }
        struct score grown;
        score_sum(scale, &grown, &draft.choice.score, &draft.price[gpu]);
        if (score_compare(scale, &grown, &best.score) >= 0)
            continue;
        if (size + 1 < wanted) {
            draft_add(&draft, gpu);
            path[size++] = gpu;
        } else {
            best.members = draft.choice.members;
            gpu_set_add(&best.members, gpu);
            score_copy(scale, &best.score, &grown);
        }
    }
}
