#include "cdi_file.h"

#include "fs/grant/grant.h"
#include "fs/util/paths.h"
#include "fs/util/text.h"
#include "tracker.h"

#include <fcntl.h>
#include <sys/stat.h>

#define PREFIX "gpufs-session-"
#define SUFFIX ".json"
/* Engines read only *.json, and notice a rename only from within their folder. */
#define TEMPORARY ".gpufs-session.tmp"

enum { FILE_MODE = 0644 };

struct path {
    char text[PATH_MAX + NAME_MAX];
};

static struct path path_of(const struct cdi_files *files, const char *id)
{
    struct path path;
    (void)snprintf(path.text, sizeof(path.text), "%s/" PREFIX "%s" SUFFIX, files->folder, id);
    return path;
}

static ssize_t add_to_hash(void *cookie, const char *bytes, size_t size)
{
    uint64_t *hash = cookie;
    *hash = *hash * 31 + text_hash(bytes, size);
    return (ssize_t)size;
}

int cdi_files_init(struct cdi_files *files)
{
    files->hasher = fopencookie(&files->hash, "w", (cookie_io_functions_t){.write = add_to_hash});
    if (!files->hasher)
        return -ENOMEM;
    (void)setvbuf(files->hasher, files->buffer, _IOFBF, sizeof(files->buffer));
    return 0;
}

void cdi_files_done(struct cdi_files *files)
{
    close_stream(&files->hasher);
}

/* Covers the file as it is, and all that container_cdi_spec() would put into it. That takes neither
 * memory nor a descriptor, so a file is known to be right even when those have run out. */
static uint64_t fingerprint(struct cdi_files *files, const struct access *access)
{
    files->hash = path_stamp(path_of(files, access->session->id).text);
    if (access_has_vendor(access, VENDOR_NVIDIA))
        files->hash ^= files->toolkit->stamp;
    environment_print(access, JOB_IN_CONTAINER, "", files->hasher);
    access_print_nodes(access, files->hasher);
    (void)fflush(files->hasher);
    return files->hash;
}

static bool has_content(const char *path, const char *content)
{
    struct stat status;
    size_t size = strlen(content);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_mode != (S_IFREG | FILE_MODE) ||
        status.st_uid != geteuid())
        return false;
    AUTO_FREE char *found = malloc(size + 1);
    return found && read(fd, found, size + 1) == (ssize_t)size && memcmp(found, content, size) == 0;
}

static int write_new_file(const char *path, const char *content)
{
    size_t size = strlen(content);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, FILE_MODE);
    if (fd < 0 || fchmod(fd, FILE_MODE) < 0)
        return -errno;
    ssize_t written = write(fd, content, size);
    if (written < 0)
        return -errno;
    return (size_t)written == size ? 0 : -ENOSPC;
}

static int replace_file(const char *folder, const char *path, const char *content)
{
    struct path temporary;
    (void)snprintf(temporary.text, sizeof(temporary.text), "%s/" TEMPORARY, folder);
    (void)unlink(temporary.text);
    int error = write_new_file(temporary.text, content);
    if (error == -ENOENT && !(error = path_make_folder(folder)))
        error = write_new_file(temporary.text, content);
    if (!error && rename(temporary.text, path) < 0)
        error = -errno;
    if (error)
        (void)unlink(temporary.text);
    return error;
}

int cdi_file_withdraw(const struct cdi_files *files, const char *id, struct refusal *why)
{
    struct path path = path_of(files, id);
    if (unlink(path.text) < 0 && errno != ENOENT && errno != ENOTDIR)
        return REFUSE(why, EIO, "cannot remove %s: %s", path.text, strerror(errno));
    return 0;
}

int cdi_file_publish(struct cdi_files *files, const struct session *session, struct refusal *why)
{
    struct access access;
    struct refusal unused;
    if (access_init(&access, files->host, session, NULL, &unused) < 0)
        return cdi_file_withdraw(files, session->id, why);
    json_auto_t *spec = container_cdi_spec(&access, files->toolkit);
    AUTO_FREE char *content = json_dumps(spec, JSON_INDENT(2));
    if (!content)
        return REFUSE_NO_MEMORY(why);
    struct path path = path_of(files, session->id);
    int error =
        has_content(path.text, content) ? 0 : replace_file(files->folder, path.text, content);
    if (error)
        return REFUSE(why, error == -ENOSPC ? ENOSPC : EIO,
                      "the CDI file cannot be written in %s (%s); tell an admin", files->folder,
                      strerror(-error));
    tracker_of(session)->cdi_fingerprint = fingerprint(files, &access);
    return 0;
}

int cdi_file_mend(struct cdi_files *files, const struct session *session, struct refusal *why)
{
    struct access access;
    struct refusal unused;
    if (access_init(&access, files->host, session, NULL, &unused) == 0 &&
        fingerprint(files, &access) == tracker_of(session)->cdi_fingerprint)
        return 0;
    int error = cdi_file_publish(files, session, why);
    /* The former file could name a node that is now another GPU's. */
    if (error)
        (void)cdi_file_withdraw(files, session->id, &unused);
    return error;
}

static bool is_leftover(const struct host *host, const char *name)
{
    size_t length = strlen(name), frame = strlen(PREFIX SUFFIX);
    if (length <= frame || !has_prefix(name, PREFIX) ||
        strcmp(name + length - strlen(SUFFIX), SUFFIX) != 0)
        return strcmp(name, TEMPORARY) == 0;
    char id[NAME_MAX + 1];
    (void)snprintf(id, sizeof(id), "%.*s", (int)(length - frame), name + strlen(PREFIX));
    const struct session *session = host_session_named(host, id);
    return !session || session_is_pending(session);
}

int cdi_files_clear_leftovers(const struct cdi_files *files, struct refusal *why)
{
    int error = path_make_folder(files->folder);
    AUTO_CLOSEDIR DIR *folder = error ? NULL : opendir(files->folder);
    if (!folder)
        return REFUSE(why, EIO, "cannot keep CDI files in %s: %s", files->folder,
                      strerror(error ? -error : errno));
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (is_leftover(files->host, entry->d_name))
            (void)unlinkat(dirfd(folder), entry->d_name, 0);
    return 0;
}
