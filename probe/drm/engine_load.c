/* Utilisation, from how long DRM clients kept the engines busy. */
#include "fdinfo.h"

#include <math.h>

struct interval {
    const struct drm_usage *before, *after;
    size_t before_count, after_count;
    int64_t microseconds;
};

static const struct engine_use *earlier_use(const struct interval *interval, uint64_t client,
                                            const char *engine)
{
    for (size_t i = 0; i < interval->before_count; i++)
        if (interval->before[i].client == client)
            return drm_usage_engine(&interval->before[i], engine);
    return NULL;
}

static double client_share(const struct interval *interval, const struct drm_usage *client,
                           const char *engine)
{
    const struct engine_use *then = earlier_use(interval, client->client, engine);
    const struct engine_use *now = drm_usage_engine(client, engine);
    if (!then || !now || (now->elapsed && now->elapsed <= then->elapsed))
        return NAN;
    double elapsed = now->elapsed ? (double)(now->elapsed - then->elapsed)
                                  : (double)interval->microseconds * 1e3;
    /* The format lets a counter step back. */
    return now->busy > then->busy ? (double)(now->busy - then->busy) / elapsed / now->capacity : 0;
}

static double class_share(const struct interval *interval, const char *engine)
{
    double total = NAN;
    for (size_t i = 0; i < interval->after_count; i++) {
        double share = client_share(interval, &interval->after[i], engine);
        if (!isnan(share))
            total = isnan(total) ? share : total + share;
    }
    return total;
}

double engine_load(const struct drm_usage *before, size_t before_count,
                   const struct drm_usage *after, size_t after_count, int64_t microseconds)
{
    if (after_count == 0)
        return 0;
    const struct interval interval = {before, after, before_count, after_count, microseconds};
    double busiest = NAN;
    for (size_t i = 0; i < after_count; i++)
        for (size_t j = 0; j < after[i].engine_count; j++)
            busiest = fmax(busiest, class_share(&interval, after[i].engines[j].name));
    return busiest > 1 ? 100 : busiest * 100;
}
