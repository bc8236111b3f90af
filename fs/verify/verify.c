/* Which grants each runtime is tried with, and the report. */
#include "verify.h"

#include "fs/config/file.h"
#include "fs/grant/grant.h"
#include "fs/util/align.h"
#include "fs/util/log.h"
#include "fs/util/text.h"
#include "probe.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/utsname.h>

enum { WIDTH = 240, HANGS_IN_A_ROW_MAX = 2, SEARCH_SECONDS = 60 };

struct tally {
    unsigned tried, failed, failed_gpus;
};

/* One runtime's part of the report. */
struct series {
    const struct host *host;
    enum vendor vendor;
    struct gpu_set own; /* the vendor's GPUs that can be granted */
    struct text rows;
    struct sighting sighting; /* the latest */
    char library[PATH_MAX];
    bool is_absent;
    const char *hint; /* for the last failure that has one */
    unsigned hangs_in_a_row;
    struct tally tally;
};

static void print_selector(const char *env, const char *name, FILE *out)
{
    for (const char *line = env; *line; line += strcspn(line, "\n") + 1) {
        const char *value = line + strcspn(line, "=") + 1;
        if (!has_prefix(line, name) || value != line + strlen(name) + 1)
            continue;
        for (const char *end = value; *end != '\n'; value = end + 1) {
            end = value + strcspn(value, ",\n");
            (void)fprintf(out, "%.*s%s", brief_length(value), value, *end == ',' ? "," : "");
        }
    }
}

static int try_grant(struct series *series, struct gpu_set gpus)
{
    if (series->is_absent || series->hangs_in_a_row == HANGS_IN_A_ROW_MAX)
        return 0;
    struct text env;
    if (text_start(&env) < 0)
        return -ENOMEM;
    environment_print(&(struct access){.host = series->host, .gpus = gpus}, JOB_ON_HOST, "",
                      env.stream);
    if (text_finish(&env, 0) < 0)
        return -ENOMEM;
    AUTO_FREE char *lines = env.bytes;

    struct sighting *sighting = &series->sighting;
    child_list_devices(series->vendor, lines, sighting);
    series->is_absent = sighting->kind == SIGHTING_ABSENT && series->tally.tried == 0;
    if (series->is_absent)
        return 0;
    if (*sighting->library)
        SET_TEXT(series->library, sighting->library);
    series->hangs_in_a_row = sighting->kind == SIGHTING_HUNG ? series->hangs_in_a_row + 1 : 0;
    bool agrees = sighting_is_exactly(sighting, series->host, gpu_set_and(gpus, series->own));
    series->tally.tried++;
    series->tally.failed += !agrees;
    if (!agrees)
        series->hint = runtime_hint(sighting->trouble) ?: series->hint;

    FILE *out = series->rows.stream;
    (void)fprintf(out, "%s\t", agrees ? "ok" : "FAILED");
    print_granted(series->host, gpus, out);
    (void)fputc('\t', out);
    print_selector(lines, vendor_runtimes[series->vendor].selector, out);
    (void)fputc('\t', out);
    print_sighting(sighting, out);
    (void)fputc('\n', out);
    return 0;
}

/* The first and the last, or fewer. A CUDA process uses a MIG instance only by itself. */
static struct gpu_set choose_pair(const struct series *series)
{
    struct gpu_set pair = {0};
    unsigned last = GPU_MAX;
    FOR_EACH_GPU(number, series->own) {
        if (is_mig_instance(&series->host->gpus[number]->device))
            continue;
        if (gpu_set_count(pair) == 2)
            gpu_set_remove(&pair, last);
        gpu_set_add(&pair, number);
        last = number;
    }
    return pair;
}

/* Under the grant of another vendor's GPU, the runtime must see nothing. */
static int try_grants(struct series *series)
{
    int error = 0;
    FOR_EACH_GPU(number, series->own)
        error = error ?: try_grant(series, gpu_set_of(number));
    struct gpu_set pair = choose_pair(series);
    if (gpu_set_count(pair) == 2)
        error = error ?: try_grant(series, pair);
    FOR_EACH_GPU(number, gpu_set_minus(series->host->offered, series->own))
        error = error ?: try_grant(series, gpu_set_of(number));
    return error;
}

static void print_models(const struct host *host, struct gpu_set gpus)
{
    FOR_EACH_GPU(first, gpus) {
        const struct device *device = &host->gpus[first]->device;
        unsigned count = gpu_set_count(gpus);
        FOR_EACH_GPU(number, gpus)
            if (strcmp(host->gpus[number]->device.model, device->model) == 0)
                gpu_set_remove(&gpus, number);
        (void)printf("%u x %s, driver %s\n", count - gpu_set_count(gpus), device->model,
                     device->driver);
    }
}

