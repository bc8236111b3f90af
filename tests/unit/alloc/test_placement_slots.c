/* place_slots(), against a reference that tries every division. */
#include "alloc/place/placement.h"

#include <setjmp.h>

#include <cmocka.h>

enum { GPUS = 5, ROOM_MAX = 6, MERIT_SIZE = 2 + 3 * GPUS };

struct problem {
    struct slot_offer offers[GPUS];
    unsigned wanted;
    enum slot_policy policy;
};

/* Numbers that are compared in order; higher is better. */
struct merit {
    size_t count;
    int values[MERIT_SIZE];
};

static void add(struct merit *merit, int value)
{
    merit->values[merit->count++] = value;
}

/* Adds a value per GPU, those with the most room (or, for -1, the least) first. */
static void add_by_room(struct merit *merit, const struct problem *problem, int direction,
                        const unsigned *taken, unsigned cap)
{
    for (unsigned step = 0; step <= ROOM_MAX; step++)
        for (unsigned gpu = 0; gpu < GPUS; gpu++)
            if (problem->offers[gpu].room == (direction > 0 ? ROOM_MAX - step : step))
                add(merit, (int)MIN(taken[gpu], cap));
}

static struct merit merit_of(const struct problem *problem, const unsigned *taken)
{
    struct merit merit = {0};
    int gpus = 0;
    int room = 0;
    int unevenness = 0;
    for (unsigned gpu = 0; gpu < GPUS; gpu++) {
        gpus += taken[gpu] > 0;
        room += taken[gpu] > 0 ? (int)problem->offers[gpu].room : 0;
        unevenness += (int)(taken[gpu] * taken[gpu]);
    }
    if (problem->policy == POLICY_PACK) {
        add(&merit, -gpus);
        add(&merit, -room);
        for (unsigned gpu = 0; gpu < GPUS; gpu++)
            add(&merit, taken[gpu] > 0);
    } else if (problem->policy == POLICY_SPREAD) {
        add_by_room(&merit, problem, 1, taken, 1);
        add(&merit, -unevenness);
    }
    add_by_room(&merit, problem, problem->policy == POLICY_PACK ? -1 : 1, taken, ROOM_MAX);
    return merit;
}

static bool is_better(const struct problem *problem, const unsigned *a, const unsigned *b)
{
    struct merit merit_a = merit_of(problem, a);
    struct merit merit_b = merit_of(problem, b);
    for (size_t i = 0; i < merit_a.count; i++)
        if (merit_a.values[i] != merit_b.values[i])
            return merit_a.values[i] > merit_b.values[i];
    return false;
}

static bool next_division(const struct slot_offer *offers, unsigned *taken)
{
    for (unsigned gpu = 0; gpu < GPUS; gpu++) {
        taken[gpu] = MAX(taken[gpu] + 1, offers[gpu].least);
        if (taken[gpu] <= offers[gpu].room)
            return true;
        taken[gpu] = 0;
    }
    return false;
}

static bool brute_force(const struct problem *problem, unsigned *best)
{
    unsigned taken[GPUS] = {0};
    bool found = false;
    while (next_division(problem->offers, taken)) {
        unsigned sum = 0;
        for (unsigned gpu = 0; gpu < GPUS; gpu++)
            sum += taken[gpu];
        if (sum == problem->wanted && (!found || is_better(problem, taken, best))) {
            memcpy(best, taken, sizeof(taken));
            found = true;
        }
    }
    return found;
}

static void assert_matches_brute_force(unsigned least_max)
{
    unsigned short seed[3] = {1, 2, 3};
    for (unsigned round = 0; round < 6000; round++) {
        struct problem problem = {.wanted = 1 + nrand48(seed) % 16, .policy = round % 3};
        for (unsigned gpu = 0; gpu < GPUS; gpu++) {
            problem.offers[gpu].room = nrand48(seed) % (ROOM_MAX + 1);
            problem.offers[gpu].total = ROOM_MAX;
            problem.offers[gpu].least = 1 + nrand48(seed) % least_max;
        }
        unsigned expected[GPUS] = {0};
        unsigned taken[GPUS];
        assert_int_equal(place_slots(problem.offers, GPUS, problem.wanted, problem.policy, taken),
                         brute_force(&problem, expected));
        assert_memory_equal(taken, expected, sizeof(taken));
    }
}

static void policies_match_brute_force(void **state)
{
    (void)state;
    assert_matches_brute_force(1);
}

static void policies_match_brute_force_with_minimum_grants(void **state)
{
    (void)state;
    assert_matches_brute_force(ROOM_MAX);
}

static void assert_division(unsigned wanted, enum slot_policy policy, const unsigned expected[4])
{
    static const struct slot_offer offers[] = {{2, 4, 1}, {4, 4, 1}, {1, 4, 1}, {3, 4, 1}};
    unsigned taken[COUNT_OF(offers)];
    assert_true(place_slots(offers, COUNT_OF(offers), wanted, policy, taken));
    assert_memory_equal(taken, expected, sizeof(taken));
}

static void policies_differ_as_documented(void **state)
{
    (void)state;
    assert_division(2, POLICY_PACK, (unsigned[]){2, 0, 0, 0});
    assert_division(2, POLICY_SPREAD, (unsigned[]){0, 1, 0, 1});
    assert_division(2, POLICY_FILL, (unsigned[]){0, 2, 0, 0});
    assert_division(6, POLICY_PACK, (unsigned[]){2, 4, 0, 0});
    assert_division(6, POLICY_SPREAD, (unsigned[]){1, 2, 1, 2});
    assert_division(6, POLICY_FILL, (unsigned[]){0, 4, 0, 2});
}

static void no_offers_give_nothing(void **state)
{
    (void)state;
    assert_false(place_slots(NULL, 0, 1, POLICY_PACK, NULL));
}

static void assert_largest_host_divides(unsigned wanted, enum slot_policy policy, unsigned least)
{
    struct slot_offer offers[GPU_MAX];
    unsigned taken[GPU_MAX];
    for (unsigned gpu = 0; gpu < GPU_MAX; gpu++)
        offers[gpu] = (struct slot_offer){SLOTS_MAX, SLOTS_MAX, least};
    assert_true(place_slots(offers, GPU_MAX, wanted, policy, taken));
    unsigned sum = 0;
    unsigned gpus = 0;
    for (unsigned gpu = 0; gpu < GPU_MAX; gpu++) {
        if (taken[gpu] > 0)
            assert_in_range(taken[gpu], least, SLOTS_MAX);
        sum += taken[gpu];
        gpus += taken[gpu] > 0;
    }
    assert_int_equal(sum, wanted);
    assert_int_equal(gpus, policy == POLICY_SPREAD ? MIN(GPU_MAX, wanted / least)
                                                   : howmany(wanted, SLOTS_MAX));
}

static void largest_requests_are_divided(void **state)
{
    (void)state;
    for (unsigned policy = POLICY_PACK; policy <= POLICY_FILL; policy++) {
        assert_largest_host_divides(GPU_MAX * SLOTS_MAX, policy, 1);
        assert_largest_host_divides(5000, policy, 1);
        assert_largest_host_divides(5000, policy, 240);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(policies_differ_as_documented),
        cmocka_unit_test(no_offers_give_nothing),
        cmocka_unit_test(policies_match_brute_force),
        cmocka_unit_test(policies_match_brute_force_with_minimum_grants),
        cmocka_unit_test(largest_requests_are_divided),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
