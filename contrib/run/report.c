/* What gpufs-run tells its user. */
#include "run.h"

enum { MESSAGE_SIZE = 2560, ESCAPE_LENGTH = 4 };

void report(const char *format, ...)
{
    char message[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    char shown[MESSAGE_SIZE * ESCAPE_LENGTH];
    size_t length = 0;
    for (const unsigned char *byte = (const unsigned char *)message; *byte; byte++) {
        if (*byte >= ' ' && *byte <= '~')
            shown[length++] = (char)*byte;
        else
            length += (size_t)snprintf(shown + length, ESCAPE_LENGTH + 1, "\\x%02x", *byte);
    }
    (void)fprintf(stderr, "gpufs-run: %.*s\n", (int)length, shown);
}
