/* What a container may ask for. */
#include "oci.h"

#include <glob.h>

/* The request also holds the session's id, and the words that bind it, name it and make it wait. */
enum { WORDS_LENGTH_MAX = CLIENT_REQUEST_SIZE - SESSION_ID_SIZE - COMMAND_WORD_SIZE - 32 };

static bool is_for_everyone(const char *users_file)
{
    AUTO_FREE char *users = NULL;
    return client_read(users_file, &users) == 0 && has_prefix(users, "*\n");
}

/* The daemon gives an admin any GPU that it names. */
int words_check_for_root(const char *words, struct refusal *why)
{
    if (!request_find_word(words, "on"))
        return 0;
    char pattern[CLIENT_PATH_SIZE];
    glob_t found = {0};
    int error = 0;
    if (glob(client_path(pattern, "gpus/*/users"), GLOB_ERR, NULL, &found) != 0)
        error = REFUSE(why, ENOENT, "gpufs is not mounted at %s, or has no GPU", client_root());
    for (size_t i = 0; !error && i < found.gl_pathc; i++)
        if (!is_for_everyone(found.gl_pathv[i]))
            error = REFUSE(why, EPERM,
                           "on= could name a GPU that is kept for other users; leave it out, or "
                           "allocate first and use --device");
    globfree(&found);
    return error;
}

bool words_remove(char *words, const char *name)
{
    bool had_one = request_find_word(words, name);
    for (const char *word; (word = request_find_word(words, name));)
        memset(words + (word - words), ' ', strcspn(word, " "));
    return had_one;
}

static int check_words(const char *words, const char *name, struct refusal *why)
{
    char allowed[REQUEST_TEXT_SIZE];
    if (!words[strspn(words, DIGITS ".")])
        return REFUSE(why, EINVAL, "%s takes words: write gpus=%.20s", name, words);
    if (strcasecmp(words, "all") == 0)
        return REFUSE(why, EINVAL, "%s has no `all`: write how many, as gpus=2", name);
    for (; *(words += strspn(words, " ")); words += strcspn(words, " "))
        if (!request_word_has(words, WORD_FOR_CONTAINER))
            return REFUSE(why, EPERM, "%s takes %s, not '%.*s'", name,
                          request_list_words(WORD_FOR_CONTAINER, allowed),
                          (int)MIN(strcspn(words, " "), 40), words);
    return 0;
}

/* A file of variables may end its lines with CR LF, and YAML ends a folded text with a newline. */
static bool is_space(char letter)
{
    return letter && strchr(BLANKS "\r\n", letter);
}

int words_read(const json_t *text, const char *name, char words[CLIENT_REQUEST_SIZE],
               struct refusal *why)
{
    const char *start = json_string_value(text) ?: "", *end = start + json_string_length(text);
    while (start < end && is_space(*start))
        start++;
    while (start < end && is_space(end[-1]))
        end--;
    /* `--env-file` keeps the quotes that a shell would drop. */
    if (end - start >= 2 && (*start == '"' || *start == '\'') && end[-1] == *start) {
        start++;
        end--;
    }
    if (start + strspn(start, " ") >= end)
        return REFUSE(why, EINVAL, "%s is blank (is a variable unset?)", name);
    if (end - start > WORDS_LENGTH_MAX)
        return REFUSE(why, EINVAL, "%s is longer than %d bytes", name, WORDS_LENGTH_MAX);
    for (const char *at = start; at < end; at++)
        if (*at < ' ' || *at > '~')
            return REFUSE(why, EINVAL, "%s must be one line of plain ASCII", name);
    (void)snprintf(words, CLIENT_REQUEST_SIZE, "%.*s", (int)(end - start), start);
    return check_words(words, name, why);
}
