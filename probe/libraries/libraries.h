/* Finding a shared library without loading it. One thread at a time may use these. Each search
 * fills in `path`, or leaves it empty. A `name` also matches with a version after it. */
#pragma once

#include "probe/sysfs/sysfs.h"
#include "runtimes.h"

/* In the dynamic loader's cache, or where there is none, in the loader's usual folders. */
bool library_find(struct shortage *shortage, const char *name, char path[LIBRARY_PATH_SIZE]);

bool library_find_in(struct shortage *shortage, const char *folder, const char *name,
                     char path[LIBRARY_PATH_SIZE]);

/* The first registered OpenCL driver that exists and has `name` in its path. */
void library_find_opencl(struct shortage *shortage, const char *name, char path[LIBRARY_PATH_SIZE]);

/* What `ldconfig -p` prints: the loader's cache, a library to a line. It is NULL without a cache,
 * and valid until the next call. */
const char *ldconfig_listing(struct shortage *shortage);

/* Searches such a listing, which may be any text, for a library of our word size that exists.
 * Public for the tests. */
bool library_find_listed(const char *listing, const char *name, char path[LIBRARY_PATH_SIZE]);
