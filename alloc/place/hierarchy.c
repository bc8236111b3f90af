/* Placement where groups nest. All links between two groups are alike there, so the best k of
 * their union is the best i of one and the best k - i of the other, for some i. */
#include "search.h"

/* This is Prim's algorithm, which finishes each group before it takes a worse link out of it. */
void hierarchy_init(struct hierarchy *hierarchy, const struct graph *graph)
{
    uint8_t *order = hierarchy->order;
    uint8_t *gap = hierarchy->gap;
    for (unsigned i = 0; i < graph->count; i++) {
        order[i] = (uint8_t)i;
        gap[i] = UINT8_MAX;
    }
    for (unsigned next = 1; next < graph->count; next++) {
        const uint8_t *ranks = graph->rank[order[next - 1]];
        unsigned nearest = next;
        uint8_t nearest_gap = UINT8_MAX;
        for (unsigned i = next; i < graph->count; i++) {
            gap[i] = MIN(gap[i], ranks[order[i]]);
            if (gap[i] < nearest_gap) {
                nearest = i;
                nearest_gap = gap[i];
            }
        }
        uint8_t gpu = order[nearest];
        order[nearest] = order[next];
        gap[nearest] = gap[next];
        order[next] = gpu;
        gap[next] = nearest_gap;
    }
}

bool hierarchy_is_exact(const struct hierarchy *hierarchy, const struct graph *graph)
{
    for (unsigned a = 0; a < graph->count; a++) {
        const uint8_t *ranks = graph->rank[hierarchy->order[a]];
        uint8_t worst_gap = 0;
        for (unsigned b = a + 1; b < graph->count; b++) {
            worst_gap = MAX(worst_gap, hierarchy->gap[b]);
            if (ranks[hierarchy->order[b]] != worst_gap)
                return false;
        }
    }
    return true;
}

struct tables {
    const struct graph *graph;
    unsigned wanted;
    /* For the group that starts at place p of the line, best[p + k - 1] is its best set of k. */
    struct choice best[GPU_MAX];
    struct choice second[GPU_MAX]; /* a copy of the table that a merge overwrites */
};

/* The fewest that a group must give, even if everything outside it is taken. */
static unsigned fewest_from(const struct tables *tables, unsigned size)
{
    unsigned outside = tables->graph->count - size;
    return tables->wanted > outside ? tables->wanted - outside : 1;
}

static void join(const struct scale *scale, struct choice *both, const struct choice *a,
                 const struct choice *b, unsigned rank, unsigned links)
{
    both->members = gpu_set_or(a->members, b->members);
    score_sum(scale, &both->score, &a->score, &b->score);
    score_link(scale, &both->score, rank, (int)links);
}

/* Makes one group of the two at [start, middle) and [middle, end), whose links have this rank. */
static void merge(struct tables *tables, unsigned start, unsigned middle, unsigned end,
                  unsigned rank)
{
    const struct scale *scale = &tables->graph->scale;
    struct choice *first = &tables->best[start];
    struct choice *second = tables->second;
    unsigned first_size = middle - start;
    unsigned second_size = end - middle;
    for (unsigned k = fewest_from(tables, second_size); k <= MIN(second_size, tables->wanted); k++)
        choice_copy(scale, &second[k - 1], &tables->best[middle + k - 1]);

    /* Going down, an entry is replaced only when no larger set needs it any more. */
    unsigned fewest = fewest_from(tables, end - start);
    for (unsigned k = MIN(end - start, tables->wanted); k >= fewest; k--) {
        struct choice *best = &first[k - 1];
        bool found = k <= first_size;
        for (unsigned j = found ? 1 : k - first_size; j <= MIN(k, second_size); j++) {
            struct choice both;
            const struct choice *trial = &second[j - 1];
            if (j < k) {
                join(scale, &both, &first[k - j - 1], trial, rank, j * (k - j));
                trial = &both;
            }
            if (!found || choice_better(scale, trial, best))
                choice_copy(scale, best, trial);
            found = true;
        }
    }
}

struct gpu_set search_hierarchy(const struct hierarchy *hierarchy, const struct graph *graph,
                                unsigned wanted)
{
    struct tables tables;
    tables.graph = graph;
    tables.wanted = wanted;
    unsigned starts[GPU_MAX]; /* of the groups that are not merged yet */
    unsigned groups = 0;
    for (unsigned place = 0; place < graph->count; place++) {
        struct choice *single = &tables.best[place];
        single->members = (struct gpu_set){0};
        gpu_set_add(&single->members, hierarchy->order[place]);
        score_copy(&graph->scale, &single->score, &graph->alone[hierarchy->order[place]]);
        starts[groups++] = place;

        unsigned end = place + 1;
        unsigned next_gap = end < graph->count ? hierarchy->gap[end] : UINT8_MAX;
        for (; groups > 1 && hierarchy->gap[starts[groups - 1]] <= next_gap; groups--) {
            unsigned middle = starts[groups - 1];
            merge(&tables, starts[groups - 2], middle, end, hierarchy->gap[middle]);
        }
    }
    return tables.best[wanted - 1].members;
}
