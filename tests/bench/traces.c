/* Replays workloads on an allocator with 8 simulated GPUs, in both orders. GPUFS_TRACES names a
 * folder of *.csv or *.csv.xz with the columns submit_s,user,gpus,run_s. Without it, one workload
 * is generated. docs/using/queue.md has the method. */
#include "alloc.h"
#include "array.h"
#include "fs/config/file.h"
#include "probe.h"

#include <err.h>
#include <glob.h>

enum { GPUS = 8, FIRST_UID = 20000 };

#define FIRST_WALL_TIME (20000 * DAY)

struct job {
    int64_t submit, run;
    unsigned user, gpus;
    int64_t start, expected; /* -1 for none */
};

struct workload {
    size_t count;
    struct job *jobs;
};

struct replay {
    struct workload *workload;
    struct alloc *alloc;
    int64_t now;
    struct job *running[GPUS];
};

struct figures {
    double mean_wait, widest_wait; /* hours */
    size_t waiters, told, close;   /* who waited five minutes; got an estimate; within 2 x */
};

static void must(int error, const struct refusal *why)
{
    if (error < 0)
        errx(EXIT_FAILURE, "%s", why->sentence);
}

static struct moment moment_of(const struct replay *replay)
{
    return (struct moment){DAY + replay->now, FIRST_WALL_TIME + replay->now};
}

static void note_grant(void *context, const struct session *before, const struct session *after,
                       enum change_kind kind)
{
    struct replay *replay = context;
    if (kind != CHANGE_GRANTED)
        return;
    struct job **free = replay->running;
    while (*free)
        free++;
    *free = &replay->workload->jobs[strtoul(after->id, NULL, 10)];
    (*free)->start = replay->now;
}

static void catch_up(struct replay *replay)
{
    struct alloc *alloc = replay->alloc;
    struct moment now = moment_of(replay);
    for (struct refusal why;;) {
        if (alloc_next_due(alloc, now) <= now.boot && !alloc_awaits_disk(alloc)) {
            must(alloc_run(alloc, now, &why), &why);
        } else if (alloc_disk_due(alloc) <= now.boot) {
            alloc_disk_begin(alloc, now);
            alloc_disk_work(alloc);
            must(alloc_disk_finish(alloc, now, &why), &why);
        } else {
            return;
        }
    }
}

/* As people declare one: the run time, rounded up to a usual length. */
static int64_t lease_for(int64_t run)
{
    static const int64_t leases[] = {15 * MINUTE, HOUR,    4 * HOUR, 12 * HOUR,
                                     DAY,         3 * DAY, 7 * DAY,  30 * DAY};
    for (size_t i = 0; i < COUNT_OF(leases); i++)
        if (leases[i] > run)
            return leases[i];
    return 2 * run;
}

static void submit(struct replay *replay, struct job *job, bool has_lease)
{
    struct request request;
    struct refusal why;
    struct outcome outcome;
    char line[64];
    (void)snprintf(line, sizeof(line), "%td gpus=%u wait", job - replay->workload->jobs, job->gpus);
    must(request_parse(line, &request, &why), &why);
    request.lease = has_lease ? lease_for(job->run) : 0;
    struct asker asker = {.who.uid = FIRST_UID + job->user, .now = moment_of(replay)};
    job->start = job->expected = -1;
    must(alloc_request(replay->alloc, &asker, &request, &outcome, &why), &why);
    catch_up(replay);
    if (job->start >= 0)
        return;
    int64_t start = forecast_start(alloc_forecast(replay->alloc, asker.now),
                                   host_session(alloc_host(replay->alloc), outcome.session));
    job->expected = start ? start - FIRST_WALL_TIME : -1;
}

static void finish(struct replay *replay, struct job **running)
{
    struct asker admin = {.who.admin = true, .now = moment_of(replay)};
    struct refusal why;
    char id[QUANTITY_TEXT_SIZE];
    format_count((uint64_t)(*running - replay->workload->jobs), id);
    *running = NULL;
    must(alloc_release(replay->alloc, &admin, id, &why), &why);
    catch_up(replay);
}

