/* The rules of place_whole_gpus() as a score, which adds up when sets of GPUs are joined.
 *
 * A link's rank is its place among the distinct links of the topology, best first. A score is a row
 * of counters that is compared from left to right, and lower is better:
 *   rules 1 and 2   the links between members, by type and then by rank, each worst first
 *   rule 3          all links of each member, by type and then by rank, each best first
 * Rule 3 is about the GPUs left over, but comes to the same: of two sets that tie on rules 1 and 2,
 * the one whose members have fewer good links leaves more good links among the rest. */
#pragma once

#include "placement.h"

enum {
    LINK_TYPES = LINK_SYSTEM + 1,
    EXHAUSTIVE_MAX = 16, /* up to this many GPUs, every link can have a rank of its own */
    RANKS_MAX = EXHAUSTIVE_MAX * (EXHAUSTIVE_MAX - 1) / 2,
};

_Static_assert((GPU_MAX - 1) * GPU_MAX <= UINT16_MAX, "a counter must hold every link twice");

struct choice {
    struct gpu_set members;
    uint16_t score[2 * (LINK_TYPES + RANKS_MAX)];
};

struct graph {
    unsigned count;                  /* of GPUs */
    unsigned ranks;                  /* how many distinct links there are */
    unsigned counters;               /* how much of a score is in use */
    struct link distinct[RANKS_MAX]; /* by rank */
    uint8_t rank[GPU_MAX][GPU_MAX];  /* of the link between two GPUs; the diagonal means nothing */
    struct choice alone[GPU_MAX];    /* each GPU as a set of one */
};

/* If there are more than RANKS_MAX distinct links, close weights share a rank. */
void graph_init(struct graph *graph, const struct topology *topology);

/* Counts more links of one rank between members, or fewer if `links` is negative. */
static inline void choice_count_links(const struct graph *graph, struct choice *choice,
                                      unsigned rank, int links)
{
    choice->score[LINK_TYPES - 1 - graph->distinct[rank].type] += links;
    choice->score[LINK_TYPES + graph->ranks - 1 - rank] += links;
}

/* Much faster than an assignment, since real hosts use few of the counters. */
static inline void choice_copy(const struct graph *graph, struct choice *to,
                               const struct choice *from)
{
    memcpy(to, from, offsetof(struct choice, score) + graph->counters * sizeof(to->score[0]));
}

/* Joins two disjoint sets, and leaves the links between them to the caller. `both` may be `a`. */
static inline void choice_join(const struct graph *graph, struct choice *both,
                               const struct choice *a, const struct choice *b)
{
    both->members = gpu_set_or(a->members, b->members);
    for (unsigned i = 0; i < graph->counters; i++)
        both->score[i] = a->score[i] + b->score[i];
}

/* Rule 4: whether the lowest number that only one of the sets has is in `a`. */
static inline bool has_lower_numbers(const struct gpu_set *a, const struct gpu_set *b)
{
    for (unsigned i = 0; i < GPU_SET_WORDS; i++) {
        uint64_t differing = a->words[i] ^ b->words[i];
        if (differing)
            return a->words[i] >> __builtin_ctzll(differing) & 1;
    }
    return false;
}

static inline bool choice_better(const struct graph *graph, const struct choice *a,
                                 const struct choice *b)
{
    for (unsigned i = 0; i < graph->counters; i++)
        if (a->score[i] != b->score[i])
            return a->score[i] < b->score[i];
    return has_lower_numbers(&a->members, &b->members);
}
