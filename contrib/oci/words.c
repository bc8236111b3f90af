#include "words.h"

#include "contrib/run/client.h"

#include <glob.h>
#include <limits.h>

/* A word that the daemon learns later is refused until it is known to be harmless. */
static const char *const harmless_words[] = {"gpus",  "slots", "policy", "memory", "vendor", "arch",
                                             "model", "numa",  "on",     "lease",  "wait"};

static bool is_harmless(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(harmless_words); i++)
        if (client_word_has_key(word, harmless_words[i]))
            return true;
    return false;
}

static bool is_for_everyone(const char *users_file)
{
    char line[4];
    AUTO_FCLOSE FILE *users = fopen(users_file, "re");
    return users && fgets(line, sizeof(line), users) && strcmp(line, "*\n") == 0;
}

static bool may_have_reserved_gpus(const char *root)
{
    char pattern[PATH_MAX];
    glob_t found = {0};
    (void)snprintf(pattern, sizeof(pattern), "%s/gpus/*/users", root);
    bool reserved = glob(pattern, GLOB_ERR, NULL, &found) != 0;
    for (size_t i = 0; !reserved && i < found.gl_pathc; i++)
        reserved = !is_for_everyone(found.gl_pathv[i]);
    globfree(&found);
    return reserved;
}

static int check_word(const char *word, const char *root, bool as_root, struct refusal *why)
{
    if (!is_harmless(word))
        return REFUSE(why, EPERM,
                      REQUEST_ANNOTATION " takes gpus= slots= policy= memory= vendor= arch= model= "
                                         "numa= on= lease= wait, not '%.*s'",
                      (int)MIN(strcspn(word, " "), 40), word);
    /* The daemon gives an admin any GPU that it names. */
    if (as_root && client_word_has_key(word, "on") && may_have_reserved_gpus(root))
        return REFUSE(why, EPERM,
                      "on= could name a GPU that is kept for other users; leave it out, or "
                      "allocate first and use --device");
    return 0;
}

int words_check(const json_t *annotation, const char *root, bool as_root, struct refusal *why)
{
    const char *words = json_string_value(annotation);
    for (size_t i = 0; words && i < json_string_length(annotation); i++)
        if (words[i] < ' ' || words[i] > '~')
            return REFUSE(why, EINVAL, REQUEST_ANNOTATION " must be one line of plain ASCII");
    if (!words || !words[strspn(words, " ")])
        return REFUSE(why, EINVAL, REQUEST_ANNOTATION " is blank (is a variable unset?)");
    int error = 0;
    for (; !error && *(words += strspn(words, " ")); words += strcspn(words, " "))
        error = check_word(words, root, as_root, why);
    return error;
}
