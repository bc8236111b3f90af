/* How long placement takes. Each figure is the median of a few runs, in microseconds. */
#include "alloc/place/placement.h"

#include <time.h>

enum { RUNS = 5, SUBSETS = 20 };

typedef struct link link_fn(unsigned a, unsigned b);

static struct link links[GPU_MAX * GPU_MAX];
static unsigned short seed[3] = {1, 2, 3};

static struct link uniform(unsigned a, unsigned b)
{
    (void)a, (void)b;
    return (struct link){LINK_NUMA, 40};
}

static struct link hives(unsigned a, unsigned b)
{
    return a / 4 == b / 4 ? (struct link){LINK_FABRIC, 15} : (struct link){LINK_SYSTEM, 72};
}

static struct link partitions(unsigned a, unsigned b)
{
    if (a / 64 != b / 64)
        return (struct link){LINK_SYSTEM, 72};
    return a / 8 == b / 8 ? (struct link){LINK_CARD, 13} : (struct link){LINK_FABRIC, 41};
}

static struct link hypercube(unsigned a, unsigned b)
{
    return (struct link){LINK_FABRIC, 15 * __builtin_popcount(a ^ b)};
}

static struct link noise(unsigned a, unsigned b)
{
    (void)a, (void)b;
    return (struct link){nrand48(seed) % (LINK_SYSTEM + 1), nrand48(seed) % 1000};
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double times[RUNS])
{
    qsort(times, RUNS, sizeof(times[0]), ascending);
    return times[RUNS / 2];
}

/* A host of `size` on which each GPU but the first is taken with the given chance. */
static struct topology free_gpus(link_fn *link, unsigned size, double taken)
{
    unsigned numbers[GPU_MAX];
    size_t count = 0;
    for (unsigned gpu = 0; gpu < size; gpu++)
        if (gpu == 0 || erand48(seed) >= taken)
            numbers[count++] = gpu;
    for (size_t a = 0; a < count; a++)
        for (size_t b = 0; b < a; b++)
            links[a * count + b] = links[b * count + a] = link(numbers[a], numbers[b]);
    return (struct topology){count, links};
}

static double time_whole(const struct topology *topology, size_t wanted)
{
    unsigned repeats = wanted == 1 && topology->count <= 64 ? 100 : 1;
    double times[RUNS];
    bool chosen[GPU_MAX];
    for (unsigned run = 0; run < RUNS; run++) {
        double start = now();
        for (unsigned i = 0; i < repeats; i++)
            place_whole_gpus(topology, wanted, chosen);
        times[run] = (now() - start) / repeats;
    }
    return median(times);
}

static void bench_whole(const char *name, link_fn *link, unsigned size)
{
    unsigned subsets = size <= 64 ? SUBSETS : 1;
    double one = 0;
    double slowest = 0;
    for (unsigned subset = 0; subset < subsets; subset++) {
        struct topology topology = free_gpus(link, size, (double)subset / subsets);
        for (size_t wanted = 1; wanted <= topology.count; wanted += size <= 64 ? 1 : 9) {
            double time = time_whole(&topology, wanted);
            one = wanted == 1 ? MAX(one, time) : one;
            slowest = MAX(slowest, time);
        }
    }
    printf("%-24s %5u %12.2f %12.1f\n", name, size, one, slowest);
}

static void bench_slots(unsigned gpus, unsigned slots, unsigned wanted)
{
    struct slot_offer offers[GPU_MAX];
    unsigned taken[GPU_MAX];
    for (unsigned gpu = 0; gpu < gpus; gpu++)
        offers[gpu] = (struct slot_offer){slots - nrand48(seed) % (slots / 2), slots, 1};
    printf("%5u %6u %7u", gpus, slots, wanted);
    for (unsigned policy = POLICY_PACK; policy <= POLICY_FILL; policy++) {
        double times[RUNS];
        for (unsigned run = 0; run < RUNS; run++) {
            double start = now();
            place_slots(offers, gpus, wanted, policy, taken);
            times[run] = now() - start;
        }
        printf(" %10.1f", median(times));
    }
    printf("\n");
}

int main(void)
{
    printf("%-24s %5s %12s %12s\n", "microseconds", "GPUs", "gpus=1", "slowest N");
    bench_whole("two hives", hives, 8);
    bench_whole("partitions of 8 cards", partitions, 63);
    bench_whole("partitions of 32 cards", partitions, GPU_MAX);
    bench_whole("uniform", uniform, GPU_MAX);
    bench_whole("hypercube", hypercube, 8);
    bench_whole("hypercube", hypercube, 16);
    bench_whole("hypercube", hypercube, GPU_MAX);
    bench_whole("random links", noise, 16);
    bench_whole("random links", noise, GPU_MAX);

    printf("\n%5s %6s %7s %10s %10s %10s\n", "GPUs", "slots", "wanted", "pack", "spread", "fill");
    bench_slots(8, 4, 6);
    bench_slots(64, 8, 100);
    bench_slots(GPU_MAX, SLOTS_MAX, 30000);
    return 0;
}
