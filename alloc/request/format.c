/* Printing a request in its standard form, and lists of words. */
#include "words.h"

#include <inttypes.h>

PRINTF_LIKE(2, 3) static void append(char text[REQUEST_TEXT_SIZE], const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text + used, REQUEST_TEXT_SIZE - used, format, arguments);
    va_end(arguments);
}

const char *list_all_words(char text[REQUEST_TEXT_SIZE])
{
    *text = '\0';
    for (size_t i = 0; i < word_count; i++)
        append(text, "%s%s%s", i ? " " : "", request_words[i].name,
               request_words[i].example ? "=" : "");
    return text;
}

const char *request_list_words(enum word_flag flag, char text[REQUEST_TEXT_SIZE])
{
    char bare[REQUEST_TEXT_SIZE] = "";
    *text = '\0';
    for (size_t i = 0; i < word_count; i++) {
        if (request_words[i].flags & flag && request_words[i].example)
            append(text, "%s%s=", *text ? " " : "", request_words[i].name);
        else if (request_words[i].flags & flag)
            append(bare, " %s", request_words[i].name);
    }
    append(text, "%s", bare);
    return text;
}

static const char *format_exact_size(uint64_t size, char text[QUANTITY_TEXT_SIZE])
{
    const char *unit = "BKMG";
    for (; unit[1] && size % 1024 == 0; unit++)
        size /= 1024;
    (void)snprintf(text, QUANTITY_TEXT_SIZE, "%" PRIu64 "%c", size, *unit);
    return text;
}

/* Returns "" if the value was not given. The result may be `text`. */
static const char *format_value(enum value_type type, const void *member, char text[GPU_LIST_SIZE])
{
    const int *number = member;
    const int64_t *quantity = member;
    switch (type) {
    case AS_TEXT:
        return member;
    case AS_NUMBER:
        return *number >= 0 ? format_count(*number, text) : "";
    case AS_PID:
        return *number > 0 ? format_count(*number, text) : "";
    case AS_SIZE:
        return *quantity ? format_exact_size(*quantity, text) : "";
    case AS_TIME:
        return *quantity ? format_duration(*quantity, text) : "";
    case AS_POLICY:
        return *number != POLICY_PACK ? policy_names[*number] : "";
    case AS_PRIORITY:
        return *number != PRIORITY_NORMAL ? priority_name((enum priority) * number) : "";
    case AS_VENDOR:
        return *number >= 0 ? vendor_name((enum vendor) * number) : "";
    case AS_GPUS:
        return gpu_set_format(*(const struct gpu_set *)member, ',', text);
    default:
        return "";
    }
}

void request_format(const struct request *request, char text[REQUEST_TEXT_SIZE])
{
    const struct demand *demand = &request->demand;
    char buffer[GPU_LIST_SIZE];
    (void)snprintf(text, REQUEST_TEXT_SIZE, "%s=%s",
                   demand->kind == REQUEST_SLOTS ? "slots" : "gpus",
                   demand->kind == REQUEST_SHARE ? format_billionths(demand->amount, buffer)
                                                 : format_count(demand->amount, buffer));
    for (const struct word *word = request_words; word < request_words + word_count; word++) {
        const void *member = (const char *)request + word->offset;
        const char *value = format_value(word->type, member, buffer);
        if (word->type == AS_TIME && *(const int64_t *)member == NEVER)
            append(text, " %s", word->name);
        else if (word->type == AS_PID && request->binds_cgroup)
            append(text, " cgroup=self");
        else if (*value)
            append(text, " %s=%s", word->name, value);
    }
    /* Not `auto`: a request must stay the same when the configuration changes. */
    if (request->contain == CONTAIN_ALWAYS)
        append(text, " contain");
}