static struct job **first_to_end(struct replay *replay)
{
    struct job **first = NULL;
    for (struct job **job = replay->running; job < replay->running + GPUS; job++)
        if (*job &&
            (!first || (*job)->start + (*job)->run < (*first)->start + (*first)->run ||
             ((*job)->start + (*job)->run == (*first)->start + (*first)->run && *job < *first)))
            first = job;
    return first;
}

/* The allocator's timers are seen every five minutes, and only while a GPU is idle. */
static void play(struct replay *replay, bool has_leases)
{
    const struct host *host = alloc_host(replay->alloc);
    struct job *next = replay->workload->jobs, *last = next + replay->workload->count;
    while (next < last || host->session_count > 0) {
        struct job **ending = first_to_end(replay);
        unsigned held = 0;
        for (size_t i = 0; i < GPUS; i++)
            held += replay->running[i] ? replay->running[i]->gpus : 0;
        int64_t end = ending ? (*ending)->start + (*ending)->run : NEVER;
        int64_t tick = held < GPUS && host->waiter_count > 0 ? replay->now + 5 * MINUTE : NEVER;
        replay->now = MIN(MIN(next < last ? next->submit : NEVER, end), tick);
        catch_up(replay);
        if (end == replay->now)
            finish(replay, ending);
        else if (next < last && next->submit == replay->now)
            submit(replay, next++, has_leases);
    }
}

static struct figures figures_of(const struct workload *workload)
{
    struct figures figures = {0};
    for (const struct job *job = workload->jobs; job < workload->jobs + workload->count; job++) {
        int64_t wait = job->start - job->submit, expected = job->expected - job->submit;
        figures.mean_wait += (double)wait / HOUR / (double)workload->count;
        if (job->gpus == GPUS)
            figures.widest_wait = fmax(figures.widest_wait, (double)wait / HOUR);
        if (wait < 5 * MINUTE)
            continue;
        figures.waiters++;
        figures.told += job->expected >= 0;
        figures.close += job->expected >= 0 && expected <= 2 * wait && wait <= 2 * expected;
    }
    return figures;
}

static struct figures replay(struct workload *workload, const char *order, bool has_leases)
{
    char folder[] = "/dev/shm/gpufs-traces-XXXXXX", path[PATH_MAX], text[64];
    struct replay replay = {workload};
    struct inventory *inventory;
    struct config *config;
    struct refusal why = {"out of memory"};
    if (!mkdtemp(folder))
        err(EXIT_FAILURE, "%s", folder);
    (void)snprintf(path, sizeof(path), "%s/state", folder);
    AUTO_FCLOSE FILE *file =
        fmemopen(text, (size_t)snprintf(text, sizeof(text), "[gpufs]\norder = %s\n", order), "r");
    must(probe_simulate(GPUS, &inventory), &why);
    must(config_read(file, "config", &config, &why), &why);
    must(alloc_open(&(struct alloc_setup){path, "boot", true}, moment_of(&replay), &replay.alloc,
                    &why),
         &why);
    alloc_set_hooks(replay.alloc,
                    &(struct alloc_hooks){.effects = {{&replay, .follow = note_grant}}});
    must(alloc_configure(replay.alloc, inventory, config, moment_of(&replay), &why), &why);
    play(&replay, has_leases);
    alloc_close(replay.alloc, moment_of(&replay), false);
    config_free(config);
    inventory_free(inventory);
    AUTO_CLOSEDIR DIR *files = opendir(folder);
    for (const struct dirent *entry; files && (entry = readdir(files));)
        (void)unlinkat(dirfd(files), entry->d_name, 0);
    (void)rmdir(folder);
    return figures_of(workload);
}

static void add_job(struct workload *workload, struct job job)
{
    if (job.gpus < 1 || job.gpus > GPUS || job.run <= 0 ||
        (workload->count > 0 && job.submit < workload->jobs[workload->count - 1].submit))
        errx(EXIT_FAILURE, "job %zu is out of order, or of an impossible size",
             workload->count + 1);
    if (!APPEND(workload->jobs, workload->count))
        err(EXIT_FAILURE, NULL);
    workload->jobs[workload->count - 1] = job;
}

