/* All that an allocator knows, as text to compare. */
#pragma once

#include "image.h"
#include "tests/unit/alloc/fixture.h"

struct snapshot {
    char exact[4096];
    char outline[2048]; /* without keys and times, which a second try changes */
};

/* Its memory, and the history and usage that it would show. */
struct snapshot snapshot_of_memory(struct alloc *alloc);

/* What an allocator finds that starts on these files, in the fixture's boot and at its time. */
struct snapshot snapshot_of_image(const struct fixture *fixture, const struct image *image);

static inline bool snapshot_equal(const struct snapshot *a, const struct snapshot *b)
{
    return strcmp(a->exact, b->exact) == 0 && strcmp(a->outline, b->outline) == 0;
}
