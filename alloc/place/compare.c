/* Comparing the links of two sets. Weights are tallied a page of keys at a time, which is exact
 * for any number of distinct weights and needs neither sorting nor a table of all of them. */
#include "score.h"

enum { PAGE_KEYS = 1024, PAGES = (LINK_TYPES << 16) / PAGE_KEYS };

static void tally_types(const struct topology *set, int sign, int *surplus, bool *page_used)
{
    for (size_t a = 0; a < set->count; a++) {
        for (size_t b = 0; b < a; b++) {
            struct link link = set->links[a * set->count + b];
            surplus[link.type] += sign;
            page_used[link_key(link) / PAGE_KEYS] = true;
        }
    }
}

static void tally_page(const struct topology *set, int sign, unsigned page, int *surplus)
{
    for (size_t a = 0; a < set->count; a++) {
        for (size_t b = 0; b < a; b++) {
            uint32_t key = link_key(set->links[a * set->count + b]);
            if (key / PAGE_KEYS == page)
                surplus[key % PAGE_KEYS] += sign;
        }
    }
}

static int worst_surplus(const int *surplus, size_t count)
{
    while (count--)
        if (surplus[count])
            return surplus[count];
    return 0;
}

int compare_connection(const struct topology *a, const struct topology *b)
{
    int by_type[LINK_TYPES] = {0};
    bool page_used[PAGES] = {0};
    tally_types(a, 1, by_type, page_used);
    tally_types(b, -1, by_type, page_used);
    int order = worst_surplus(by_type, LINK_TYPES);
    for (unsigned page = PAGES; order == 0 && page--;) {
        if (!page_used[page])
            continue;
        int by_weight[PAGE_KEYS] = {0};
        tally_page(a, 1, page, by_weight);
        tally_page(b, -1, page, by_weight);
        order = worst_surplus(by_weight, PAGE_KEYS);
    }
    return order;
}
