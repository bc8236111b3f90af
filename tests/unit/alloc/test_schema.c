/* Databases out there have been through the released steps, so those never change. */
#include "alloc/store/schema.h"
#include "fs/util/text.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void released_steps_are_as_they_were(void **state)
{
    static const uint64_t hashes[] = {0x8723a19362ad553d};
    assert_int_equal(schema_version, COUNT_OF(hashes));
    for (size_t step = 0; step < COUNT_OF(hashes); step++)
        assert_int_equal(text_hash(schema_steps[step], strlen(schema_steps[step])), hashes[step]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(released_steps_are_as_they_were)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
