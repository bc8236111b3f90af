/* The times of start= and until=, as people type them. */
#include "internal.h"

#include <ctype.h>

#define FURTHEST (3650 * DAY)

struct typed_time {
    struct tm date; /* with the time of day */
    bool has_day, has_weekday, has_zone;
    int days_ahead;
    long zone; /* seconds east of UTC */
};

/* Moves on over one of the formats, if one matches. */
static bool take(const char **text, struct tm *date, const char *const *formats)
{
    for (; *formats; formats++) {
        struct tm tried = *date;
        const char *rest = strptime(*text, *formats, &tried);
        if (rest) {
            *date = tried;
            *text = rest;
            return true;
        }
    }
    return false;
}

#define FORMATS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* A day with its year last is left out: 5/1/2027 means different days to different people. */
static bool take_day(const char **text, struct typed_time *typed)
{
    bool is_tomorrow = has_prefix(*text, "tomorrow");
    if ((typed->has_weekday = take(text, &typed->date, FORMATS("%a"))))
        return true;
    if (!is_tomorrow && !has_prefix(*text, "today"))
        return strspn(*text, DIGITS) == 4 &&
               take(text, &typed->date, FORMATS("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d"));
    *text += strlen(is_tomorrow ? "tomorrow" : "today");
    typed->days_ahead = is_tomorrow;
    return true;
}

static bool take_clock_time(const char **text, struct typed_time *typed)
{
    if (take(text, &typed->date, FORMATS("noon")))
        typed->date.tm_hour = 12;
    else if (!take(text, &typed->date,
                   FORMATS("%I:%M:%S%p", "%I:%M%p", "%I%p", "%H:%M:%S", "%H:%M")))
        return false;
    if (**text == '.' && isdigit((unsigned char)(*text)[1]))
        *text += 1 + strspn(*text + 1, DIGITS);
    struct tm zone = {0};
    typed->has_zone = take(text, &zone, FORMATS("z", "utc", "gmt", "%z"));
    typed->zone = zone.tm_gmtoff;
    return true;
}

/* Returns how many moments have that date and time in the daemon's zone, with the first in *found.
 */
static int find_local(const struct tm *date, time_t *found)
{
    int count = 0;
    for (int is_summer = 1; is_summer >= 0; is_summer--) {
        struct tm tried = *date;
        tried.tm_isdst = is_summer;
        time_t seconds = mktime(&tried);
        if (seconds == -1 || tried.tm_hour != date->tm_hour || tried.tm_min != date->tm_min ||
            (count > 0 && seconds == *found))
            continue;
        *found = count++ ? MIN(*found, seconds) : seconds;
    }
    return count;
}

static int on_day(struct typed_time typed, int days_later, int64_t *time)
{
    typed.date.tm_mday += days_later;
    time_t seconds = timegm(&typed.date) - typed.zone;
    int count = typed.has_zone ? 1 : find_local(&typed.date, &seconds);
    *time = seconds * SECOND;
    return count;
}

static void fill_in_day(struct typed_time *typed, int64_t wall)
{
    time_t seconds = wall / SECOND + typed->zone;
    struct tm today;
    (typed->has_zone ? gmtime_r : localtime_r)(&seconds, &today);
    typed->date.tm_year = today.tm_year;
    typed->date.tm_mon = today.tm_mon;
    typed->date.tm_mday = today.tm_mday;
    if (typed->has_weekday)
        typed->days_ahead = (typed->date.tm_wday - today.tm_wday + 7) % 7;
}

/* A time of day or a weekday is the next one after `after`. */
static int read_time(const char *word, const char *text, int64_t now, int64_t after, int64_t *time,
                     struct refusal *why)
{
    struct typed_time typed = {0};
    const char *rest = strcmp(text, "midnight") == 0 ? "0:00" : text;
    typed.has_day = take_day(&rest, &typed);
    rest += typed.has_day && *rest && strchr("t ,@-", *rest);
    if (strcmp(rest, "midnight") == 0)
        return REFUSE(
            why, EINVAL,
            "%s=%s could be its beginning or its end; write 00:00 of the day that you mean", word,
            text);
    if (((*rest || !typed.has_day) && !take_clock_time(&rest, &typed)) || *rest)
        return REFUSE(why, EINVAL,
                      "%s takes a time such as +2h, 09:00, friday or, with the year first, "
                      "2027-01-05T09:00; not '%s'",
                      word, text);
    if (typed.date.tm_mday == 0)
        fill_in_day(&typed, typed.has_day && !typed.has_weekday ? now : after);
    struct tm checked = typed.date;
    (void)timegm(&checked);
    if (checked.tm_mon != typed.date.tm_mon)
        return REFUSE(why, EINVAL, "%s=%s: that month has no such day", word, text);
    int count = on_day(typed, typed.days_ahead, time);
    if ((!typed.has_day || typed.has_weekday) && *time + (count > 1 ? HOUR : 0) <= after)
        count = on_day(typed, typed.has_weekday ? 7 : 1, time);
    if (count != 1)
        return REFUSE(
            why, EINVAL, "%s=%s %s, since summer time %s then; add a zone, as in 02:30+01:00", word,
            text, count ? "comes twice" : "does not exist here", count ? "ends" : "begins");
    return 0;
}

static int resolve(const char *word, const char *joined, int64_t now, int64_t after, int64_t *time,
                   struct refusal *why)
{
    char shown[LOCAL_TIME_SIZE], text[TYPED_TIME_SIZE];
    /* The request has these in place of the blanks that were typed. */
    SET_TEXT(text, joined);
    for (char *blank; (blank = strchr(text, '_'));)
        *blank = ' ';
    int error = 0;
    *time = 0;
    if (*text == '+' && text[1] != '0' && text[1] && !text[1 + strspn(text + 1, DIGITS)])
        return REFUSE(why, EINVAL, "%s=%s needs a unit, such as %sm or %sh", word, text, text,
                      text);
    if (*text == '+')
        error = parse_duration(word, text + 1, time, why);
    if (*text == '+' || strcmp(text, "now") == 0)
        *time += now;
    else
        error = read_time(word, text, now, after, time, why);
    if (!error && *time < now)
        return REFUSE(why, EINVAL, "%s=%s is in the past: here it is %s", word, text,
                      format_local_time(now, shown));
    if (!error && *time > now + FURTHEST)
        return REFUSE(why, EINVAL, "%s=%s is more than ten years away", word, text);
    return error;
}

int period_resolve(const struct request *request, int64_t now, struct period *period,
                   struct refusal *why)
{
    *period = (struct period){0};
    if (!*request->start && !*request->until)
        return 0;
    tzset();
    int error =
        *request->start ? resolve("start", request->start, now, now, &period->start, why) : 0;
    int64_t from = period->start ? period->start : now;
    period->until = from + request->lease;
    if (!error && *request->until)
        error = resolve("until", request->until, now, from, &period->until, why);
    if (!error && period->until <= from)
        return REFUSE(why, EINVAL, "until=%s must be after %s", request->until,
                      period->start ? "the start" : "now");
    return error;
}

const char *format_local_time(int64_t wall, char text[LOCAL_TIME_SIZE])
{
    time_t seconds = wall / SECOND;
    struct tm date;
    localtime_r(&seconds, &date);
    (void)strftime(text, LOCAL_TIME_SIZE,
                   date.tm_gmtoff ? "%Y-%m-%dT%H:%M:%S%z" : "%Y-%m-%dT%H:%M:%SZ", &date);
    return text;
}
