/* GPUs keep their numbers and their holders when the hardware or the configuration changes. */
#include "fixture.h"

#define assert_gpu_id(host, number, expected)                                                      \
    assert_string_equal(alloc_host((host)->alloc)->gpus[number]->device.id, expected)

static unsigned listed_count(const struct fixture *host)
{
    return gpu_set_count(host_listed_gpus(alloc_host(host->alloc)));
}

static struct device card_at(unsigned card, unsigned bus)
{
    struct device device = made_up_card(card);
    SET_TEXT(device.pci, made_up_card(bus).pci);
    return device;
}

static struct device card_without_id(unsigned bus)
{
    struct device device = made_up_card(bus);
    SET_TEXT(device.card, made_up_card(bus).pci);
    SET_TEXT(device.id, made_up_card(bus).pci);
    return device;
}

static void split_the_only_card(struct fixture *host, unsigned partitions)
{
    for (host->device_count = 0; host->device_count < partitions; host->device_count++)
        host->devices[host->device_count] = made_up_partition(0, host->device_count, partitions);
    fixture_rescan(host);
}

static void numbers_and_holders_follow_cards_that_swap_places(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "job on=0"));
    host->devices[0] = card_at(1, 0);
    host->devices[1] = card_at(0, 1);
    fixture_reboot(host, MINUTE);
    assert_gpu_id(host, 0, "card-0");
    assert_int_equal(alloc_host(host->alloc)->gpus[0]->inventory_index, 1);
    assert_session(host, "job", "active 0");
}

static void a_held_gpu_that_vanishes_stays_missing_with_its_holder(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "job on=0"));
    host->unplugged[0] = true;
    fixture_restart(host, SECOND);
    assert_gpu_state(host, 0, "missing");
    assert_gpu_id(host, 1, "card-1");
    assert_refused(ask(host, BOB, "other on=0 wait"), ENODEV);
    host->unplugged[0] = false;
    fixture_rescan(host);
    assert_gpu_state(host, 0, "full");
    assert_session(host, "job", "active 0");
}

static void a_new_card_takes_the_number_of_a_free_one_at_its_address(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    host->devices[0] = card_at(9, 0);
    fixture_rescan(host);
    assert_int_equal(listed_count(host), 2);
    host->unplugged[0] = true;
    fixture_restart(host, SECOND);
    assert_gpu_id(host, 0, "card-9");
}

static void a_new_card_at_the_address_of_a_held_one_waits_for_its_release(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job"));
    host->devices[0] = card_at(9, 0);
    fixture_reboot(host, MINUTE);
    assert_gpu_state(host, 0, "missing");
    assert_gpu_id(host, 1, "card-9");
    assert_refused(write_to_slot(host, BOB, 1, 0, "next"), EBUSY);
    assert_ok(ask(host, BOB, "next wait"));
    assert_ok(release(host, ALICE, "job"));
    assert_session(host, "next", "active 1");
}

static void a_free_card_that_is_split_keeps_its_number_for_the_first_partition(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    split_the_only_card(host, 4);
    assert_int_equal(listed_count(host), 4);
    assert_gpu_id(host, 0, "card-0-0of4");
    split_the_only_card(host, 2);
    assert_gpu_id(host, 1, "card-0-1of2");
    assert_gpu_state(host, 2, "missing");
    assert_ok(ask(host, ALICE, "job gpus=2"));
}

static void no_partition_is_granted_while_the_whole_card_is_held(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job"));
    split_the_only_card(host, 2);
    fixture_restart(host, SECOND);
    assert_refused(ask(host, BOB, "next"), EBUSY);
    assert_ok(ask(host, BOB, "next gpus=2 wait"));
    assert_ok(release(host, ALICE, "job"));
    assert_session(host, "next", "active 1,2");
}

static void a_card_is_the_same_whether_or_not_it_tells_its_id(void **state)
{
    struct fixture *host = *state;
    host->devices[host->device_count++] = card_without_id(0);
    fixture_start(state, 0, "");
    assert_ok(ask(host, ALICE, "job"));
    host->devices[0] = made_up_card(0);
    fixture_rescan(host);
    assert_gpu_id(host, 0, "card-0");
    host->devices[0] = card_without_id(0);
    fixture_reboot(host, MINUTE);
    assert_gpu_id(host, 0, "card-0");
    assert_gpu_state(host, 0, "full");
    assert_int_equal(listed_count(host), 1);
}