static int verify_runtime(const struct host *host, enum vendor vendor, struct tally *total)
{
    static struct series series;
    const struct vendor_runtime *runtime = &vendor_runtimes[vendor];
    series = (struct series){.host = host, .vendor = vendor};
    FOR_EACH_GPU(number, host->offered)
        if (host->gpus[number]->device.vendor == vendor)
            gpu_set_add(&series.own, number);
    if (gpu_set_empty(series.own))
        return 0;
    (void)putchar('\n');
    print_models(host, series.own);
    (void)fflush(stdout);
    if (text_start(&series.rows) < 0)
        return -ENOMEM;
    (void)fprintf(series.rows.stream, "RESULT\tGRANTED\t%s\tSEEN\n", runtime->selector);
    int error = text_finish(&series.rows, try_grants(&series));
    if (error)
        return error;
    AUTO_FREE char *rows = series.rows.bytes;

    char safe[PATH_MAX];
    if (series.is_absent) {
        (void)printf("%s was not tried: %s\n", runtime->name,
                     ESCAPED(series.sighting.trouble, safe));
        return 0;
    }
    (void)printf("%s: %s\n", runtime->name, ESCAPED(series.library, safe));
    table_print(rows, WIDTH, false, stdout);
    if (series.hint)
        (void)puts(series.hint);
    if (series.hangs_in_a_row == HANGS_IN_A_ROW_MAX)
        (void)printf("%s keeps hanging, so it was tried no further.\n", runtime->name);
    total->tried += series.tally.tried;
    total->failed += series.tally.failed;
    return 0;
}

/* As a daemon sees the host at its first start. Returns how many GPUs have failed. */
static unsigned adopt_gpus(struct host *host, struct gpu *gpus, const struct condition *conditions)
{
    unsigned failed = 0;
    for (unsigned number = 0; number < host->inventory->count; number++) {
        struct gpu *gpu = host->gpus[number] = &gpus[number];
        gpu->number = number;
        gpu->device = host->inventory->devices[number];
        gpu->inventory_index = (int)number;
        gpu->slot_count = 1;
        gpu->condition = conditions[number];
        rules_apply(host->config, gpu);
        gpu_set_add(&host->known, number);
        if (!gpu->masked && !gpu_has_failed(gpu)) {
            gpu_set_add(&host->offered, number);
            continue;
        }
        failed += !gpu->masked;
        print_granted(host, gpu_set_of(number), stdout);
        char safe[4 * sizeof(gpu->condition.health.cause)];
        if (gpu->masked)
            (void)puts(" is masked, and is not tried.");
        else
            (void)printf(" has failed, and is not tried: %s\n",
                         ESCAPED(gpu->condition.health.cause, safe));
    }
    return failed;
}

static void print_warning(const char *sentence)
{
    char safe[2048];
    (void)puts(ESCAPED(sentence, safe));
}

struct search {
    struct inventory *inventory;
    struct condition conditions[GPU_MAX];
    int error;
    atomic_bool is_over;
};

static void *run_search(void *context)
{
    struct search *search = context;
    search->error = probe_host(print_warning, &search->inventory)
                        ?: probe_conditions(search->inventory, search->conditions);
    search->is_over = true;
    return NULL;
}

/* A driver that hangs keeps its thread for good, so the program ends there. */
static int find_gpus(struct search *search)
{
    int64_t deadline = clock_microseconds(CLOCK_BOOTTIME) + SEARCH_SECONDS * SECOND;
    pthread_t thread;
    int error = -pthread_create(&thread, NULL, run_search, search);
    if (error)
        return error;
    while (!search->is_over && clock_microseconds(CLOCK_BOOTTIME) < deadline)
        usleep(2 * MILLISECOND);
    if (!search->is_over) {
        (void)printf(
            "\nA GPU's driver has not answered in %d seconds. `sudo dmesg` may tell why.\n",
            SEARCH_SECONDS);
        (void)fflush(stdout);
        _exit(EXIT_FAILURE);
    }
    pthread_join(thread, NULL);
    return search->error;
}

static int verify_host(const struct config *config, struct tally *total)
{
    static struct search search;
    int error = find_gpus(&search);
    struct inventory *inventory = search.inventory;
    if (error) {
        inventory_free(inventory);
        return error;
    }
    AUTO_FREE struct host *host = calloc(1, sizeof(*host));
    AUTO_FREE struct gpu *gpus = calloc(GPU_MAX, sizeof(*gpus));
    if (host && gpus) {
        host->inventory = inventory;
        host->config = config;
        total->failed_gpus = adopt_gpus(host, gpus, search.conditions);
    } else {
        error = -ENOMEM;
    }
    for (enum vendor vendor = 0; !error && vendor < VENDOR_COUNT; vendor++)
        error = verify_runtime(host, vendor, total);
    if (!error && gpu_set_empty(host->offered))
        (void)puts(probe_unserved_platform() ?: "There is no GPU to grant.");
    inventory_free(inventory);
    return error;
}

int verify_run(const struct options *options)
{
    struct config *config;
    struct refusal why;
    if (config_load(options, &config, &why) < 0) {
        log_line(LOG_ERR, "%s", why.sentence);
        return EXIT_FAILURE;
    }
    struct utsname system = {0};
    (void)uname(&system);
    (void)printf("gpufs %s on Linux %s %s\n", GPUFS_VERSION, system.release, system.machine);
    struct tally total = {0};
    int error = verify_host(config, &total);
    config_free(config);
    if (error)
        (void)printf("\nThe trials could not finish: %s.\n", strerror(-error));
    else if (total.tried == 0)
        (void)puts("\nNothing was verified, since no runtime was tried. See gpufs --check.");
    else if (total.failed)
        (void)printf("\n%u of %u trials FAILED. See gpufs --check.\n", total.failed, total.tried);
    else
        (void)printf("\n%u of %u trials agreed%s.\n", total.tried, total.tried,
                     total.failed_gpus ? ", but a GPU has FAILED. See gpufs --check" : "");
    bool has_passed = !error && total.tried && !total.failed && !total.failed_gpus;
    return fflush(stdout) == 0 && has_passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
