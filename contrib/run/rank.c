#include "rank.h"

#include "rank_env.h"
#include "report.h"

#include <errno.h>

static bool starts_with(const char *word, const char *start)
{
    return strncasecmp(word, start, strlen(start)) == 0;
}

static int refuse_shares(const char *word)
{
    return FAIL(EINVAL, "--per-rank gives each rank 1 to %d whole GPUs, so it cannot take '%s'",
                RANK_GPUS_MAX, word);
}

static int take_gpus(struct rank *rank, const char *word)
{
    const char *value = word + strlen("gpus=");
    unsigned long gpus = strtoul(value, NULL, 10);
    if (value[strspn(value, "0123456789")] || gpus < 1 || gpus > RANK_GPUS_MAX)
        return refuse_shares(word);
    if (rank->gpus && rank->gpus != gpus)
        return FAIL(EINVAL, "gpus is given twice, with different values");
    rank->gpus = (unsigned)gpus;
    return 0;
}

/* Takes the amount out of the words, and leaves the others in `kept`, each after a blank. */
static int split_words(struct rank *rank, const char *words, char kept[CLIENT_REQUEST_SIZE + 1])
{
    char copy[CLIENT_REQUEST_SIZE], *rest = copy;
    SET_TEXT(copy, words);
    for (const char *word; (word = strsep(&rest, " ")) && *word;) {
        if (starts_with(word, "slots="))
            return refuse_shares(word);
        if (!starts_with(word, "gpus="))
            kept = stpcpy(stpcpy(kept, " "), word);
        else if (take_gpus(rank, word) < 0)
            return -EINVAL;
    }
    rank->gpus = MAX(rank->gpus, 1);
    return 0;
}

int rank_init(struct rank *rank, const char *words)
{
    char kept[CLIENT_REQUEST_SIZE + 1] = "";
    *rank = (struct rank){0};
    int result = split_words(rank, words, kept);
    if (result == 0)
        result = launcher_find_place(&rank->place);
    if (result < 0)
        return result;
    /* The session ends with the launcher, so its pid is name enough. */
    (void)snprintf(rank->session, sizeof(rank->session), "ranks-%d", rank->place.launcher);
    int length = snprintf(rank->words, sizeof(rank->words), "gpus=%llu ancestor=%d%s",
                          1ULL * rank->gpus * rank->place.count, rank->place.launcher, kept);
    if (length >= (int)sizeof(rank->words))
        return FAIL(E2BIG, "the request is longer than %d bytes", CLIENT_REQUEST_SIZE - 1);
    return 0;
}

/* Ranks take the session's GPUs in order, so a rank's own are neighbours on the bus. */
static int find_gpus(const struct rank *rank, const struct client_request *request,
                     unsigned numbers[RANK_GPUS_MAX])
{
    AUTO_FREE char *text = NULL;
    int result = client_read_session(request->root, request->id, "gpus", &text);
    if (result < 0)
        return FAIL(-result, "cannot read session %s: %s", request->id, strerror(-result));
    size_t count = 0;
    for (char *rest = text, *line; (line = strsep(&rest, "\n")) && *line; count++)
        if (count / rank->gpus == rank->place.index)
            numbers[count % rank->gpus] = (unsigned)strtoul(line, NULL, 10);
    if (count != (size_t)rank->gpus * rank->place.count)
        return FAIL(ENODEV, "session %s no longer has a GPU for every rank", request->id);
    return 0;
}

static int read_gpu(const char *root, unsigned number, char **env, FILE *all_nodes)
{
    AUTO_FREE char *nodes = NULL;
    int result = client_read_gpu(root, number, "env", env);
    if (result == 0)
        result = client_read_gpu(root, number, "nodes", &nodes);
    if (result < 0)
        return FAIL(-result, "cannot read GPU %u: %s", number, strerror(-result));
    (void)fputs(nodes, all_nodes);
    return 0;
}

static int print_part(const struct rank *rank, const struct client_request *request, bool isolated,
                      FILE *env, FILE *nodes)
{
    unsigned numbers[RANK_GPUS_MAX] = {0};
    struct rank_env part = {.session = request->id, .isolated = isolated};
    int result = find_gpus(rank, request, numbers);
    for (; result == 0 && part.count < rank->gpus; part.count++)
        result = read_gpu(request->root, numbers[part.count], &part.envs[part.count], nodes);
    if (result == 0)
        result = rank_env_print(&part, env);
    for (size_t i = 0; i < part.count; i++)
        free(part.envs[i]);
    return result;
}

int rank_read_part(const struct rank *rank, const struct client_request *request, bool isolated,
                   char **env, char **nodes)
{
    size_t env_size, nodes_size;
    AUTO_FCLOSE FILE *env_out = open_memstream(env, &env_size);
    AUTO_FCLOSE FILE *nodes_out = open_memstream(nodes, &nodes_size);
    if (!env_out || !nodes_out)
        return FAIL(ENOMEM, "out of memory");
    int result = print_part(rank, request, isolated, env_out, nodes_out);
    if (fflush(env_out) || fflush(nodes_out) || ferror(env_out) || ferror(nodes_out))
        return FAIL(ENOMEM, "out of memory");
    return result;
}