static void only_a_missing_gpu_that_nobody_holds_is_forgotten(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "job on=0"));
    host->unplugged[0] = true;
    fixture_rescan(host);
    assert_refused(alloc_forget(host->alloc, 1, host->now, &host->why), EBUSY);
    assert_refused(alloc_forget(host->alloc, 0, host->now, &host->why), EBUSY);
    assert_ok(release(host, ALICE, "job"));
    assert_ok(alloc_forget(host->alloc, 0, host->now, &host->why));
    fixture_restart(host, SECOND);
    assert_null(alloc_host(host->alloc)->gpus[0]);
    assert_gpu_id(host, 1, "card-1");
}

static void a_new_slot_count_applies_once_the_gpu_is_empty(void **state)
{
    struct fixture *host = fixture_start(state, 2, "");
    assert_ok(ask(host, ALICE, "job on=0"));
    fixture_configure(host, "[gpufs]\nslots = 4");
    fixture_restart(host, SECOND);
    assert_int_equal(alloc_host(host->alloc)->gpus[0]->slot_count, 1);
    assert_int_equal(alloc_host(host->alloc)->gpus[1]->slot_count, 4);
    assert_ok(ask(host, BOB, "share gpus=0.5 on=0 wait"));
    assert_session(host, "share", "queued");
    assert_ok(release(host, ALICE, "job"));
    assert_int_equal(session_named(host, "share")->claim_count, 2);
}

static void a_request_may_wait_for_slots_that_are_still_to_come(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(ask(host, ALICE, "job"));
    fixture_configure(host, "[gpufs]\nslots = 4");
    assert_refused(ask(host, BOB, "next slots=5 wait"), ENODEV);
    assert_ok(ask(host, BOB, "next slots=2 wait"));
    assert_ok(release(host, ALICE, "job"));
    assert_session(host, "next", "active 0");
}

static void a_masked_gpu_keeps_its_holder_and_takes_no_other(void **state)
{
    struct fixture *host = fixture_start(state, 1, "[gpufs]\nslots = 2");
    assert_ok(ask(host, ALICE, "job slots=1"));
    fixture_configure(host, "[gpufs]\nslots = 2\n[gpu 0000:00:00.0]\nmask = true");
    assert_session(host, "job", "active 0");
    assert_int_equal(listed_count(host), 1);
    assert_refused(ask(host, BOB, "other slots=1"), ENODEV);
    assert_refused(write_to_slot(host, BOB, 0, 1, "other"), ENODEV);
    assert_ok(release(host, ALICE, "job"));
    assert_int_equal(listed_count(host), 0);
}

static void a_drain_lasts_through_a_reboot_and_a_move(void **state)
{
    struct fixture *host = fixture_start(state, 1, "");
    assert_ok(drain(host, 0, "bad fan"));
    host->devices[0] = card_at(0, 5);
    fixture_reboot(host, MINUTE);
    fixture_restart(host, SECOND);
    assert_refused(ask(host, ALICE, "job"), EBUSY);
    assert_non_null(strstr(host->why.sentence, "bad fan"));
    assert_ok(drain(host, 0, NULL));
    fixture_restart(host, SECOND);
    assert_gpu_state(host, 0, "free");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(numbers_and_holders_follow_cards_that_swap_places),
        FIXTURE_TEST(a_held_gpu_that_vanishes_stays_missing_with_its_holder),
        FIXTURE_TEST(a_new_card_takes_the_number_of_a_free_one_at_its_address),
        FIXTURE_TEST(a_new_card_at_the_address_of_a_held_one_waits_for_its_release),
        FIXTURE_TEST(a_free_card_that_is_split_keeps_its_number_for_the_first_partition),
        FIXTURE_TEST(no_partition_is_granted_while_the_whole_card_is_held),
        FIXTURE_TEST(a_card_is_the_same_whether_or_not_it_tells_its_id),
        FIXTURE_TEST(only_a_missing_gpu_that_nobody_holds_is_forgotten),
        FIXTURE_TEST(a_new_slot_count_applies_once_the_gpu_is_empty),
        FIXTURE_TEST(a_request_may_wait_for_slots_that_are_still_to_come),
        FIXTURE_TEST(a_masked_gpu_keeps_its_holder_and_takes_no_other),
        FIXTURE_TEST(a_drain_lasts_through_a_reboot_and_a_move),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
