/* What an MPI launcher, or srun, tells a rank about its job on this host. */
#pragma once

#include <sys/types.h>

struct place {
    pid_t launcher;        /* the process that started all of the job's ranks on this host */
    unsigned index, count; /* among those ranks */
};

/* Returns 0, or reports why this process is no rank and returns a negative errno. */
int launcher_find_place(struct place *place);
