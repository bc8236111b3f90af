/* libfuse's low-level API, at the version that gpufs is written against. */
#pragma once

#define FUSE_USE_VERSION 35
#include <fuse_lowlevel.h>
