/* place_whole_gpus() and compare_connection(), against a reference that sorts lists of links. */
#include "alloc/place/placement.h"

#include <setjmp.h>

#include <cmocka.h>

enum { BRUTE_FORCE_MAX = 18, PAIRS_MAX = BRUTE_FORCE_MAX * (BRUTE_FORCE_MAX - 1) / 2 };

static struct link links[GPU_MAX * GPU_MAX];
static struct topology host = {.links = links};
static unsigned short seed[3];

static unsigned random_below(unsigned limit)
{
    return (unsigned)nrand48(seed) % limit;
}

static int reseed(void **state)
{
    (void)state;
    memcpy(seed, (unsigned short[]){1, 2, 3}, sizeof(seed));
    return 0;
}

static void set_link(unsigned a, unsigned b, unsigned type, unsigned weight)
{
    links[a * host.count + b] = links[b * host.count + a] = (struct link){type, weight};
}

/* The diagonal gets a type that does not exist, as it must not be read. */
static void uniform_host(size_t count, enum link_type type)
{
    host.count = count;
    for (unsigned a = 0; a < count; a++)
        for (unsigned b = 0; b <= a; b++)
            set_link(a, b, a == b ? UINT16_MAX : type, 0);
}

static void link_range(unsigned first, unsigned count, enum link_type type, unsigned weight)
{
    for (unsigned a = first; a < first + count; a++)
        for (unsigned b = first; b < a; b++)
            set_link(a, b, type, weight);
}

static void random_mesh(size_t count, unsigned types, unsigned weights)
{
    uniform_host(count, LINK_SYSTEM);
    for (unsigned a = 0; a < count; a++)
        for (unsigned b = 0; b < a; b++)
            set_link(a, b, LINK_SYSTEM - random_below(types), random_below(weights));
}

/* Merges random groups over ever worse links. With `noise`, only the types still nest. */
static void random_hierarchy(size_t count, unsigned noise)
{
    unsigned group[GPU_MAX];
    struct link link = {LINK_CARD, 0};
    uniform_host(count, LINK_SYSTEM);
    for (unsigned gpu = 0; gpu < count; gpu++)
        group[gpu] = gpu;
    for (size_t groups = count; groups > 1;) {
        unsigned kept = group[random_below(count)];
        unsigned gone = group[random_below(count)];
        if (kept == gone)
            continue;
        for (unsigned a = 0; a < count; a++)
            for (unsigned b = 0; b < count; b++)
                if (group[a] == kept && group[b] == gone)
                    set_link(a, b, link.type, link.weight + random_below(noise + 1));
        for (unsigned gpu = 0; gpu < count; gpu++)
            group[gpu] = group[gpu] == gone ? kept : group[gpu];
        groups--;
        if (random_below(4) == 0 && link.type < LINK_SYSTEM)
            link = (struct link){link.type + 1, random_below(3)};
        else
            link.weight += random_below(4) == 0;
    }
}

/* The links among some GPUs, best first. */
struct link_list {
    size_t count;
    struct link links[PAIRS_MAX];
};

static int link_order(const void *left, const void *right)
{
    const struct link *a = left;
    const struct link *b = right;
    return a->type != b->type ? a->type - b->type : a->weight - b->weight;
}

static struct link_list links_among(uint32_t set)
{
    struct link_list list = {0};
    for (unsigned a = 0; a < host.count; a++)
        for (unsigned b = 0; b < a; b++)
            if (set >> a & set >> b & 1)
                list.links[list.count++] = links[a * host.count + b];
    qsort(list.links, list.count, sizeof(list.links[0]), link_order);
    return list;
}

enum reading { WORST_FIRST, BEST_FIRST };
enum detail { TYPES, TYPES_AND_WEIGHTS };

static int compare_lists(const struct link_list *a, const struct link_list *b, enum reading reading,
                         enum detail detail)
{
    for (unsigned pass = TYPES; pass <= detail; pass++) {
        for (size_t i = 0; i < a->count; i++) {
            size_t at = reading == BEST_FIRST ? i : a->count - 1 - i;
            int order = pass == TYPES ? a->links[at].type - b->links[at].type
                                      : link_order(&a->links[at], &b->links[at]);
            if (order)
                return order;
        }
    }
    return 0;
}

