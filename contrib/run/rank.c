/* --per-rank: the request that the ranks on a host share, and one rank's part of the grant. */
#include "run.h"

static int take_amount(struct rank *rank, const char *word)
{
    uint64_t gpus;
    struct refusal unused;
    if (!request_word_is(word, "gpus") ||
        parse_count("gpus", word + strlen("gpus="), 1, GPU_MAX, &gpus, &unused) < 0)
        return FAIL(EINVAL, "--per-rank gives each rank 1 to %d whole GPUs, so it cannot take '%s'",
                    GPU_MAX, word);
    if (rank->gpus && rank->gpus != gpus)
        return FAIL(EINVAL, "gpus is given twice, with different values");
    rank->gpus = (unsigned)gpus;
    return 0;
}

int rank_init(struct rank *rank, const char *name, const char *words)
{
    char copy[CLIENT_REQUEST_SIZE], others[CLIENT_REQUEST_SIZE + 1] = "", *end = others;
    SET_TEXT(copy, words);
    *rank = (struct rank){0};
    for (char *rest = copy, *word; (word = strsep(&rest, " ")) && *word;) {
        if (!strchr(word, '=') ||
            !(request_word_is(word, "gpus") || request_word_is(word, "slots")))
            end = stpcpy(stpcpy(end, " "), word);
        else if (take_amount(rank, word) < 0)
            return -EINVAL;
    }
    rank->gpus = MAX(rank->gpus, 1);
    int error = rank_find_launcher(rank);
    if (error)
        return error;
    /* The session ends with the launcher, so its pid makes a unique id. */
    (void)snprintf(rank->session, sizeof(rank->session), "%s-%d", name, rank->launcher);
    int length = snprintf(rank->words, sizeof(rank->words), "gpus=%llu ancestor=%d%s",
                          1ULL * rank->gpus * rank->count, rank->launcher, others);
    if (length >= (int)sizeof(rank->words))
        return FAIL(E2BIG, "the request is longer than %d bytes", CLIENT_REQUEST_SIZE - 1);
    return 0;
}

/* Gives the file of that name of each GPU, one after the other. The caller frees *text. */
static int read_gpus(char *const *numbers, size_t count, const char *name, char **text)
{
    size_t length = 0;
    for (size_t i = 0; i < count; i++) {
        char path[CLIENT_PATH_SIZE];
        AUTO_FREE char *part = NULL;
        int error = client_read(client_path(path, "gpus/%s/%s", numbers[i], name), &part);
        if (error)
            return FAIL(-error, "cannot read GPU %s: %s", numbers[i], strerror(-error));
        char *grown = realloc(*text, length + strlen(part) + 1);
        if (!grown)
            return FAIL(ENOMEM, "out of memory");
        *text = grown;
        length = (size_t)(stpcpy(grown + length, part) - grown);
    }
    return 0;
}

int rank_read_part(const struct rank *rank, const char *session, char *session_gpus, bool isolated,
                   char **env, char **nodes)
{
    char *numbers[GPU_MAX];
    size_t count = 0, size;
    for (char *line; count < GPU_MAX && (line = strsep(&session_gpus, "\n")) && *line;)
        numbers[count++] = line;
    if (count != (size_t)rank->gpus * rank->count)
        return FAIL(ENODEV, "session %s no longer has a GPU for every rank", session);

    /* Ranks take the session's GPUs in order, so a rank's own are neighbours on the bus. */
    char *const *own = numbers + rank->index * rank->gpus;
    AUTO_FREE char *envs = NULL;
    int error = read_gpus(own, rank->gpus, "env", &envs);
    if (!error)
        error = read_gpus(own, rank->gpus, "nodes", nodes);
    if (error)
        return error;
    AUTO_FCLOSE FILE *out = open_memstream(env, &size);
    error = out ? join_envs(envs, session, isolated, out) : 0;
    return !out || fflush(out) || ferror(out) ? FAIL(ENOMEM, "out of memory") : error;
}

int rank_add_lease_end(char **env, const char *job_env)
{
    const char *line = strstr(job_env, "\nGPUFS_LEASE_END=");
    if (!line)
        return 0;
    line++;
    char *longer;
    if (asprintf(&longer, "%s%.*s\n", *env, (int)strcspn(line, "\n"), line) < 0)
        return FAIL(ENOMEM, "out of memory");
    free(*env);
    *env = longer;
    return 0;
}
