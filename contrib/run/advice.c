/* A refusal advises whoever wrote the request by hand. The user of gpufs-run has options instead of
 * some words, and never sees `allocate`, so for them that advice is replaced. */
#include "run.h"

static const struct {
    const char *by_hand, *for_gpufs_run;
} phrases[] = {
    {"release a session, or use allocate with wait",
     "end one of your sessions, or leave out --no-wait to queue"},
    {"use allocate with wait", "leave out --no-wait"},
    {"add wait", "leave out --no-wait"},
    {"if the process is yours, write to one of this GPU's slots", "leave out --no-wait to queue"},
    {"exists and the request says new; pick another id",
     "exists; give --session another id, or use --name for a fresh one"},
    {"namespace; use a lease", "namespace, so gpufs-run cannot work here; write to allocate"},
    {"; use pid=self or a lease", ", so --per-rank cannot work here"},
};

static void replace(char sentence[CLIENT_SENTENCE_SIZE], const char *at, size_t length,
                    const char *text)
{
    char old[CLIENT_SENTENCE_SIZE];
    int start = (int)(at - sentence);
    SET_TEXT(old, sentence);
    (void)snprintf(sentence, CLIENT_SENTENCE_SIZE, "%.*s%s%s", start, old, text,
                   old + start + length);
}

/* The list of words is the end of its sentence. */
static void drop_own_words(char sentence[CLIENT_SENTENCE_SIZE])
{
    const char *at = strstr(sentence, "; they are ");
    while (at && (at = strchr(at, ' '))) {
        if (request_word_has(at + 1, WORD_BINDS_PROCESS))
            replace(sentence, at, 1 + strcspn(at + 1, " "), "");
        else
            at++;
    }
}

void report_refusal(char sentence[CLIENT_SENTENCE_SIZE])
{
    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        const char *at = strstr(sentence, phrases[i].by_hand);
        if (at)
            replace(sentence, at, strlen(phrases[i].by_hand), phrases[i].for_gpufs_run);
    }
    drop_own_words(sentence);
    /* The daemon names its files for a reader who is in the mount. */
    const char *advice = strstr(sentence, "see status") ?: strstr(sentence, "see calendar");
    const char *file = advice ? advice + strlen("see ") : NULL;
    if (file)
        report("%.*s%s/%s", (int)(file - sentence), sentence, client_root(), file);
    else
        report("%s", sentence);
}
