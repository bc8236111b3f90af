#include "log.h"

#include "text.h"

#include <stdarg.h>
#include <stdbool.h>

static bool detached;

void log_line(int priority, const char *format, ...)
{
    char message[1024], safe[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    if (detached)
        syslog(priority, "%s", ESCAPED(message, safe));
    else
        (void)fprintf(stderr, "gpufs: %s\n", ESCAPED(message, safe));
}

void log_to_syslog(void)
{
    openlog("gpufs", LOG_PID, LOG_DAEMON);
    detached = true;
}
