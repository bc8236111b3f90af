#include "cdi.h"

#include "fs/grant/grant.h"
#include "fs/util/log.h"
#include "fs/util/paths.h"

#include <fcntl.h>
#include <sys/stat.h>

#define PREFIX "gpufs-session-"
#define SUFFIX ".json"
/* Engines read only *.json, and notice a rename only from within their folder. */
#define TEMPORARY ".gpufs-session.tmp"

struct path {
    char text[PATH_MAX + NAME_MAX];
};

static struct path path_of(const struct cdi *cdi, const char *id)
{
    struct path path;
    (void)snprintf(path.text, sizeof(path.text), "%s/" PREFIX "%s" SUFFIX, cdi->folder, id);
    return path;
}

static void withdraw(const struct cdi *cdi, const char *id)
{
    if (!*cdi->folder)
        return;
    struct path path = path_of(cdi, id);
    if (unlink(path.text) < 0 && errno != ENOENT && errno != ENOTDIR)
        log_line(LOG_ERR, "cannot remove %s: %s", path.text, strerror(errno));
}

static int write_new_file(const char *path, const char *content)
{
    size_t size = strlen(content);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (fd < 0 || fchmod(fd, 0644) < 0)
        return -errno;
    ssize_t written = write(fd, content, size);
    if (written < 0)
        return -errno;
    return (size_t)written == size ? 0 : -ENOSPC;
}

static int replace_file(const struct cdi *cdi, const char *id, const char *content)
{
    struct path temporary, path = path_of(cdi, id);
    (void)snprintf(temporary.text, sizeof(temporary.text), "%s/" TEMPORARY, cdi->folder);
    (void)unlink(temporary.text);
    int error = write_new_file(temporary.text, content);
    if (!error && rename(temporary.text, path.text) < 0)
        error = -errno;
    if (error)
        (void)unlink(temporary.text);
    return error;
}

/* Puts the session's file in place, or removes it while the session lacks a GPU. A failure leaves
 * the former file. */
static int publish(const struct cdi *cdi, const struct session *session, struct refusal *why)
{
    struct access access;
    struct refusal unused;
    if (!*cdi->folder)
        return 0;
    if (access_init(&access, cdi->host, session, NULL, &unused) < 0) {
        withdraw(cdi, session->id);
        return 0;
    }
    json_auto_t *spec = container_cdi_spec(&access);
    AUTO_FREE char *content = json_dumps(spec, JSON_INDENT(2));
    if (!content)
        return REFUSE_NO_MEMORY(why);
    int error = replace_file(cdi, session->id, content);
    if (!error)
        return 0;
    return REFUSE(why, error == -ENOSPC ? ENOSPC : EIO,
                  "the CDI file cannot be written in %s (%s); tell an admin", cdi->folder,
                  strerror(-error));
}

static int prepare(void *cdi, const struct session *before, struct session *after,
                   struct refusal *why)
{
    return changes_slots(before, after) ? publish(cdi, after, why) : 0;
}

static void abandon(void *cdi, const struct session *before, const struct session *after)
{
    struct refusal why;
    if (!changes_slots(before, after))
        return;
    withdraw(cdi, after->id);
    if (before && publish(cdi, before, &why) < 0)
        log_line(LOG_ERR, "session %s: %s", before->id, why.sentence);
}

static void follow(void *cdi, const struct session *before, const struct session *after,
                   enum change_kind kind)
{
    if (kind == CHANGE_ENDED)
        withdraw(cdi, after->id);
}

struct effect cdi_effect(struct cdi *cdi)
{
    return (struct effect){cdi, prepare, abandon, follow};
}

static bool is_leftover(const struct cdi *cdi, const char *name)
{
    size_t length = strlen(name), frame = strlen(PREFIX SUFFIX);
    if (length <= frame || !has_prefix(name, PREFIX) ||
        strcmp(name + length - strlen(SUFFIX), SUFFIX) != 0)
        return strcmp(name, TEMPORARY) == 0;
    char id[NAME_MAX + 1];
    (void)snprintf(id, sizeof(id), "%.*s", (int)(length - frame), name + strlen(PREFIX));
    return !host_session_named(cdi->host, id);
}

int cdi_rebuild(const struct cdi *cdi, struct refusal *why)
{
    const char *path = cdi->folder;
    if (!*path)
        return 0;
    int error = path_make_folder(path);
    AUTO_CLOSEDIR DIR *folder = error ? NULL : opendir(path);
    if (!folder)
        return REFUSE(why, EIO, "cannot keep CDI files in %s: %s", path,
                      strerror(error ? -error : errno));
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (is_leftover(cdi, entry->d_name))
            (void)unlinkat(dirfd(folder), entry->d_name, 0);
    FOR_EACH_SESSION(session, cdi->host) {
        int failure = publish(cdi, session, why);
        /* The former file could name a node that is now another GPU's. */
        if (failure)
            withdraw(cdi, session->id);
        error = failure ? failure : error;
    }
    return error;
}
