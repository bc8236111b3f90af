/* Ranking a topology's links. Neighbours in a row are mostly alike, so rows are read in runs. */
#include "score.h"

/* A stretch of equal links in one row. */
struct run {
    const struct link *row;
    unsigned gpu, count;
    unsigned start, end;
};

static struct run runs_of(const struct topology *topology, unsigned gpu, unsigned from)
{
    return (struct run){
        .row = topology->links + gpu * topology->count,
        .gpu = gpu,
        .count = (unsigned)topology->count,
        .end = from,
    };
}

static inline bool run_next(struct run *run)
{
    enum { STRIDE = 4 };
    unsigned start = run->end + (run->end == run->gpu);
    if (start >= run->count)
        return false;
    const struct link *row = run->row;
    unsigned limit = start < run->gpu ? run->gpu : run->count;
    unsigned end = start + 1;
    while (end < limit && memcmp(&row[start], &row[end], sizeof(*row)) == 0) {
        bool leap =
            end + STRIDE <= limit && memcmp(&row[end - 1], &row[end], STRIDE * sizeof(*row)) == 0;
        end += leap ? STRIDE : 1;
    }
    run->start = start;
    run->end = end;
    return true;
}

static uint32_t run_key(const struct scale *scale, const struct run *run)
{
    return link_key(run->row[run->start]) & scale->precision;
}

/* The bucket that holds the key, or the empty one where it belongs. */
static inline unsigned find_bucket(const struct scale *scale, uint32_t key)
{
    const uint32_t golden_ratio = 0x9e3779b1;
    unsigned bucket = key * golden_ratio >> (32 - BUCKET_BITS);
    while (scale->buckets[bucket] != NO_RANK && scale->keys[scale->buckets[bucket]] != key)
        bucket = (bucket + 1) % BUCKETS;
    return bucket;
}

static unsigned scale_find(const struct scale *scale, uint32_t key)
{
    return scale->buckets[find_bucket(scale, key)];
}

/* Gathers the keys in no order. Returns false if there are too many. */
static bool scale_collect(struct scale *scale, const struct topology *topology)
{
    scale->ranks = 0;
    memset(scale->buckets, NO_RANK, sizeof(scale->buckets));
    for (unsigned gpu = 0; gpu < topology->count; gpu++) {
        for (struct run run = runs_of(topology, gpu, gpu); run_next(&run);) {
            uint32_t key = run_key(scale, &run);
            unsigned bucket = find_bucket(scale, key);
            if (scale->buckets[bucket] != NO_RANK)
                continue;
            if (scale->ranks == RANKS_MAX)
                return false;
            scale->buckets[bucket] = (uint8_t)scale->ranks;
            scale->keys[scale->ranks++] = key;
        }
    }
    return true;
}

static void scale_sort(struct scale *scale)
{
    uint32_t *keys = scale->keys;
    for (unsigned sorted = 1; sorted < scale->ranks; sorted++) {
        uint32_t key = keys[sorted];
        unsigned rank = sorted;
        for (; rank > 0 && keys[rank - 1] > key; rank--)
            keys[rank] = keys[rank - 1];
        keys[rank] = key;
    }
    memset(scale->buckets, NO_RANK, sizeof(scale->buckets));
    for (unsigned rank = 0; rank < scale->ranks; rank++)
        scale->buckets[find_bucket(scale, keys[rank])] = (uint8_t)rank;
}

void scale_init(struct scale *scale, const struct topology *topology)
{
    scale->precision = UINT32_MAX;
    while (!scale_collect(scale, topology))
        scale->precision <<= 1;
    scale_sort(scale);
    scale->words = howmany(2 * (LINK_TYPES + scale->ranks), COUNTERS_PER_WORD);
}

static inline void score_member_links(const struct scale *scale, struct score *score, unsigned rank,
                                      unsigned links)
{
    unsigned second_half = LINK_TYPES + scale->ranks;
    score_count(score, second_half + rank_type(scale, rank), (int)links);
    score_count(score, second_half + LINK_TYPES + rank, (int)links);
}

void score_alone(const struct scale *scale, const struct topology *topology, unsigned gpu,
                 struct score *score)
{
    score_clear(scale, score);
    for (struct run run = runs_of(topology, gpu, 0); run_next(&run);) {
        unsigned rank = scale_find(scale, run_key(scale, &run));
        score_member_links(scale, score, rank, run.end - run.start);
    }
}

void graph_init(struct graph *graph, const struct topology *topology)
{
    const struct scale *scale = &graph->scale;
    graph->count = (unsigned)topology->count;
    scale_init(&graph->scale, topology);
    for (unsigned gpu = 0; gpu < graph->count; gpu++) {
        score_clear(scale, &graph->alone[gpu]);
        graph->rank[gpu][gpu] = 0;
        for (struct run run = runs_of(topology, gpu, 0); run_next(&run);) {
            unsigned rank = scale_find(scale, run_key(scale, &run));
            score_member_links(scale, &graph->alone[gpu], rank, run.end - run.start);
            memset(&graph->rank[gpu][run.start], (int)rank, run.end - run.start);
        }
    }
}
