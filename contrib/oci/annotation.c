/* What a container's annotation may ask for. */
#include "hook.h"

#include <glob.h>

static bool is_for_everyone(const char *users_file)
{
    AUTO_FREE char *users = NULL;
    return client_read(users_file, &users) == 0 && has_prefix(users, "*\n");
}

static bool may_have_reserved_gpus(void)
{
    char pattern[CLIENT_PATH_SIZE];
    glob_t found = {0};
    bool reserved = glob(client_path(pattern, "gpus/*/users"), GLOB_ERR, NULL, &found) != 0;
    for (size_t i = 0; !reserved && i < found.gl_pathc; i++)
        reserved = !is_for_everyone(found.gl_pathv[i]);
    globfree(&found);
    return reserved;
}

static int check_word(const char *word, bool as_root, struct refusal *why)
{
    char allowed[REQUEST_TEXT_SIZE];
    if (!request_word_has(word, WORD_FOR_CONTAINER))
        return REFUSE(why, EPERM, REQUEST_ANNOTATION " takes %s, not '%.*s'",
                      request_list_words(WORD_FOR_CONTAINER, allowed),
                      (int)MIN(strcspn(word, " "), 40), word);
    /* The daemon gives an admin any GPU that it names. */
    if (as_root && request_word_is(word, "on") && may_have_reserved_gpus())
        return REFUSE(why, EPERM,
                      "on= could name a GPU that is kept for other users; leave it out, or "
                      "allocate first and use --device");
    return 0;
}

int annotation_check(const json_t *annotation, bool as_root, struct refusal *why)
{
    const char *words = json_string_value(annotation);
    for (size_t i = 0; words && i < json_string_length(annotation); i++)
        if (words[i] < ' ' || words[i] > '~')
            return REFUSE(why, EINVAL, REQUEST_ANNOTATION " must be one line of plain ASCII");
    if (!words || !words[strspn(words, " ")])
        return REFUSE(why, EINVAL, REQUEST_ANNOTATION " is blank (is a variable unset?)");
    int error = 0;
    for (; !error && *(words += strspn(words, " ")); words += strcspn(words, " "))
        error = check_word(words, as_root, why);
    return error;
}
