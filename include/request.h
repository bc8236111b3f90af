/* The lines that callers write, and the quantities in them.
 * Every parser returns 0, or with a sentence in `why` -EINVAL, or -ENODEV for a GPU number that no
 * host has. None allocates. */
#pragma once

#include "gpu_set.h"
#include "refusal.h"

#include <sys/types.h>

enum {
    SESSION_ID_SIZE = 129,
    USER_NAME_SIZE = 128,
    COMMAND_SIZE = 96,
    SLOTS_MAX = 256,
    REQUEST_TEXT_SIZE = 1640,
    QUANTITY_TEXT_SIZE = 32,
    TYPED_TIME_SIZE = 40,
    PID_SELF = -1,
};

/* Fractions of a GPU are counted in billionths. */
#define WHOLE_GPU UINT64_C(1000000000)

static inline double as_cards(uint64_t billionths)
{
    return (double)billionths / WHOLE_GPU;
}

enum request_kind { REQUEST_WHOLE, REQUEST_SHARE, REQUEST_SLOTS };
enum slot_policy { POLICY_PACK, POLICY_SPREAD, POLICY_FILL };
enum priority { PRIORITY_NORMAL, PRIORITY_HIGH, PRIORITY_LOW }; /* the database stores these */

/* With CONTAIN_AUTO, the configuration decides. */
enum contain_wish { CONTAIN_NOT, CONTAIN_AUTO, CONTAIN_ALWAYS };

/* What a request asks of the hardware. */
struct demand {
    enum request_kind kind;
    uint64_t amount; /* GPUs, billionths of one GPU, or slots */
    enum slot_policy policy;
    uint64_t memory; /* bytes; 0 for any */
    int vendor;      /* enum vendor; -1 for any */
    int numa;        /* -1 for any */
    char arch[24];   /* lower case; empty for any */
    char model[64];
    struct gpu_set on; /* empty for any */
};

struct request {
    char id[SESSION_ID_SIZE];
    struct demand demand;
    int64_t lease;        /* 0 if none is named */
    int64_t wait;         /* 0 to fail at once, NEVER to wait without limit */
    pid_t pid;            /* 0, PID_SELF, or a number as the writer knows it */
    bool pid_is_ancestor; /* of the writer, and then it may be any user's */
    bool binds_cgroup;    /* that of the writer; `pid` is then PID_SELF */
    enum contain_wish contain;
    /* As typed, so that a repetition of start=+2h is the same request. Empty if not given. */
    char start[TYPED_TIME_SIZE], until[TYPED_TIME_SIZE];
    enum priority priority;
    char in[SESSION_ID_SIZE]; /* the session to take the slots out of, or empty */
    char user[USER_NAME_SIZE];
    char command[COMMAND_SIZE]; /* a user's bytes; no part of request_format() */
    bool must_be_new;
    bool release; /* `release ID`, written to a slot */
};

/* `line` is trimmed and not empty, and is cut up in place. On failure request->id is still set if
 * the line had a valid one. */
int request_parse(char *line, struct request *request, struct refusal *why);
int request_parse_slot(char *line, struct request *request, struct refusal *why);
/* For what request_format() gave. The request gets a made-up id. */
int request_parse_stored(const char *text, struct request *request);

/* The request's words, except its id, `user`, `command`, `new` and `contain=auto`. Requests that
 * mean the same give the same text, and request_parse() reads it back after an id. */
void request_format(const struct request *request, char text[REQUEST_TEXT_SIZE]);

enum word_flag {
    WORD_FOR_SLOT = 1,      /* a slot's file takes it, and not only `allocate` */
    WORD_FOR_CONTAINER = 2, /* harmless from an annotation's unknown author, even written by root */
    WORD_BINDS_PROCESS = 4, /* it tells of the process, so gpufs-run refuses it from its user */
};

/* `text` starts with `NAME` or `NAME=value` in any letter case, which may end at a blank. A word
 * that does not exist has no flag. */
bool request_word_is(const char *text, const char *name);
bool request_word_has(const char *text, enum word_flag flag);

/* The first of `words` that has this name, or NULL. */
const char *request_find_word(const char *words, const char *name);

/* The words with this flag, for a sentence: those that need a value first. Returns `text`. */
const char *request_list_words(enum word_flag flag, char text[REQUEST_TEXT_SIZE]);

int session_id_check(const char *id, struct refusal *why);

/* `name` is the word or key that the text was given for, to be named in the sentence. */
int parse_count(const char *name, const char *text, uint64_t least, uint64_t most, uint64_t *count,
                struct refusal *why);
int parse_billionths(const char *name, const char *text, uint64_t *billionths, struct refusal *why);
int parse_size(const char *name, const char *text, uint64_t *bytes, struct refusal *why);
int parse_duration(const char *name, const char *text, int64_t *duration, struct refusal *why);
int parse_priority(const char *text, enum priority *priority, struct refusal *why);
const char *priority_name(enum priority priority);
int parse_pid(const char *text, pid_t *pid, struct refusal *why);

/* These return `text`. A duration is exact, as "1h30m"; a size is rounded for people, as "64G". */
const char *format_count(uint64_t count, char text[QUANTITY_TEXT_SIZE]);
const char *format_duration(int64_t duration, char text[QUANTITY_TEXT_SIZE]);
const char *format_size(uint64_t bytes, char text[QUANTITY_TEXT_SIZE]);
const char *format_billionths(uint64_t billionths, char text[QUANTITY_TEXT_SIZE]);
