#include "nodes.h"

#include "report.h"

#include <errno.h>

bool nodes_next(const char **cursor, char path[PATH_MAX])
{
    const char *line = *cursor + strspn(*cursor, "\n");
    size_t length = strcspn(line, "\n");
    (void)snprintf(path, PATH_MAX, "%.*s", (int)length, line);
    *cursor = line + length;
    return length > 0;
}

int nodes_check_present(const char *nodes)
{
    for (char path[PATH_MAX]; nodes_next(&nodes, path);)
        if (access(path, F_OK) < 0)
            return FAIL(ENODEV,
                        "%s was granted, but does not exist here; inside --isolate or a "
                        "container, no other GPU can be reached",
                        path);
    return 0;
}
