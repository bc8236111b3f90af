/* Opening a file, which takes its content. */
#pragma once

#include "handle.h"

/* Answers `request`: at once, or within a second if the content needs the hardware. */
void opening_start(fuse_req_t request, fuse_ino_t id, int access);

/* For a handle whose open is not yet answered. It may close the handle. */
void opening_continue(struct handle *handle);

void opening_release(struct daemon *daemon, struct handle *handle);
