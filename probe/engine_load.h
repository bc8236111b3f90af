/* Utilisation, from how long DRM clients kept the engines busy. */
#pragma once

#include "fdinfo.h"

/* The percentage of the busiest class of engines between two samples of a device's clients. It is
 * 0 without clients, and NAN if none reports an engine both times. */
double engine_load(const struct drm_usage *before, size_t before_count,
                   const struct drm_usage *after, size_t after_count, int64_t microseconds);
