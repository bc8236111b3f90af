#include "systemd.h"

#include <sys/socket.h>
#include <systemd/sd-daemon.h>

/* The socket that systemctl uses as root. Unlike the system bus it needs no dbus-daemon. */
#define ADDRESS "unix:path=/run/systemd/private"
#define MANAGER_PATH "/org/freedesktop/systemd1"
#define MANAGER "org.freedesktop.systemd1.Manager"

static int on_job_removed(sd_bus_message *message, void *context, sd_bus_error *unused)
{
    struct systemd *systemd = context;
    const char *unit, *result;
    if (sd_bus_message_read(message, "uoss", NULL, NULL, &unit, &result) > 0)
        systemd->on_job(systemd->context, unit, result);
    return 0;
}

static int open_bus(struct systemd *systemd)
{
    int error = sd_bus_new(&systemd->bus);
    if (error >= 0)
        error = sd_bus_set_address(systemd->bus, ADDRESS);
    if (error >= 0)
        error = sd_bus_start(systemd->bus);
    if (error >= 0)
        error = sd_bus_attach_event(systemd->bus, systemd->loop, 0);
    if (error >= 0)
        error = sd_bus_match_signal(systemd->bus, NULL, NULL, MANAGER_PATH, MANAGER, "JobRemoved",
                                    on_job_removed, systemd);
    return MIN(error, 0);
}

/* In another pid namespace, our numbers would name other processes to it. */
static bool peer_is_our_init(sd_bus *bus)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    return getsockopt(sd_bus_get_fd(bus), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.pid == 1;
}

bool systemd_is_connected(const struct systemd *systemd)
{
    return systemd->bus && sd_bus_is_open(systemd->bus) > 0;
}

int systemd_connect(struct systemd *systemd, struct refusal *why)
{
    if (systemd_is_connected(systemd))
        return 0;
    systemd_disconnect(systemd);
    if (sd_booted() <= 0)
        return REFUSE(why, ENOTSUP, "cannot contain: this host does not run systemd");
    int error = open_bus(systemd);
    if (error)
        error = REFUSE(why, EAGAIN, "cannot contain: cannot reach systemd: %s", strerror(-error));
    else if (!peer_is_our_init(systemd->bus))
        error = REFUSE(why, ENOTSUP, "cannot contain: gpufs is not in systemd's pid namespace");
    if (error)
        systemd_disconnect(systemd);
    return error;
}

/* Without a flush, which would wait. */
void systemd_disconnect(struct systemd *systemd)
{
    systemd->bus = sd_bus_close_unref(systemd->bus);
}

/* As in a login, only the user's slice limits the number of threads, and a process that runs out of
 * memory does not take the others with it. */
static int append_properties(const struct systemd *systemd, const struct scope *scope,
                             sd_bus_message *message)
{
    int error = sd_bus_message_open_container(message, SD_BUS_TYPE_ARRAY, "(sv)");
    if (error >= 0)
        error = sd_bus_message_append(message, "(sv)(sv)(sv)(sv)(sv)", "Description", "s",
                                      scope->description, "Slice", "s", scope->slice, "PIDs", "au",
                                      1, (uint32_t)scope->pid, "CollectMode", "s",
                                      "inactive-or-failed", "TasksMax", "t", UINT64_MAX);
    if (error >= 0 && !systemd->lacks_oom_policy)
        error = sd_bus_message_append(message, "(sv)", "OOMPolicy", "s", "continue");
    return error < 0 ? error : sd_bus_message_close_container(message);
}

int systemd_start_scope(struct systemd *systemd, const struct scope *scope,
                        sd_bus_message_handler_t on_answer, void *context, sd_bus_slot **call)
{
    sd_bus_message *message = NULL;
    int error = sd_bus_message_new_method_call(systemd->bus, &message, NULL, MANAGER_PATH, MANAGER,
                                               "StartTransientUnit");
    if (error >= 0)
        error = sd_bus_message_append(message, "ss", scope->unit, "fail");
    if (error >= 0)
        error = append_properties(systemd, scope, message);
    if (error >= 0)
        error = sd_bus_message_append(message, "a(sa(sv))", 0);
    if (error >= 0)
        error = sd_bus_call_async(systemd->bus, call, message, on_answer, context, 0);
    sd_bus_message_unref(message);
    return MIN(error, 0);
}

bool systemd_is_worth_asking_again(struct systemd *systemd, const sd_bus_error *error)
{
    /* Before version 253 a scope has no such property, and never stops for that reason. */
    if (sd_bus_error_has_name(error, SD_BUS_ERROR_PROPERTY_READ_ONLY) && error->message &&
        strstr(error->message, "OOMPolicy"))
        return systemd->lacks_oom_policy = true;
    /* The first two come from a connection that broke or is silent. */
    return sd_bus_error_has_names(error, SD_BUS_ERROR_NO_REPLY, SD_BUS_ERROR_TIMEOUT,
                                  "org.freedesktop.systemd1.UnitExists");
}
