#include "image.h"

#include "basics.h"

#include <fcntl.h>
#include <setjmp.h>

#include <cmocka.h>

enum { SECTOR = 512 };

static const char *const suffixes[IMAGE_FILES] = {"", "-wal", "-journal"};

static const char *file_name(const char *path, int index, char name[PATH_MAX])
{
    (void)snprintf(name, PATH_MAX, "%s%s", path, suffixes[index]);
    return name;
}

int image_file_index(const char *path, const char *name)
{
    char candidate[PATH_MAX];
    for (int i = 0; name && i < IMAGE_FILES; i++)
        if (strcmp(file_name(path, i, candidate), name) == 0)
            return i;
    return -1;
}

void image_read(struct image *image, const char *path)
{
    char name[PATH_MAX];
    for (int i = 0; i < IMAGE_FILES; i++) {
        struct image_file *file = &image->files[i];
        AUTO_CLOSE int fd = open(file_name(path, i, name), O_RDONLY | O_CLOEXEC);
        file->size = fd < 0 ? 0 : (size_t)read(fd, file->bytes, IMAGE_FILE_MAX);
        assert_in_range(file->size, 0, IMAGE_FILE_MAX - 1);
    }
}

void image_write(const struct image *image, const char *path)
{
    char name[PATH_MAX];
    for (int i = 0; i < IMAGE_FILES; i++) {
        const struct image_file *file = &image->files[i];
        (void)unlink(file_name(path, i, name));
        if (file->size > 0) {
            AUTO_CLOSE int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
            assert_int_equal(write(fd, file->bytes, file->size), file->size);
        }
    }
}

void image_copy(struct image *to, const struct image *from)
{
    for (int i = 0; i < IMAGE_FILES; i++) {
        to->files[i].size = from->files[i].size;
        memcpy(to->files[i].bytes, from->files[i].bytes, from->files[i].size);
    }
}

bool image_equal(const struct image *a, const struct image *b)
{
    for (int i = 0; i < IMAGE_FILES; i++)
        if (a->files[i].size != b->files[i].size ||
            memcmp(a->files[i].bytes, b->files[i].bytes, a->files[i].size) != 0)
            return false;
    return true;
}

void image_tear(struct image *image, const struct image *older, unsigned seed)
{
    for (int i = 0; i < IMAGE_FILES; i++) {
        const struct image_file *old = &older->files[i];
        struct image_file *file = &image->files[i];
        for (size_t start = 0; start < file->size; start += SECTOR) {
            bool is_lost = rand_r(&seed) % 8 == 0;
            for (size_t at = start; is_lost && at < start + SECTOR; at++)
                file->bytes[at] = (char)(at < old->size ? old->bytes[at] : 0);
        }
    }
}
