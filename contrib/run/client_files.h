/* The file access that the parts of the client share. Errors are negative errno values. */
#pragma once

#include "client.h"

/* Returns a descriptor that the caller closes, and that exec closes too. */
int mount_open(const char *root, const char *name, int flags);

/* Reads up to the first short read, which on a gpufs mount is the end. The caller frees *text. */
int mount_read(int fd, char **text);

/* Finds the caller's newest line about the session in `errors`. */
int mount_find_error(const char *root, const char *id, char sentence[CLIENT_SENTENCE_SIZE]);
