/* Counts, fractions, sizes and times, as people type and read them. */
#include "request.h"

#include <ctype.h>
#include <inttypes.h>
#include <limits.h>

#define DURATION_MAX (36500 * DAY)
#define SIZE_MAX_BYTES (UINT64_C(1) << 50)

struct unit {
    const char *names; /* each between blanks */
    uint64_t factor;
};

static const struct unit size_units[] = {
    {" b ", 1},
    {" k kb ki kib ", 1024},
    {" m mb mi mib ", MIB},
    {" g gb gi gib ", GIB},
    {" t tb ti tib ", 1024 * GIB},
    {NULL, 0},
};

static const struct unit time_units[] = {
    {" ms ", MILLISECOND},
    {" s sec secs second seconds ", SECOND},
    {" m min mins minute minutes ", MINUTE},
    {" h hr hrs hour hours ", HOUR},
    {" d day days ", DAY},
    {" w week weeks ", 7 * DAY},
    {NULL, 0},
};

struct decimal {
    uint64_t whole, billionths;
};

/* Digits past the ninth decimal are cut, so that a third, as programs print it, is one slot of
 * three. A number above 0 is never cut to 0. */
static bool take_decimal(const char **text, struct decimal *number)
{
    const char *at = *text;
    size_t digits = 0;
    *number = (struct decimal){0};
    for (; isdigit((unsigned char)*at); at++, digits++)
        number->whole = MIN(number->whole * 10 + (uint64_t)(*at - '0'), UINT64_MAX / 16);
    if (*at == '.') {
        bool finer = false;
        uint64_t place = WHOLE_GPU / 10;
        for (at++; isdigit((unsigned char)*at); at++, digits++, place /= 10) {
            number->billionths += place * (uint64_t)(*at - '0');
            finer |= place == 0 && *at != '0';
        }
        number->billionths += finer && number->billionths == 0;
    }
    *text = at;
    return digits > 0;
}

/* Returns the unit's factor, or 0. */
static uint64_t take_unit(const char **text, const struct unit *units)
{
    const char *at = *text + strspn(*text, BLANKS);
    int length = 0;
    while (length < 12 && isalpha((unsigned char)at[length]))
        length++;
    char name[16];
    (void)snprintf(name, sizeof(name), " %.*s ", length, at);
    *text = at + length + strspn(at + length, BLANKS);
    while (units->names && !strcasestr(units->names, name))
        units++;
    return units->factor;
}

/* The result is capped at 2^62: above every limit, and low enough that a sum cannot overflow. */
static uint64_t scale(struct decimal number, uint64_t factor)
{
    long double value = (long double)number.whole * factor +
                        (long double)number.billionths * factor / WHOLE_GPU + 0.5L;
    return value < 0x1p62L ? (uint64_t)value : UINT64_C(1) << 62;
}

static bool is_bare_number(const char *text)
{
    struct decimal number;
    return take_decimal(&text, &number) && !*text;
}

int parse_count(const char *name, const char *text, uint64_t least, uint64_t most, uint64_t *count,
                struct refusal *why)
{
    struct decimal number;
    const char *rest = text;
    if (!take_decimal(&rest, &number) || *rest || strchr(text, '.') || number.whole < least ||
        number.whole > most)
        return REFUSE(why, EINVAL,
                      "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%.40s'", name,
                      least, most, text);
    *count = number.whole;
    return 0;
}

int parse_billionths(const char *name, const char *text, uint64_t *billionths, struct refusal *why)
{
    struct decimal number;
    const char *rest = text;
    if (!take_decimal(&rest, &number) || *rest)
        return REFUSE(why, EINVAL, "%s takes a number such as 2 or 0.25, not '%.40s'", name, text);
    *billionths = MIN(number.whole, WHOLE_GPU) * WHOLE_GPU + number.billionths;
    return 0;
}

int parse_size(const char *name, const char *text, uint64_t *bytes, struct refusal *why)
{
    struct decimal number;
    const char *rest = text;
    *bytes = 0;
    if (strcmp(text, "0") == 0)
        return 0;
    if (is_bare_number(text))
        return REFUSE(why, EINVAL, "%s=%.20s needs a unit, such as %.20sG or %.20sM", name, text,
                      text, text);
    uint64_t factor = take_decimal(&rest, &number) ? take_unit(&rest, size_units) : 0;
    if (!factor || *rest)
        return REFUSE(why, EINVAL, "%s takes a size such as 24G or 512M, not '%.40s'", name, text);
    *bytes = scale(number, factor);
    if (*bytes > SIZE_MAX_BYTES)
        return REFUSE(why, EINVAL, "%s can be at most 1024T, not '%.40s'", name, text);
    return 0;
}

