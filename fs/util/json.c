#include "json.h"

#include "text.h"

#include <errno.h>
#include <math.h>

json_t *json_append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

json_t *json_text(const char *text)
{
    char safe[2048];
    json_t *string = *text ? json_string(text) : json_null();
    return string ? string : json_string(ESCAPED(text, safe));
}

json_t *json_figure(double figure)
{
    if (!isfinite(figure))
        return json_null();
    return figure == floor(figure) && fabs(figure) < 0x1p62 ? json_integer((json_int_t)figure)
                                                            : json_real(figure);
}

int json_print(json_t *value, size_t flags, FILE *out)
{
    int failed = json_dumpf(value, out, flags | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    json_decref(value);
    return failed ? -ENOMEM : 0;
}
