/* Which runtimes are installed for the whole host. */
#include "runtime_libraries.h"

#define HIP_LIBRARY "libamdhip64.so"
#define OPENCL_VENDORS "/etc/OpenCL/vendors"

struct search {
    struct sysfs sysfs;
    struct loader_cache cache;
    struct installed_runtimes *installed;
};

static bool find_hip_under(struct search *search, const char *name, char path[LIBRARY_PATH_SIZE])
{
    char folder[SYSFS_PATH_SIZE];
    (void)snprintf(folder, sizeof(folder), "/opt/%s/lib", name);
    return library_find_in(&search->sysfs, folder, HIP_LIBRARY, path);
}

/* /opt/rocm is the release that the admin chose. Of those that only stand beside it, the newest. */
static bool find_hip(struct search *search, char path[LIBRARY_PATH_SIZE])
{
    if (find_hip_under(search, "rocm", path) ||
        library_find(&search->sysfs, &search->cache, HIP_LIBRARY, path))
        return true;
    AUTO_LISTING struct listing names = sysfs_list(&search->sysfs, "/opt");
    for (size_t i = names.count; i-- > 0;) {
        const char *name = names.entries[i]->d_name;
        if (strncmp(name, "rocm-", strlen("rocm-")) == 0 && find_hip_under(search, name, path))
            return true;
    }
    return false;
}

/* AMD's packages record it beside lib/, as "6.4.1-83". Distributions' packages do not. */
static void read_rocm_version(struct search *search, const char *library)
{
    char path[SYSFS_PATH_SIZE], *version = search->installed->rocm_version;
    const char *name = strrchr(library, '/');
    (void)snprintf(path, sizeof(path), "%.*s/../.info/version", name ? (int)(name - library) : 0,
                   library);
    if (library_exists(path))
        sysfs_read_line(&search->sysfs, "", path, version, sizeof(search->installed->rocm_version));
    version[strspn(version, "0123456789.")] = '\0';
}

/* An .icd file names one library, by path or for the loader to find, and may outlive it. */
static void take_opencl_driver(struct search *search, const char *file)
{
    static const char *const drivers[VENDOR_COUNT] = {
        [VENDOR_AMD] = "libamdocl64",
        [VENDOR_NVIDIA] = "libnvidia-opencl",
        [VENDOR_INTEL] = "libigdrcl",
    };
    char path[SYSFS_PATH_SIZE], library[LIBRARY_PATH_SIZE];
    const char *suffix = strrchr(file, '.');
    (void)snprintf(path, sizeof(path), OPENCL_VENDORS "/%s", file);
    if (!suffix || strcmp(suffix, ".icd") != 0 || !library_exists(path))
        return;
    sysfs_read_line(&search->sysfs, OPENCL_VENDORS, file, library, sizeof(library));
    for (size_t vendor = 0; vendor < VENDOR_COUNT; vendor++) {
        char *found = search->installed->libraries[vendor][RUNTIME_OPENCL];
        if (*found || !strstr(library, drivers[vendor]))
            continue;
        if (*library != '/')
            library_find(&search->sysfs, &search->cache, library, found);
        else if (library_exists(library))
            memcpy(found, library, sizeof(library));
    }
}

int runtimes_find_installed(struct installed_runtimes *installed)
{
    *installed = (struct installed_runtimes){0};
    struct search search = {.installed = installed};
    search.cache = loader_cache_read(&search.sysfs);

    char(*libraries)[LIBRARY_PATH_SIZE] = installed->libraries[0];
    if (find_hip(&search, libraries[RUNTIME_ROCM]))
        read_rocm_version(&search, libraries[RUNTIME_ROCM]);
    /* With the version, since the toolkit's stub for linking has none. */
    library_find(&search.sysfs, &search.cache, "libcuda.so.1", libraries[RUNTIME_CUDA]);
    library_find(&search.sysfs, &search.cache, "libze_intel_gpu.so", libraries[RUNTIME_LEVEL_ZERO]);
    for (size_t vendor = 1; vendor < VENDOR_COUNT; vendor++)
        memcpy(installed->libraries[vendor], libraries, sizeof(installed->libraries[vendor]));

    AUTO_LISTING struct listing files = sysfs_list(&search.sysfs, OPENCL_VENDORS);
    for (size_t i = 0; i < files.count; i++)
        take_opencl_driver(&search, files.entries[i]->d_name);
    free(search.cache.bytes);
    return search.sysfs.shortage;
}
