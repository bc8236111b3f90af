/* What an MPI launcher, or srun, tells a rank about its job on this host.
 *
 * The variables alone do not say which launcher started it, since mpiexec inside a Slurm job passes
 * on Slurm's too. The nearest launcher among the ancestors decides whose variables count. */
#include "run.h"

#include <ctype.h>

enum { GENERATIONS_MAX = 64, NAME_SIZE = 16 };

struct launcher {
    const char *names[7]; /* of its process, without a suffix such as .openmpi */
    const char *index_variable, *count_variable;
    const char *host_variable; /* if the count is a list, with an entry for each host */
};

static const struct launcher launchers[] = {
    {{"hydra_pmi_proxy"}, "MPI_LOCALRANKID", "MPI_LOCALNRANKS", NULL},
    {{"mpiexec", "mpirun", "orterun", "orted", "prterun", "prted"},
     "OMPI_COMM_WORLD_LOCAL_RANK",
     "OMPI_COMM_WORLD_LOCAL_SIZE",
     NULL},
    {{"slurmstepd"}, "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE", "SLURM_NODEID"},
};

static const struct launcher *launcher_named(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(launchers); i++)
        for (const char *const *known = launchers[i].names; *known; known++)
            if (strcmp(*known, name) == 0 && getenv(launchers[i].count_variable))
                return &launchers[i];
    return NULL;
}

/* Returns the process's parent and its name up to the first dot, or a negative errno. */
static pid_t read_process(pid_t pid, char name[NAME_SIZE])
{
    char path[32];
    AUTO_FREE char *line = NULL;
    (void)snprintf(path, sizeof(path), "/proc/%d/stat", pid);
    int error = client_read(path, &line);
    if (error)
        return error;
    char *opening = strchr(line, '('), *closing = strrchr(line, ')');
    if (!opening || !closing || strlen(closing) <= strlen(") S "))
        return -EPROTO;
    *closing = '\0';
    (void)snprintf(name, NAME_SIZE, "%.*s", (int)strcspn(opening + 1, "."), opening + 1);
    return (pid_t)strtol(closing + strlen(") S "), NULL, 10);
}

static const struct launcher *find_launcher(pid_t *pid)
{
    *pid = getppid();
    for (int generation = 0; *pid > 0 && generation < GENERATIONS_MAX; generation++) {
        char name[NAME_SIZE];
        pid_t parent = read_process(*pid, name);
        /* hidepid hides other users' processes, and only Slurm's launcher runs as another user. */
        const struct launcher *launcher = launcher_named(parent < 0 ? "slurmstepd" : name);
        if (launcher)
            return launcher;
        *pid = parent;
    }
    return NULL;
}

/* Moves past the number at the start of *text. Returns it, or -1. */
static long take_number(const char **text)
{
    if (!isdigit((unsigned char)**text))
        return -1;
    char *end;
    long number = strtol(*text, &end, 10);
    *text = end;
    return number <= INT_MAX ? number : -1;
}

static bool take_text(const char **text, const char *expected)
{
    bool found = has_prefix(*text, expected);
    *text += found ? strlen(expected) : 0;
    return found;
}

static long number_in(const char *variable)
{
    const char *text = getenv(variable);
    long number = text ? take_number(&text) : -1;
    return number < 0 || *text ? -1 : number;
}

/* Slurm's "2(x3),1" means two tasks on each of three hosts, and one on the fourth. */
static long count_on_host(const char *variable, long host)
{
    const char *list = getenv(variable);
    while (list && host >= 0) {
        long count = take_number(&list);
        long hosts = take_text(&list, "(x") ? take_number(&list) : 1;
        if (count < 0 || hosts < 0)
            break;
        if (host < hosts)
            return count;
        host -= hosts;
        if (!take_text(&list, "),") && !take_text(&list, ","))
            break;
    }
    return -1;
}

int rank_find_launcher(struct rank *rank)
{
    const struct launcher *launcher = find_launcher(&rank->launcher);
    if (!launcher)
        return FAIL(ESRCH, "--per-rank is for the ranks of MPICH, Open MPI or srun, as in: "
                           "mpiexec -n 4 gpufs-run --per-rank -- COMMAND");
    long index = number_in(launcher->index_variable);
    long count = launcher->host_variable
                     ? count_on_host(launcher->count_variable, number_in(launcher->host_variable))
                     : number_in(launcher->count_variable);
    if (index < 0 || index >= count)
        return FAIL(EINVAL, "%s and %s do not tell this rank's place on its host",
                    launcher->index_variable, launcher->count_variable);
    rank->index = (unsigned)index;
    rank->count = (unsigned)count;
    return 0;
}
