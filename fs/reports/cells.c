#include "cells.h"

#include <math.h>

enum { GPU_LIST_WIDTH = 16, NAME_WIDTH = 16 };

const char *format_since(int64_t wall, struct moment now, char text[TIME_TEXT_SIZE])
{
    time_t seconds = wall / SECOND;
    struct tm date;
    localtime_r(&seconds, &date);
    (void)strftime(text, TIME_TEXT_SIZE, now.wall - wall < DAY ? "%H:%M" : "%b %d", &date);
    return text;
}

const char *format_start(int64_t wall, struct moment now, char text[TIME_TEXT_SIZE])
{
    time_t seconds = wall / SECOND, present = now.wall / SECOND;
    struct tm date, today;
    localtime_r(&seconds, &date);
    localtime_r(&present, &today);
    bool is_today = date.tm_yday == today.tm_yday && date.tm_year == today.tm_year;
    (void)strftime(text, TIME_TEXT_SIZE, is_today ? "%H:%M" : "%Y-%m-%d %H:%M", &date);
    return text;
}

const char *format_roughly(int64_t duration, char text[QUANTITY_TEXT_SIZE])
{
    int64_t step = SECOND;
    if (duration >= HOUR)
        step = duration >= DAY ? HOUR : MINUTE;
    return format_duration(duration - duration % step, text);
}

const char *format_memory(double bytes, char text[QUANTITY_TEXT_SIZE])
{
    return isnan(bytes) ? "-" : format_size((uint64_t)bytes, text);
}

const char *format_percent(double percent, char text[QUANTITY_TEXT_SIZE])
{
    (void)snprintf(text, QUANTITY_TEXT_SIZE, "%.0f%%", percent);
    return isnan(percent) ? "-" : text;
}

const char *format_gpus(struct gpu_set gpus, char text[GPU_LIST_SIZE])
{
    if (strlen(gpu_set_format(gpus, ',', text)) > GPU_LIST_WIDTH)
        (void)snprintf(text, GPU_LIST_SIZE, "(%u GPUs)", gpu_set_count(gpus));
    return *text ? text : "-";
}

struct name_word short_name(struct snapshot *snapshot, uid_t uid)
{
    static const char mark[] = "@...";
    struct name_word name;
    SET_TEXT(name.text, name_in(&snapshot->names, uid));
    char *domain = strchr(name.text, '@');
    if (domain && strlen(name.text) > NAME_WIDTH && strlen(domain) > strlen(mark))
        memcpy(domain, mark, sizeof(mark));
    return name;
}
