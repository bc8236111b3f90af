/* The command line. */
#pragma once

#include <limits.h>
#include <stdbool.h>

enum { EXIT_USAGE = 2 };

/* Paths are absolute, since the daemon leaves its working directory. */
struct options {
    char mount_point[PATH_MAX];
    char state_path[PATH_MAX];
    char config_path[PATH_MAX];
    char cdi_dir[PATH_MAX]; /* empty for none */
    bool config_is_default;
    bool foreground;
    bool check, verify; /* these need no mount point and no state */
    bool write_config;  /* it needs no mount point */
    unsigned slots;     /* 0 if not given */
    unsigned simulate;  /* 0 for the real GPUs */
};

/* Exits for --help, --version and mistakes. */
void options_parse(int argc, char **argv, struct options *options);
