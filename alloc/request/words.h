/* The words of a request: one table, by which they are parsed, printed and listed. */
#pragma once

#include "request.h"

/* How request_format() prints a member of struct request, and the value that it leaves out. */
enum value_type {
    AS_NOTHING,
    AS_TEXT,     /* char[]; empty */
    AS_NUMBER,   /* int; below 0 */
    AS_PID,      /* pid_t; 0 and PID_SELF */
    AS_SIZE,     /* uint64_t; 0 */
    AS_TIME,     /* int64_t; 0. NEVER is the word alone */
    AS_POLICY,   /* enum slot_policy; POLICY_PACK */
    AS_PRIORITY, /* enum priority; PRIORITY_NORMAL */
    AS_VENDOR,   /* int; below 0 */
    AS_GPUS,     /* struct gpu_set; empty */
};

struct word {
    const char *name;
    const char *example; /* NULL if the word may stand without a value */
    unsigned flags;      /* enum word_flag */
    int (*parse)(char *value, struct request *request, struct refusal *why);
    enum value_type type;
    size_t offset;
};

enum { WORDS_MAX = 32 };

/* In the order in which they are printed and listed. */
extern const struct word request_words[];
extern const size_t word_count;
extern const char *const policy_names[];

/* The word that the text begins with, or NULL. */
const struct word *find_word(const char *text);
/* Returns `text`. */
const char *list_all_words(char text[REQUEST_TEXT_SIZE]);
