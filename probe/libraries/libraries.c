#include "libraries.h"

#define OPENCL_VENDORS "/etc/OpenCL/vendors"

static bool is_version_of(const char *file, const char *name)
{
    return has_prefix(file, name) && (file[strlen(name)] == '\0' || file[strlen(name)] == '.');
}

/* A line is "\tlibcuda.so.1 (libc6,x86-64) => /usr/lib/libcuda.so.1". The i386 libraries that games
 * bring along have no architecture after "libc6", where every 64-bit one has. */
bool library_find_listed(const char *listing, const char *name, char path[LIBRARY_PATH_SIZE])
{
    for (const char *line = listing; (line = strstr(line, PATH("\t%s", name))); line++) {
        char file[128], kind[128];
        const char *entry = PATH("%.*s", (int)strcspn(line, "\n"), line);
        if (sscanf(entry, "%127s (%127[^)]) => %255[^\n]", file, kind, path) != 3)
            continue;
        const char *comma = strchr(kind, ',');
        bool fits = sizeof(void *) < 8 || (comma && comma[1] != ' ');
        if (fits && is_version_of(file, name) && sysfs_has_type(NULL, path, S_IFREG))
            return true;
    }
    *path = '\0';
    return false;
}

bool library_find_in(struct shortage *shortage, const char *folder, const char *name,
                     char path[LIBRARY_PATH_SIZE])
{
    AUTO_CLOSEDIR DIR *directory = sysfs_open_folder(shortage, folder);
    *path = '\0';
    for (const struct dirent *entry; directory && (entry = readdir(directory));) {
        char found[LIBRARY_PATH_SIZE];
        if (!is_version_of(entry->d_name, name))
            continue;
        (void)snprintf(found, sizeof(found), "%s/%s", folder, entry->d_name);
        /* The first by name, so that the answer does not depend on the folder's order. */
        if ((!*path || strcmp(found, path) < 0) && sysfs_has_type(NULL, found, S_IFREG))
            memcpy(path, found, sizeof(found));
    }
    return *path;
}

bool library_find(struct shortage *shortage, const char *name, char path[LIBRARY_PATH_SIZE])
{
    const char *listing = ldconfig_listing(shortage);
    if (listing)
        return library_find_listed(listing, name, path);
    return library_find_in(shortage, "/usr/local/lib", name, path) ||
           library_find_in(shortage, "/usr/lib64", name, path) ||
           library_find_in(shortage, "/usr/lib", name, path);
}

/* An .icd file names one library, by path or for the loader to find, and may outlive it. */
void library_find_opencl(struct shortage *shortage, const char *name, char path[LIBRARY_PATH_SIZE])
{
    AUTO_LISTING struct listing files = sysfs_list(shortage, OPENCL_VENDORS);
    *path = '\0';
    for (size_t i = 0; i < files.count && !*path; i++) {
        char library[LIBRARY_PATH_SIZE];
        const char *file = PATH(OPENCL_VENDORS "/%s", files.entries[i]->d_name);
        const char *suffix = strrchr(file, '.');
        if (!suffix || strcmp(suffix, ".icd") != 0 || !sysfs_has_type(NULL, file, S_IFREG))
            continue; /* opening a FIFO would block */
        sysfs_read_line(shortage, file, library, sizeof(library));
        if (!strstr(library, name))
            continue;
        if (*library != '/')
            library_find(shortage, library, path);
        else if (sysfs_has_type(NULL, library, S_IFREG))
            memcpy(path, library, sizeof(library));
    }
}
