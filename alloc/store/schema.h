/* The database's format. */
#pragma once

#include <stddef.h>

enum { APPLICATION_ID = 0x67707566 /* "gpuf" */ };

/* Step N takes a database from version N to N + 1; version 0 is the empty file. A released step
 * never changes: add another, and a fixture of the new version to the tests. */
extern const char *const schema_steps[];
extern const size_t schema_version;
