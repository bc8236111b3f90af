#include "paths.h"

#include "text.h"

#include <errno.h>
#include <limits.h>
#include <sys/stat.h>

int path_make_parents(const char *path)
{
    char folder[PATH_MAX];
    SET_TEXT(folder, path);
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, 0755) < 0 && errno != EEXIST)
            return -errno;
        *slash = '/';
    }
    return 0;
}

int path_make_folder(const char *path)
{
    struct stat status;
    int error = path_make_parents(path);
    if (error)
        return error;
    if ((mkdir(path, 0755) < 0 && errno != EEXIST) || stat(path, &status) < 0)
        return -errno;
    return S_ISDIR(status.st_mode) ? 0 : -ENOTDIR;
}

bool path_is_under(const char *path, const char *folder)
{
    char existing[PATH_MAX], real[PATH_MAX], real_folder[PATH_MAX];
    SET_TEXT(existing, path);
    while (!realpath(existing, real)) {
        char *slash = strrchr(existing, '/');
        if (!slash)
            return false;
        *slash = '\0';
    }
    if (!realpath(folder, real_folder))
        return false;
    size_t length = strlen(real_folder);
    return length == 1 ||
           (strncmp(real, real_folder, length) == 0 && (!real[length] || real[length] == '/'));
}

uint64_t path_stamp(const char *path)
{
    struct stat status;
    if (stat(path, &status) < 0)
        return 0;
    const uint64_t facts[] = {status.st_dev,
                              status.st_ino,
                              status.st_mode,
                              (uint64_t)status.st_size,
                              (uint64_t)status.st_ctim.tv_sec,
                              (uint64_t)status.st_ctim.tv_nsec};
    return text_hash((const char *)facts, sizeof(facts));
}
