/* A refusal advises whoever wrote the request by hand. The user of gpufs-run has options instead of
 * some words, and never sees `allocate`, so for them that advice is replaced. The daemon does that,
 * so that `errors` has the very sentence that gpufs-run prints. */
#include "handlers.h"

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

static void replace(struct refusal *why, const char *at, size_t length, const char *text)
{
    struct refusal old = *why;
    int start = (int)(at - why->sentence);
    refusal_set(why, "%.*s%s%s", start, old.sentence, text, old.sentence + start + length);
}

/* The list of words is the end of its sentence. */
static void drop_own_words(struct refusal *why)
{
    const char *at = strstr(why->sentence, "; they are ");
    while (at && (at = strchr(at, ' '))) {
        if (request_word_has(at + 1, WORD_BINDS_PROCESS))
            replace(why, at, 1 + strcspn(at + 1, " "), "");
        else
            at++;
    }
}

void advise_writer(const struct command *command, struct refusal *why)
{
    if (!caller_is_named(command->writer, "gpufs-run"))
        return;
    for (size_t i = 0; i < COUNT_OF(phrases); i++) {
        const char *at = strstr(why->sentence, phrases[i].by_hand);
        if (at)
            replace(why, at, strlen(phrases[i].by_hand), phrases[i].for_gpufs_run);
    }
    drop_own_words(why);
}
