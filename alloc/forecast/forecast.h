/* The queue's order and the expected starts. They decide nothing. */
#pragma once

#include "alloc.h"

/* Also gives the waiters that it reaches their places. Short of memory, it reaches fewer. */
void forecast_make(const struct host *host, struct moment now, struct forecast *forecast);
