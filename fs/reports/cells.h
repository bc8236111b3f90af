/* Figures for people. Each format_ function returns `text`, or a constant. */
#pragma once

#include "fs/util/text.h"
#include "gpu_set.h"
#include "request.h"
#include "snapshot.h"

enum { SCREEN_WIDTH = 100 };

/* Local time: the hour within the last day, and else the day. */
const char *format_since(int64_t wall, struct moment now, char text[TIME_TEXT_SIZE]);
/* Local time, with the day unless that is today. */
const char *format_start(int64_t wall, struct moment now, char text[TIME_TEXT_SIZE]);
/* In its two largest units. */
const char *format_roughly(int64_t duration, char text[QUANTITY_TEXT_SIZE]);
/* These two give "-" for NAN. */
const char *format_memory(double bytes, char text[QUANTITY_TEXT_SIZE]);
const char *format_percent(double percent, char text[QUANTITY_TEXT_SIZE]);
/* Their numbers, or how many they are if that is much shorter. */
const char *format_gpus(struct gpu_set gpus, char text[GPU_LIST_SIZE]);
/* A long name such as SSSD's `ann@ad.example.edu` as `ann@...`, to leave room for the rest. */
struct name_word short_name(struct snapshot *snapshot, uid_t uid);
