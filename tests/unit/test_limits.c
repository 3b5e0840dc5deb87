/* The limits that no source of the scenarios can reach. */
#include "stages/limits.h"
#include "support/test.h"

static void a_table_has_up_to_4096_columns(void **state)
{
    tu_schema *schema = tu_schema_new("public", "wide", 0);
    tu_error err = {0};
    (void)state;
    for (uint32_t id = 1; id <= 4097; id++) {
        assert_int_equal(limits_check_schema(schema, &err), TU_OK);
        tu_schema_add_copy(schema,
                           &(tu_column){.name = textf("c%u", id), .id = id, .type = {TU_TEXT}});
    }
    assert_int_equal(limits_check_schema(schema, &err), TU_E_TABLE);
    expect_text(err.message, "it has 4097 columns, and trueup replicates at most 4096");
    expect_text(err.hint, "exclude_columns");
    tu_schema_unref(schema);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(a_table_has_up_to_4096_columns)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