static struct workload read_workload(const char *path)
{
    struct workload workload = {0};
    AUTO_FREE char *line = NULL;
    size_t size = 0;
    (void)setenv("TRACE", path, 1);
    FILE *file =
        popen("xz --decompress --force --stdout -- \"$TRACE\"", "r"); /* NOLINT(cert-env33-c) */
    for (size_t number = 0; file && getline(&line, &size, file) > 0; number++) {
        long fields[4] = {0};
        char *rest = line;
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] = strtol(rest + strcspn(rest, DIGITS), &rest, 10);
        if (number > 0)
            add_job(&workload, (struct job){fields[0] * SECOND, fields[3] * SECOND,
                                            (unsigned)fields[1], (unsigned)fields[2]});
    }
    if (!file || pclose(file) != 0 || workload.count == 0)
        errx(EXIT_FAILURE, "cannot read jobs from %s", path);
    return workload;
}

/* Twelve users, each with a usual run time from a minute to eight hours, who submit single jobs,
 * sweeps and wide jobs. The offered load is 0.8. */
static struct workload generate_workload(void)
{
    struct workload workload = {0};
    unsigned short seed[3] = {1, 2, 3};
    for (double now = 0; workload.count < 2000;) {
        unsigned user = (unsigned)(12 * erand48(seed));
        double kind = erand48(seed), usual = MINUTE * pow(480, user / 11.0), work = 0;
        unsigned gpus = kind < 0.8 ? 1 : 2U << (int)(15 * (kind - 0.8));
        for (int count = kind < 0.1 ? 30 : 1; count > 0; count--) {
            double run = usual * exp(2 * (erand48(seed) + erand48(seed) - 1));
            add_job(&workload, (struct job){(int64_t)now, (int64_t)run, user, gpus});
            work += run * gpus;
        }
        now -= log(1 - erand48(seed)) * work / GPUS / 0.8;
    }
    return workload;
}

static void print_row(const char *name, const double ratios[4])
{
    (void)printf("%-24s %9.3f %9.3f %12.3f %9.3f\n", name, ratios[0], ratios[1], ratios[2],
                 ratios[3]);
}

int main(void)
{
    const char *folder = getenv("GPUFS_TRACES");
    char pattern[PATH_MAX];
    glob_t paths = {0};
    (void)snprintf(pattern, sizeof(pattern), "%s/*.csv{,.xz}", folder ? folder : "");
    if (folder && glob(pattern, GLOB_BRACE, NULL, &paths) != 0)
        errx(EXIT_FAILURE, "%s has no *.csv or *.csv.xz", folder);
    size_t count = MAX(paths.gl_pathc, 1);
    double means[4] = {1, 1, 1, 1};
    struct figures sums[2] = {0};
    (void)printf("%-24s %19s %22s\n%-24s %9s %9s %12s %9s\n", "", "with leases", "without",
                 "fair / fifo", "mean wait", "widest", "mean wait", "widest");
    for (size_t i = 0; i < count; i++) {
        struct workload workload = folder ? read_workload(paths.gl_pathv[i]) : generate_workload();
        struct figures fifo = replay(&workload, "fifo", false);
        double ratios[4];
        for (size_t without = 0; without < 2; without++) {
            struct figures fair = replay(&workload, "fair", !without);
            ratios[2 * without] = fair.mean_wait / fifo.mean_wait;
            ratios[2 * without + 1] = fair.widest_wait / fifo.widest_wait;
            sums[without].waiters += fair.waiters;
            sums[without].told += fair.told;
            sums[without].close += fair.close;
        }
        print_row(folder ? strrchr(paths.gl_pathv[i], '/') + 1 : "generated", ratios);
        for (size_t column = 0; column < COUNT_OF(means); column++)
            means[column] *= pow(ratios[column], 1.0 / (double)count);
        free(workload.jobs);
    }
    print_row("geometric mean", means);
    for (size_t without = 0; without < 2; without++)
        (void)printf("%s leases, %zu jobs waited five minutes or more: %.0f%% were told a start, "
                     "and %.0f%% of those waits were within a factor of two\n",
                     without ? "without" : "with", sums[without].waiters,
                     100.0 * (double)sums[without].told / (double)sums[without].waiters,
                     100.0 * (double)sums[without].close / (double)sums[without].told);
    globfree(&paths);
    return EXIT_SUCCESS;
}
