/* Building JSON. NULL stands for "out of memory", and every function here passes it on. */
#pragma once

#include <jansson.h>

/* Takes both, and returns the array. */
json_t *json_append(json_t *array, json_t *item);

/* Null for an empty text. Bytes that are not UTF-8 become \xNN. */
json_t *json_text(const char *text);

/* Null for NAN. */
json_t *json_figure(double figure);

/* Takes the value. Returns 0 or -ENOMEM. */
int json_print(json_t *value, size_t flags, FILE *out);
