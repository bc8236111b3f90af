/* Ranking the links of a topology, and comparing those of two. */
#include "score.h"

enum { LINKS_MAX = GPU_MAX * (GPU_MAX - 1) / 2 };

/* Best first. */
static int compare_links(const void *left, const void *right)
{
    const struct link *a = left, *b = right;
    return a->type != b->type ? a->type - b->type : a->weight - b->weight;
}

/* Neighbours in a row of links are mostly alike, so a row is read in runs of equal links. Returns
 * the end of the run that begins at row[start]. The diagonal is a run of its own and is not read.
 */
static size_t run_end(const struct link *row, size_t count, size_t diagonal, size_t start)
{
    enum { STRIDE = 4 }; /* links that one wide comparison covers */
    size_t end = start + 1, limit = start <= diagonal ? diagonal : count;
    while (end + STRIDE <= limit && memcmp(&row[end - 1], &row[end], STRIDE * sizeof(*row)) == 0)
        end += STRIDE;
    while (end < limit && memcmp(&row[start], &row[end], sizeof(*row)) == 0)
        end++;
    return end;
}

static const struct link *find_link(const struct graph *graph, struct link link)
{
    return bsearch(&link, graph->distinct, graph->ranks, sizeof(link), compare_links);
}

/* Fills graph->distinct, with only the bits of `mask` of each weight. False if they do not fit. */
static bool list_distinct_links(struct graph *graph, const struct link *links, unsigned mask)
{
    graph->ranks = 0;
    for (size_t a = 0; a < graph->count; a++) {
        const struct link *row = &links[a * graph->count];
        for (size_t b = 0; b < a; b = run_end(row, graph->count, a, b)) {
            struct link link = {row[b].type, row[b].weight & mask};
            if (find_link(graph, link))
                continue;
            if (graph->ranks == RANKS_MAX)
                return false;
            unsigned rank = graph->ranks++;
            for (; rank > 0 && compare_links(&link, &graph->distinct[rank - 1]) < 0; rank--)
                graph->distinct[rank] = graph->distinct[rank - 1];
            graph->distinct[rank] = link;
        }
    }
    return true;
}

void graph_init(struct graph *graph, const struct topology *topology)
{
    graph->count = topology->count;
    unsigned mask = UINT16_MAX;
    while (!list_distinct_links(graph, topology->links, mask))
        mask <<= 1;
    graph->counters = 2 * (LINK_TYPES + graph->ranks);

    for (size_t a = 0; a < graph->count; a++) {
        const struct link *row = &topology->links[a * graph->count];
        graph->alone[a].members = gpu_set_of(a);
        memset(graph->alone[a].score, 0, graph->counters * sizeof(uint16_t));
        graph->rank[a][a] = 0;
        uint16_t *by_type = &graph->alone[a].score[LINK_TYPES + graph->ranks]; /* rule 3 */
        uint16_t *by_rank = by_type + LINK_TYPES;
        for (size_t b = 0, end; b < graph->count; b = end) {
            end = run_end(row, graph->count, a, b);
            if (b == a)
                continue;
            struct link link = {row[b].type, row[b].weight & mask};
            int rank = find_link(graph, link) - graph->distinct;
            memset(&graph->rank[a][b], rank, end - b);
            by_type[link.type] += end - b;
            by_rank[rank] += end - b;
        }
    }
}

/* Lists every link once, best first, and returns how many there are. */
static size_t sort_links(const struct topology *topology, struct link *sorted)
{
    size_t count = 0;
    for (size_t a = 0; a < topology->count; a++)
        for (size_t b = 0; b < a; b++)
            sorted[count++] = topology->links[a * topology->count + b];
    qsort(sorted, count, sizeof(*sorted), compare_links);
    return count;
}

int compare_connection(const struct topology *a, const struct topology *b)
{
    struct link of_a[LINKS_MAX], of_b[LINKS_MAX];
    size_t count = sort_links(a, of_a);
    sort_links(b, of_b);
    int by_weight = 0;
    for (size_t i = count; i--;) {
        if (of_a[i].type != of_b[i].type)
            return of_a[i].type - of_b[i].type;
        if (by_weight == 0)
            by_weight = of_a[i].weight - of_b[i].weight;
    }
    return by_weight;
}
