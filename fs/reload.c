/* Putting a new configuration, or newly found hardware, in force. */
#include "daemon.h"
#include "fs/config/file.h"
#include "fs/grant/grant.h"
#include "fs/users/identities.h"
#include "fs/users/names.h"
#include "fs/util/log.h"
#include "probe.h"

/* Long enough for a sound disk and directory service, so that the signal acts at once. */
#define WAIT_FOR_CONFIG (20 * MILLISECOND)

/* The file names users and groups, whose look-ups can hang. */
struct config_task {
    struct task task;
    struct daemon *daemon;
    const struct options *options;
    struct config *config;
    struct refusal mistake; /* if there is no `config` */
};

static void warn_of_unused_rules(const struct daemon *daemon)
{
    for (size_t i = 0; i < daemon->config->gpu_rule_count; i++) {
        const struct gpu_rule *rule = &daemon->config->gpu_rules[i];
        bool used = strcmp(rule->selector, "*") == 0;
        for (unsigned number = 0; number < GPU_MAX && !used; number++) {
            const struct gpu *gpu = alloc_host(daemon->alloc)->gpus[number];
            used = gpu && gpu_rule_match(rule, number, &gpu->device) != MATCH_NONE;
        }
        if (!used)
            log_line(LOG_WARNING, "%s:%u: [gpu %s] names no GPU of this host",
                     daemon->options->config_path, rule->line, rule->selector);
    }
}

/* Takes both, unless they are the daemon's own already. */
static int adopt(struct daemon *daemon, struct config *config, struct inventory *inventory,
                 struct refusal *why)
{
    int error = alloc_configure(daemon->alloc, inventory, config, moment_now(), why);
    if (config != daemon->config)
        config_free(error ? config : daemon->config);
    if (inventory != daemon->inventory)
        inventory_free(error ? inventory : daemon->inventory);
    if (error)
        return error;
    daemon->config = config;
    daemon->inventory = inventory;
    monitor_follow_hardware(&daemon->monitor);
    return 0;
}

static int adopt_while_serving(struct daemon *daemon, struct config *config,
                               struct inventory *inventory, struct refusal *why)
{
    struct refusal cause;
    int error = adopt(daemon, config, inventory, why);
    if (error)
        hardware_rescan_later(&daemon->hardware);
    else
        cdi_refresh(&daemon->cdi);
    if (!error && compute_check(alloc_host(daemon->alloc), config, &cause) < 0)
        log_line(LOG_WARNING, "%s; until then it is not divided", cause.sentence);
    if (!error)
        enclosures_follow_hardware(&daemon->enclosures);
    if (!error && enforcement_rebuild(&daemon->enforcement, daemon->mount.path, &cause) < 0)
        log_line(LOG_ERR, "%s; enforcement stays as it was", cause.sentence);
    runner_catch_up(&daemon->runner);
    return error;
}

static void follow_hardware(void *context, struct inventory *inventory)
{
    struct daemon *daemon = context;
    struct refusal why;
    if (adopt_while_serving(daemon, daemon->config, inventory, &why) < 0)
        log_line(LOG_ERR, "cannot follow a change of hardware: %s", why.sentence);
}

/* Takes `config`. Without one, the hardware is followed all the same. */
static void finish_reload(struct daemon *daemon, struct config *config, struct refusal *mistake)
{
    struct refusal why;
    bool is_wrong = !config || enforcement_check(config, mistake) < 0 ||
                    compute_check(alloc_host(daemon->alloc), config, mistake) < 0;
    if (is_wrong) {
        config_free(config);
        config = daemon->config;
    }
    struct inventory *found = hardware_rescan_now(&daemon->hardware);
    int error = adopt_while_serving(daemon, config, found ? found : daemon->inventory, &why);
    warn_of_unused_rules(daemon);
    if (is_wrong || error)
        log_line(LOG_ERR, "%s; not reloaded, the old configuration stays in force",
                 is_wrong ? mistake->sentence : why.sentence);
    else
        log_line(LOG_INFO, "reloaded the configuration");
}

static void read_config(struct task *task)
{
    struct config_task *own = (struct config_task *)task;
    (void)config_load(own->options, &own->config, &own->mistake);
}

static void take_config(struct task *task, bool is_wanted)
{
    AUTO_FREE struct config_task *own = (struct config_task *)task;
    struct daemon *daemon = own->daemon;
    daemon->is_reading_config = false;
    if (!is_wanted || daemon->must_read_again)
        config_free(own->config);
    if (is_wanted && daemon->must_read_again)
        reload(daemon);
    else if (is_wanted)
        finish_reload(daemon, own->config, &own->mistake);
}

void reload(struct daemon *daemon)
{
    names_expire();
    identities_forget();
    daemon->must_read_again = daemon->is_reading_config;
    if (daemon->is_reading_config) {
        log_line(LOG_WARNING,
                 "%s is still being read, and will be read again; does the directory "
                 "service answer?",
                 daemon->options->config_path);
        return;
    }
    struct config_task *own = malloc(sizeof(*own));
    if (own)
        *own = (struct config_task){
            {.work = read_config, .finish = take_config}, daemon, .options = daemon->options};
    daemon->is_reading_config = own && task_start(daemon->workers, &own->task) == 0;
    if (daemon->is_reading_config) {
        task_wait(&own->task, WAIT_FOR_CONFIG);
        return;
    }
    free(own);
    struct refusal why;
    (void)REFUSE_NO_MEMORY(&why);
    finish_reload(daemon, NULL, &why);
}

int find_first_hardware(struct daemon *daemon, struct refusal *why)
{
    struct inventory *inventory;
    daemon->hardware = (struct hardware){.workers = daemon->workers,
                                         .simulated = daemon->options->simulate,
                                         .found = follow_hardware,
                                         .context = daemon};
    int error = hardware_start(&daemon->hardware, daemon->loop, &inventory);
    if (error)
        return REFUSE(why, -error, "cannot look for GPUs: %s", strerror(-error));
    error = adopt(daemon, daemon->config, inventory, why);
    if (error)
        return error;
    warn_of_unused_rules(daemon);
    return compute_check(alloc_host(daemon->alloc), daemon->config, why);
}
