/* The daemon's messages: on standard error, or in the system log once it has detached. */
#pragma once

#include "basics.h"

#include <syslog.h>

/* `priority` is one of syslog's. The message is escaped, so it may quote users. */
PRINTF_LIKE(2, 3) void log_line(int priority, const char *format, ...);

void log_to_syslog(void);