int parse_duration(const char *name, const char *text, int64_t *duration, struct refusal *why)
{
    *duration = 0;
    if (strcmp(text, "0") == 0)
        return 0;
    if (is_bare_number(text))
        return REFUSE(why, EINVAL, "%s=%.20s needs a unit, such as %.20ss, %.20sm or %.20sh", name,
                      text, text, text, text);
    const char *rest = text;
    do {
        struct decimal number;
        uint64_t factor = take_decimal(&rest, &number) ? take_unit(&rest, time_units) : 0;
        if (!factor)
            return REFUSE(why, EINVAL, "%s takes a time such as 90m, 1h30m or 2d, not '%.40s'",
                          name, text);
        *duration += (int64_t)scale(number, factor);
        if (*duration > DURATION_MAX)
            return REFUSE(why, EINVAL, "%s can be at most 36500d, not '%.40s'", name, text);
    } while (*rest);
    *duration = roundup(*duration, MILLISECOND);
    return 0;
}

int parse_pid(const char *text, pid_t *pid, struct refusal *why)
{
    uint64_t number;
    if (strcasecmp(text, "self") == 0)
        *pid = PID_SELF;
    else if (parse_count("pid", text, 1, INT_MAX, &number, why) == 0)
        *pid = (pid_t)number;
    else
        return REFUSE(why, EINVAL, "pid takes a process id or 'self', not '%.40s'", text);
    return 0;
}

const char *priority_name(enum priority priority)
{
    static const char *const names[] = {"normal", "high", "low"};
    return names[priority];
}

int parse_priority(const char *text, enum priority *priority, struct refusal *why)
{
    for (*priority = PRIORITY_NORMAL; *priority <= PRIORITY_LOW; ++*priority)
        if (strcasecmp(text, priority_name(*priority)) == 0)
            return 0;
    *priority = PRIORITY_NORMAL;
    return REFUSE(why, EINVAL, "priority is high, normal or low, not '%.40s'", text);
}

const char *format_count(uint64_t count, char text[QUANTITY_TEXT_SIZE])
{
    (void)snprintf(text, QUANTITY_TEXT_SIZE, "%" PRIu64, count);
    return text;
}

const char *format_duration(int64_t duration, char text[QUANTITY_TEXT_SIZE])
{
    static const struct {
        const char *name;
        int64_t length;
    } units[] = {{"d", DAY}, {"h", HOUR}, {"m", MINUTE}, {"s", SECOND}, {"ms", MILLISECOND}};
    size_t used = 0;
    (void)snprintf(text, QUANTITY_TEXT_SIZE, "0s");
    for (size_t i = 0; i < COUNT_OF(units); i++) {
        if (duration >= units[i].length)
            used += (size_t)snprintf(text + used, QUANTITY_TEXT_SIZE - used, "%" PRId64 "%s",
                                     duration / units[i].length, units[i].name);
        duration %= units[i].length;
    }
    return text;
}

const char *format_size(uint64_t bytes, char text[QUANTITY_TEXT_SIZE])
{
    uint64_t tenths = (bytes + GIB / 20) / (GIB / 10);
    if (bytes < 1000 * MIB)
        (void)snprintf(text, QUANTITY_TEXT_SIZE, "%" PRIu64 "M", (bytes + MIB / 2) / MIB);
    else if (tenths % 10 == 0)
        (void)snprintf(text, QUANTITY_TEXT_SIZE, "%" PRIu64 "G", tenths / 10);
    else
        (void)snprintf(text, QUANTITY_TEXT_SIZE, "%.1fG", (double)tenths / 10);
    return text;
}

const char *format_billionths(uint64_t billionths, char text[QUANTITY_TEXT_SIZE])
{
    int length = snprintf(text, QUANTITY_TEXT_SIZE, "%" PRIu64 ".%09" PRIu64,
                          billionths / WHOLE_GPU, billionths % WHOLE_GPU);
    while (text[length - 1] == '0')
        length--;
    text[text[length - 1] == '.' ? length - 1 : length] = '\0';
    return text;
}
