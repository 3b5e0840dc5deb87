#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <trueup/schema.h>

static const struct {
    const char *name;
    uint8_t width;
} types[] = {
    [TU_BOOL] = {"bool", 1},           [TU_INT8] = {"int8", 1},
    [TU_INT16] = {"int16", 2},         [TU_INT32] = {"int32", 4},
    [TU_INT64] = {"int64", 8},         [TU_UINT8] = {"uint8", 1},
    [TU_UINT16] = {"uint16", 2},       [TU_UINT32] = {"uint32", 4},
    [TU_UINT64] = {"uint64", 8},       [TU_FLOAT32] = {"float32", 4},
    [TU_FLOAT64] = {"float64", 8},     [TU_DECIMAL] = {"decimal", 0},
    [TU_TEXT] = {"text", 0},           [TU_JSON] = {"json", 0},
    [TU_BYTES] = {"bytes", 0},         [TU_UUID] = {"uuid", 16},
    [TU_DATE] = {"date", 4},           [TU_TIME] = {"time", 8},
    [TU_TIMESTAMP] = {"timestamp", 8}, [TU_TIMESTAMPTZ] = {"timestamptz", 8},
};

static bool is_timestamp(int id)
{
    return id == TU_TIMESTAMP || id == TU_TIMESTAMPTZ;
}

tu_type tu_type_of(tu_type_id id)
{
    return (tu_type){.id = (uint8_t)id, .scale = is_timestamp(id) ? 6 : 0};
}

bool tu_type_equal(tu_type a, tu_type b)
{
    return a.id == b.id && a.precision == b.precision && a.scale == b.scale && a.array == b.array;
}

static bool is_integer(int id)
{
    return id >= TU_INT8 && id <= TU_UINT64;
}

static bool integer_widens(tu_type from, tu_type to)
{
    static const uint8_t digits[] = {3, 5, 10, 19, 3, 5, 10, 20};
    bool from_signed = from.id < TU_UINT8, to_signed = to.id < TU_UINT8;
    if (to.id == TU_DECIMAL)
        return to.precision - to.scale >= digits[from.id - TU_INT8];
    return is_integer(to.id) && (to_signed || !from_signed) &&
           types[to.id].width > types[from.id].width;
}

bool tu_type_widens(tu_type from, tu_type to)
{
    if (from.array != to.array || tu_type_equal(from, to))
        return from.array == to.array;
    if (is_integer(from.id))
        return integer_widens(from, to);
    if (from.id == TU_DECIMAL && to.id == TU_DECIMAL)
        return to.scale >= from.scale && to.precision - to.scale >= from.precision - from.scale;
    if (is_timestamp(from.id))
        return to.id == from.id && to.scale >= from.scale;
    return from.id == TU_FLOAT32 && to.id == TU_FLOAT64;
}

size_t tu_type_width(tu_type type)
{
    if (type.id != TU_DECIMAL)
        return types[type.id].width;
    return type.precision <= 9 ? 4 : type.precision <= 18 ? 8 : type.precision <= 38 ? 16 : 32;
}

tu_type_name tu_type_print(tu_type type)
{
    char parameters[12] = "";
    if (type.id == TU_DECIMAL)
        snprintf(parameters, sizeof parameters, "(%u,%u)", type.precision, type.scale);
    else if (is_timestamp(type.id) && type.scale != 6)
        snprintf(parameters, sizeof parameters, "(%u)", type.scale);
    tu_type_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", types[type.id].name, parameters,
             type.array ? "[]" : "");
    return name;
}

/* Reads "(a)" or "(a,b)" if present, and returns how many numbers it had, or -1 if it is
 * malformed. */
static int read_parameters(const char **at, long numbers[2])
{
    int count = 0;
    *at += strspn(*at, " ");
    if (**at != '(')
        return 0;
    do {
        char *end;
        numbers[count++] = strtol(*at + 1, &end, 10);
        if (end == *at + 1)
            return -1;
        *at = end + strspn(end, " ");
    } while (count < 2 && **at == ',');
    if (**at != ')')
        return -1;
    ++*at;
    return count;
}

tu_status tu_type_parse(const char *text, tu_type *type, tu_error *err)
{
    size_t length = strcspn(text, " ([");
    tu_type_id id = 0;
    for (size_t i = 1; i < TU_COUNT(types); i++)
        if (strlen(types[i].name) == length && strncasecmp(types[i].name, text, length) == 0)
            id = (tu_type_id)i;

    const char *at = text + length;
    long numbers[2] = {0, 0};
    int count = read_parameters(&at, numbers);
    *type = tu_type_of(id);
    type->array = strcmp(at, "[]") == 0;
    bool good = id != 0 && count == 0;
    if (id == TU_DECIMAL) {
        good = count > 0 && numbers[0] >= 1 && numbers[0] <= TU_DECIMAL_MAX_DIGITS &&
               numbers[1] >= 0 && numbers[1] <= numbers[0];
        type->precision = (uint8_t)numbers[0];
        type->scale = (uint8_t)numbers[1];
    } else if (is_timestamp(id) && count == 1) {
        good = numbers[0] >= 0 && numbers[0] <= 6;
        type->scale = (uint8_t)numbers[0];
    }
    if (good && (type->array || !*at))
        return TU_OK;
    tu_error_fill(err, TU_E_INVALID, "\"%s\" is not a type", text);
    return tu_error_hint(err, "Use bool, int8 to int64, uint8 to uint64, float32, float64, "
                              "decimal(P,S) with P up to 76, text, json, bytes, uuid, date, time, "
                              "timestamp or timestamptz; add [] for an array.");
}
