/* The waiters, a line each. */
#include "reports.h"

void report_waiter(const struct session_copy *waiter, const char *owner, FILE *out)
{
    char request[REQUEST_TEXT_SIZE];
    (void)fprintf(out, "%u %s %s %s : waits for %s\n", waiter->position, waiter->id,
                  name_as_word(owner).text, session_copy_request(waiter, request),
                  waiter->waits_for);
}

int report_queue(struct snapshot *snapshot, FILE *out)
{
    for (size_t i = 0; i < snapshot->waiter_count; i++) {
        const struct session_copy *waiter = &snapshot->sessions[i];
        report_waiter(waiter, name_in(&snapshot->names, waiter->uid), out);
    }
    return 0;
}
