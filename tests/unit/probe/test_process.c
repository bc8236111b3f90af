/* Processes and their identity: the parsers, then real processes. */
#include "basics.h"
#include "probe/proc/proc.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define STATUS_HEAD "Name:\tUid: 0 0\nTgid:\t41\nPid:\t42\nUid:\t1000\t4294967294\t0\t7\n"
#define STAT(comm, exit_signal)                                                                    \
    "41 (" comm ") S 1 41 41 0 -1 4 10 11 12 13 14 15 16 17 20 0 1 0 987654 23 24 25 26 27 28 29 " \
    "30 31 32 33 34 35 36 37 " exit_signal " 39 40\n"

static void status_gives_process_users_and_groups(void **state)
{
    (void)state;
    struct thread_status status;
    struct group_list list = {0};
    assert_int_equal(
        thread_status_parse(STATUS_HEAD "Groups:\t4 27 \nNSpid:\t42\n", &status, &list), 0);
    assert_int_equal(status.pid, 41);
    assert_int_equal(status.real_uid, 1000);
    assert_int_equal(status.effective_uid, 4294967294);
    assert_int_equal(status.filesystem_uid, 7);
    assert_true(status.in_our_pid_namespace);
    assert_int_equal(list.count, 2);
    assert_int_equal(list.ids[0], 4);
    assert_int_equal(list.ids[1], 27);
    free(list.ids);
}

static void a_second_pid_means_another_namespace(void **state)
{
    (void)state;
    struct thread_status status;
    struct group_list list = {0};
    assert_int_equal(thread_status_parse(STATUS_HEAD "Groups:\t \nNSpid:\t42\t1\n", &status, &list),
                     0);
    assert_false(status.in_our_pid_namespace);
    assert_int_equal(list.count, 0);
    assert_int_equal(thread_status_parse(STATUS_HEAD "Groups:\t \n", &status, &list), 0);
    assert_true(status.in_our_pid_namespace);
}

static void a_partial_status_is_refused(void **state)
{
    (void)state;
    const char *texts[] = {"", STATUS_HEAD, "Tgid:\t1\nUid:\t0\nGroups:\t\n",
                           (STATUS_HEAD "Groups:\t1 4294967296\n")};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct thread_status status;
        struct group_list list = {0};
        assert_int_equal(thread_status_parse(texts[i], &status, &list), -EBADMSG);
        assert_null(list.ids);
    }
}

static void comm_cannot_shift_the_start_time(void **state)
{
    (void)state;
    uint64_t start_time = 0;
    assert_int_equal(process_start_time_parse(STAT("a) S 1 (\n) 2", "17"), &start_time), 0);
    assert_int_equal(start_time, 987654);
    assert_int_equal(process_start_time_parse(STAT("a", "-1"), &start_time), -ESRCH);
    assert_int_equal(process_start_time_parse("41 (a) S 1", &start_time), -EBADMSG);
    assert_int_equal(process_start_time_parse("", &start_time), -EBADMSG);
}

static pid_t start_child(void)
{
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pause();
        _exit(0);
    }
    return child;
}

static void a_pidfd_follows_one_process_to_its_end(void **state)
{
    (void)state;
    pid_t child = start_child();
    struct process_id id;
    assert_int_equal(process_identify(child, &id), 0);
    assert_int_equal(process_open((struct process_id){child, id.start_time + 1}), -ESRCH);
    AUTO_CLOSE int fd = process_open(id);
    assert_true(fd >= 0);
    struct pollfd ended = {.fd = fd, .events = POLLIN};
    assert_int_equal(poll(&ended, 1, 0), 0);

    assert_int_equal(kill(child, SIGKILL), 0);
    assert_int_equal(waitpid(child, NULL, 0), child);
    assert_int_equal(poll(&ended, 1, 0), 1);
    assert_int_equal(process_open(id), -ESRCH);
}

static void a_missing_process_is_esrch(void **state)
{
    (void)state;
    const pid_t pids[] = {0, -1, INT_MAX};
    for (size_t i = 0; i < COUNT_OF(pids); i++) {
        struct thread_status status;
        struct process_id id = {.pid = pids[i]};
        assert_int_equal(thread_status_read(pids[i], &status), -ESRCH);
        assert_int_equal(process_open(id), -ESRCH);
        assert_int_equal(process_identify(pids[i], &id), -ESRCH);
    }
}

struct thread_view {
    struct thread_status status;
    int status_result, identify_result, open_result;
};

static void *look_at_own_thread(void *argument)
{
    struct thread_view *view = argument;
    struct process_id id = {.pid = gettid()};
    view->status_result = thread_status_read(id.pid, &view->status);
    view->open_result = process_open(id);
    view->identify_result = process_identify(id.pid, &id);
    return NULL;
}

static void a_thread_belongs_to_a_process_but_is_none(void **state)
{
    (void)state;
    struct thread_view view;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, look_at_own_thread, &view), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(view.status_result, 0);
    assert_int_equal(view.status.pid, getpid());
    assert_int_equal(view.status.effective_uid, geteuid());
    assert_int_equal(view.identify_result, -ESRCH);
    assert_int_equal(view.open_result, -ESRCH);
}

/* With the right to, this takes as many groups as the kernel allows; else it keeps its own. */
static void every_group_is_read(void **state)
{
    (void)state;
    static gid_t groups[NGROUPS_MAX];
    for (gid_t i = 0; i < NGROUPS_MAX; i++)
        groups[i] = 4000000000 + i;
    int count = setgroups(NGROUPS_MAX, groups) == 0 ? NGROUPS_MAX : getgroups(NGROUPS_MAX, groups);
    struct thread_status status;
    struct group_list list = {0};
    assert_int_equal(thread_groups_read(getpid(), &status, &list), 0);
    assert_int_equal(list.count, count);
    assert_memory_equal(list.ids, groups, list.count * sizeof(gid_t));
    assert_true(status.in_our_pid_namespace);
    free(list.ids);
}

static void the_boot_id_is_a_uuid(void **state)
{
    (void)state;
    char id[BOOT_ID_SIZE];
    assert_int_equal(boot_id_read(id), 0);
    assert_int_equal(strspn(id, "0123456789abcdef-"), BOOT_ID_SIZE - 1);
    assert_int_equal(id[BOOT_ID_SIZE - 1], '\0');
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(status_gives_process_users_and_groups),
        cmocka_unit_test(a_second_pid_means_another_namespace),
        cmocka_unit_test(a_partial_status_is_refused),
        cmocka_unit_test(comm_cannot_shift_the_start_time),
        cmocka_unit_test(a_pidfd_follows_one_process_to_its_end),
        cmocka_unit_test(a_missing_process_is_esrch),
        cmocka_unit_test(a_thread_belongs_to_a_process_but_is_none),
        cmocka_unit_test(every_group_is_read),
        cmocka_unit_test(the_boot_id_is_a_uuid),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