static int compare_sets(uint32_t a, uint32_t b, enum reading reading, enum detail detail)
{
    struct link_list list_a = links_among(a);
    struct link_list list_b = links_among(b);
    return compare_lists(&list_a, &list_b, reading, detail);
}

static bool is_better(uint32_t a, uint32_t b)
{
    int order = compare_sets(a, b, WORST_FIRST, TYPES_AND_WEIGHTS);
    if (order == 0)
        order = compare_sets(~a, ~b, BEST_FIRST, TYPES_AND_WEIGHTS);
    return order ? order < 0 : a >> __builtin_ctz(a ^ b) & 1;
}

static uint32_t brute_force(unsigned wanted)
{
    uint32_t best = (1U << wanted) - 1;
    for (uint32_t set = best + 1; set < 1U << host.count; set++)
        if (__builtin_popcount(set) == (int)wanted && is_better(set, best))
            best = set;
    return best;
}

static struct gpu_set place(unsigned wanted)
{
    bool chosen[GPU_MAX];
    struct gpu_set set = {0};
    memset(chosen, true, sizeof(chosen));
    place_whole_gpus(&host, wanted, chosen);
    for (unsigned gpu = 0; gpu < host.count; gpu++)
        if (chosen[gpu])
            gpu_set_add(&set, gpu);
    assert_int_equal(gpu_set_count(set), wanted);
    return set;
}

static uint32_t place_mask(unsigned wanted)
{
    return (uint32_t)place(wanted).words[0];
}

static void assert_exact_for_every_size(void)
{
    for (unsigned wanted = 1; wanted <= host.count; wanted++)
        assert_int_equal(place_mask(wanted), brute_force(wanted));
}

static void uniform_host_gives_the_lowest_numbers(void **state)
{
    (void)state;
    uniform_host(GPU_MAX, LINK_NUMA);
    for (unsigned wanted = 1; wanted <= GPU_MAX; wanted += 51) {
        struct gpu_set set = place(wanted);
        assert_int_equal(gpu_set_next(set, wanted), GPU_MAX);
    }
}

static void broken_hive_is_used_before_a_whole_one(void **state)
{
    (void)state;
    uniform_host(7, LINK_SYSTEM);
    link_range(0, 4, LINK_FABRIC, 15);
    link_range(4, 3, LINK_FABRIC, 15);
    assert_int_equal(place_mask(1), 0x10);
    assert_int_equal(place_mask(2), 0x30);
    assert_int_equal(place_mask(4), 0x0f);
    assert_int_equal(place_mask(5), 0x1f);
}

static void type_counts_before_weight(void **state)
{
    (void)state;
    uniform_host(4, LINK_SYSTEM);
    link_range(0, 2, LINK_NUMA, 40);
    link_range(2, 2, LINK_FABRIC, 41);
    assert_int_equal(place_mask(2), 0xc);
}

static void partitions_come_from_the_fewest_cards(void **state)
{
    (void)state;
    uniform_host(63, LINK_FABRIC);
    for (unsigned card = 0; card < 8; card++)
        link_range(8 * card, card < 7 ? 8 : 7, LINK_CARD, 13);
    for (unsigned wanted = 1; wanted < 63; wanted++) {
        uint64_t whole_cards = (UINT64_C(1) << wanted / 8 * 8) - 1;
        uint64_t from_the_broken_card = ((UINT64_C(1) << wanted % 8) - 1) << 56;
        assert_int_equal(place(wanted).words[0], whole_cards | from_the_broken_card);
    }
}

static void meshes_match_brute_force(void **state)
{
    (void)state;
    static const unsigned weights[] = {1, 1, 2, 3, UINT16_MAX + 1};
    for (unsigned round = 0; round < 144; round++) {
        random_mesh(1 + round % 12, 1 + random_below(5), weights[round % COUNT_OF(weights)]);
        assert_exact_for_every_size();
    }
    random_mesh(16, 2, UINT16_MAX + 1);
    assert_int_equal(place_mask(5), brute_force(5));
}

