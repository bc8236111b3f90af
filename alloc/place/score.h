/* The objective of place_whole_gpus() as a number that adds up, shared by its searches.
 *
 * A score is a row of counters, compared left to right, lower being better:
 *   links inside the set         by type, then by type and weight, each worst first
 *   links that its members have  by type, then by type and weight, each best first
 * Of two sets with the same links inside, the one whose members have fewer good links leaves more
 * good links among the rest, so the second half needs no look at what is left over. */
#pragma once

#include "placement.h"

enum {
    LINK_TYPES = LINK_SYSTEM + 1,
    EXHAUSTIVE_MAX = 16,
    RANKS_MAX = EXHAUSTIVE_MAX * (EXHAUSTIVE_MAX - 1) / 2,
    NO_RANK = UINT8_MAX,
    BUCKET_BITS = 10,
    BUCKETS = 1 << BUCKET_BITS,
    /* No counter passes GPU_MAX * (GPU_MAX - 1), so four add and compare as one word. */
    COUNTER_BITS = 16,
    COUNTERS_PER_WORD = 4,
    SCORE_WORDS_MAX = (2 * (LINK_TYPES + RANKS_MAX) + COUNTERS_PER_WORD - 1) / COUNTERS_PER_WORD,
};

_Static_assert((GPU_MAX - 1) * GPU_MAX < 1 << COUNTER_BITS, "a counter must hold every link twice");

/* The distinct links of a topology, best first. A link's place among them is its rank. */
struct scale {
    unsigned ranks;
    unsigned words;     /* of a score; the others are never touched */
    uint32_t precision; /* masks weights' low bits if there would be more than RANKS_MAX ranks */
    uint32_t keys[RANKS_MAX];
    uint8_t buckets[BUCKETS]; /* a hash table from key to rank */
};

struct score {
    uint64_t words[SCORE_WORDS_MAX];
};

struct choice {
    struct gpu_set members;
    struct score score;
};

struct graph {
    unsigned count;
    struct scale scale;
    uint8_t rank[GPU_MAX][GPU_MAX]; /* the diagonal is 0 and means nothing */
    struct score alone[GPU_MAX];    /* the score of each set of one */
};

void scale_init(struct scale *scale, const struct topology *topology);
void graph_init(struct graph *graph, const struct topology *topology);
void score_alone(const struct scale *scale, const struct topology *topology, unsigned gpu,
                 struct score *score);

/* Orders links by type, then weight. */
static inline uint32_t link_key(struct link link)
{
    return (uint32_t)link.type << 16 | link.weight;
}

static inline unsigned rank_type(const struct scale *scale, unsigned rank)
{
    return scale->keys[rank] >> 16;
}

static inline void score_count(struct score *score, unsigned counter, int amount)
{
    unsigned shift = COUNTER_BITS * (COUNTERS_PER_WORD - 1 - counter % COUNTERS_PER_WORD);
    score->words[counter / COUNTERS_PER_WORD] += (uint64_t)(int64_t)amount << shift;
}

/* Counts links inside the set; a negative number takes them out again. */
static inline void score_link(const struct scale *scale, struct score *score, unsigned rank,
                              int links)
{
    score_count(score, LINK_TYPES - 1 - rank_type(scale, rank), links);
    score_count(score, LINK_TYPES + scale->ranks - 1 - rank, links);
}

static inline void score_clear(const struct scale *scale, struct score *score)
{
    memset(score->words, 0, scale->words * sizeof(score->words[0]));
}

static inline void score_copy(const struct scale *scale, struct score *to, const struct score *from)
{
    memcpy(to->words, from->words, scale->words * sizeof(to->words[0]));
}

/* `sum` may be one of the terms. */
static inline void score_sum(const struct scale *scale, struct score *sum, const struct score *a,
                             const struct score *b)
{
    for (unsigned i = 0; i < scale->words; i++)
        /* NOLINTNEXTLINE(clang-analyzer-core.Undefined*): it cannot tell which scores are set */
        sum->words[i] = a->words[i] + b->words[i];
}

static inline void score_subtract(const struct scale *scale, struct score *score,
                                  const struct score *part)
{
    for (unsigned i = 0; i < scale->words; i++)
        score->words[i] -= part->words[i];
}

static inline int score_compare(const struct scale *scale, const struct score *a,
                                const struct score *b)
{
    for (unsigned i = 0; i < scale->words; i++)
        if (a->words[i] != b->words[i])
            return a->words[i] < b->words[i] ? -1 : 1;
    return 0;
}

/* Whether the lowest number that only one of the sets has is in `a`. */
static inline bool has_lower_numbers(const struct gpu_set *a, const struct gpu_set *b)
{
    for (unsigned i = 0; i < GPU_SET_WORDS; i++) {
        uint64_t differing = a->words[i] ^ b->words[i];
        if (differing)
            return a->words[i] & differing & -differing;
    }
    return false;
}

static inline bool choice_better(const struct scale *scale, const struct choice *a,
                                 const struct choice *b)
{
    int order = score_compare(scale, &a->score, &b->score);
    return order ? order < 0 : has_lower_numbers(&a->members, &b->members);
}

static inline void choice_copy(const struct scale *scale, struct choice *to,
                               const struct choice *from)
{
    to->members = from->members;
    score_copy(scale, &to->score, &from->score);
}