static void hierarchies_match_brute_force(void **state)
{
    (void)state;
    for (unsigned round = 0; round < 144; round++) {
        random_hierarchy(1 + round % 12, 0);
        assert_exact_for_every_size();
    }
    for (unsigned wanted = 2; wanted <= 4; wanted++) {
        random_hierarchy(BRUTE_FORCE_MAX, 0);
        assert_int_equal(place_mask(wanted), brute_force(wanted));
    }
}

static void irregular_weights_never_cost_a_better_type(void **state)
{
    (void)state;
    for (unsigned round = 0; round < 9; round++) {
        unsigned wanted = 2 + round % 3;
        random_hierarchy(BRUTE_FORCE_MAX, 1000);
        assert_int_equal(compare_sets(place_mask(wanted), brute_force(wanted), WORST_FIRST, TYPES),
                         0);
    }
}

static void large_mesh_yields_its_hidden_clique(void **state)
{
    (void)state;
    struct gpu_set clique = {0};
    random_mesh(GPU_MAX, 3, UINT16_MAX + 1);
    for (unsigned gpu = 0; gpu + 1 < GPU_MAX; gpu++)
        set_link(gpu, gpu + 1, LINK_FABRIC, 1);
    for (unsigned gpu = 7; gpu < GPU_MAX; gpu += 20) {
        FOR_EACH_GPU(member, clique)
            set_link(gpu, member, LINK_FABRIC, 1);
        gpu_set_add(&clique, gpu);
    }
    struct gpu_set found = place(gpu_set_count(clique));
    assert_memory_equal(&found, &clique, sizeof(clique));
}

static struct topology topology_of(unsigned first, size_t count, struct link *copy)
{
    for (size_t a = 0; a < count; a++)
        memcpy(&copy[a * count], &links[(first + a) * host.count + first], count * sizeof(*copy));
    return (struct topology){count, copy};
}

static int sign(int number)
{
    return (number > 0) - (number < 0);
}

static void comparison_matches_the_reference(void **state)
{
    (void)state;
    for (unsigned round = 0; round < 2000; round++) {
        struct link copies[2][25];
        unsigned size = 1 + round % 5;
        uint32_t low = (1U << size) - 1;
        random_mesh(2 * size, 1 + random_below(3), round % 2 ? 2 : UINT16_MAX + 1);
        struct topology a = topology_of(0, size, copies[0]);
        struct topology b = topology_of(size, size, copies[1]);
        assert_int_equal(sign(compare_connection(&a, &b)),
                         sign(compare_sets(low, low << size, WORST_FIRST, TYPES_AND_WEIGHTS)));
    }
}

static void comparison_of_the_largest_sets_sees_one_weight(void **state)
{
    (void)state;
    static struct link copy[GPU_MAX * GPU_MAX];
    random_mesh(GPU_MAX, 5, UINT16_MAX);
    struct topology before = topology_of(0, GPU_MAX, copy);
    assert_int_equal(compare_connection(&before, &host), 0);
    set_link(0, 1, links[1].type, links[1].weight + 1);
    assert_true(compare_connection(&before, &host) < 0);
    assert_true(compare_connection(&host, &before) > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(uniform_host_gives_the_lowest_numbers),
        cmocka_unit_test(broken_hive_is_used_before_a_whole_one),
        cmocka_unit_test(type_counts_before_weight),
        cmocka_unit_test(partitions_come_from_the_fewest_cards),
        cmocka_unit_test_setup(meshes_match_brute_force, reseed),
        cmocka_unit_test_setup(hierarchies_match_brute_force, reseed),
        cmocka_unit_test_setup(irregular_weights_never_cost_a_better_type, reseed),
        cmocka_unit_test_setup(large_mesh_yields_its_hidden_clique, reseed),
        cmocka_unit_test_setup(comparison_matches_the_reference, reseed),
        cmocka_unit_test_setup(comparison_of_the_largest_sets_sees_one_weight, reseed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
