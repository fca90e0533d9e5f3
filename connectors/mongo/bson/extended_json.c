#include "connectors/mongo/bson/extended_json.h"

#include <float.h>
#include <math.h>

#define MAX_DEPTH 256 /* The server stops at 200. */
#define MAX_DESCRIPTION 200

static bool write_value(struct buffer *out, const struct element *value, enum json_style style,
                        int depth);

void hex_write(struct buffer *out, struct span bytes)
{
    static const char digits[] = "0123456789abcdef";
    char *at = buffer_reserve(out, 2 * bytes.size);
    for (size_t i = 0; i < bytes.size; i++) {
        unsigned char byte = (unsigned char)bytes.data[i];
        *at++ = digits[byte >> 4];
        *at++ = digits[byte & 15];
    }
    out->size += 2 * bytes.size;
}

static void uuid_write(struct buffer *out, struct span bytes)
{
    static const size_t ends[] = {4, 6, 8, 10, UUID_SIZE};
    for (size_t i = 0, start = 0; i < COUNT_OF(ends); start = ends[i++]) {
        buffer_append(out, "-", i > 0);
        hex_write(out, (struct span){bytes.data + start, ends[i] - start});
    }
}

void integer_write(struct buffer *out, int64_t number)
{
    char text[20], *end = text + sizeof text, *at = end;
    uint64_t left = number < 0 ? -(uint64_t)number : (uint64_t)number;
    do
        *--at = (char)('0' + left % 10);
    while (left /= 10);
    if (number < 0)
        *--at = '-';
    buffer_append(out, at, (size_t)(end - at));
}

void json_write_string(struct buffer *out, struct span string)
{
    size_t written = 0;
    buffer_append_string(out, "\"");
    for (size_t i = 0; i < string.size; i++) {
        unsigned char byte = (unsigned char)string.data[i];
        if (byte >= ' ' && byte != '"' && byte != '\\')
            continue;
        buffer_append(out, string.data + written, i - written);
        buffer_printf(out, byte < ' ' ? "\\u%04x" : "\\%c", byte);
        written = i + 1;
    }
    buffer_append(out, string.data + written, string.size - written);
    buffer_append_string(out, "\"");
}

/* The fewest of 15, 16 or 17 digits that read back the same. */
static void double_write(struct buffer *out, double number)
{
    char text[32];
    if (!isfinite(number)) {
        buffer_append_string(out, isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity");
        return;
    }
    for (int digits = 15; digits <= 17; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, number);
        if (strtod(text, NULL) == number)
            break;
    }
    buffer_append_string(out, text);
    buffer_append_string(out, strpbrk(text, ".e") ? "" : ".0");
}

static void date_write(struct buffer *out, int64_t milliseconds)
{
    int fraction = (int)((milliseconds % 1000 + 1000) % 1000);
    struct tm day;
    gmtime_r(&(time_t){(milliseconds - fraction) / 1000}, &day);
    buffer_printf(out, "%04d-%02d-%02dT%02d:%02d:%02d.%03dZ", day.tm_year + 1900, day.tm_mon + 1,
                  day.tm_mday, day.tm_hour, day.tm_min, day.tm_sec, fraction);
}

static void decimal_print(const struct element *value, char text[BSON_DECIMAL128_STRING])
{
    bson_decimal128_t decimal;
    memcpy(&decimal, value->value.data, sizeof decimal);
    bson_decimal128_to_string(&decimal, text);
}

static void decimal_write(struct buffer *out, const struct element *value)
{
    char text[BSON_DECIMAL128_STRING];
    decimal_print(value, text);
    buffer_append_string(out, text);
}

static bool decimal_is_whole(const struct element *value, int64_t *number)
{
    const __uint128_t limit = (__uint128_t)1 << 63;
    struct decimal decimal;
    if (!element_decimal(value, &decimal))
        return false;
    __uint128_t size = decimal.coefficient;
    for (; size && decimal.exponent < 0 && size % 10 == 0; decimal.exponent++)
        size /= 10;
    for (; size && decimal.exponent > 0 && size <= limit; decimal.exponent--)
        size *= 10;
    *number = (int64_t)(uint64_t)(decimal.negative ? -size : size);
    return !size || (decimal.exponent == 0 && size < limit + decimal.negative);
}

bool element_whole_number(const struct element *value, int64_t *number)
{
    if (value->type == BSON_TYPE_DECIMAL128)
        return decimal_is_whole(value, number);
    if (value->type == BSON_TYPE_DOUBLE) {
        double real = read_double(value->value.data);
        bool whole = real >= -0x1p63 && real < 0x1p63 && real == trunc(real);
        *number = whole ? (int64_t)real : 0;
        return whole;
    }
    *number = element_is_integer(value) ? element_integer(value) : 0;
    return element_is_integer(value);
}

bool text_write(struct buffer *out, const struct element *value)
{
    int64_t date = value->type == BSON_TYPE_DATE_TIME ? read_int64(value->value.data) : INT64_MIN;
    if (value->type == BSON_TYPE_UTF8 || element_is_binary(value, BSON_SUBTYPE_BINARY)) {
        struct span bytes =
            value->type == BSON_TYPE_UTF8 ? element_string(value) : element_bytes(value);
        buffer_append(out, bytes.data, bytes.size);
    } else if (element_is_integer(value)) {
        integer_write(out, element_integer(value));
    } else if (value->type == BSON_TYPE_DOUBLE) {
        double_write(out, read_double(value->value.data));
    } else if (value->type == BSON_TYPE_DECIMAL128) {
        decimal_write(out, value);
    } else if (value->type == BSON_TYPE_OID) {
        hex_write(out, value->value);
    } else if (element_is_uuid(value)) {
        uuid_write(out, element_bytes(value));
    } else if (date >= FIRST_MILLISECOND && date <= LAST_MILLISECOND) {
        date_write(out, date);
    } else {
        return json_write(out, value, JSON_PLAIN);
    }
    return true;
}

/* {"$tag":"text"}, or the bare text. */
static bool write_tagged(struct buffer *out, const char *tag, const struct element *value,
                         bool bare)
{
    if (bare)
        return text_write(out, value);
    buffer_append_string(out, "{\"$");
    buffer_append_string(out, tag);
    buffer_append_string(out, "\":\"");
    bool written = text_write(out, value);
    buffer_append_string(out, "\"}");
    return written;
}

static bool write_long(struct buffer *out, int64_t number, bool bare)
{
    struct element value = {.type = BSON_TYPE_INT64, .value = {(char *)&number, sizeof number}};
    return write_tagged(out, "numberLong", &value, bare);
}

/* Whether a double has exactly this value, which is not zero. */
static bool decimal_is_double(struct decimal decimal)
{
    const __uint128_t limit = (__uint128_t)1 << DBL_MANT_DIG;
    __uint128_t odd = decimal.coefficient;
    while (odd % 2 == 0)
        odd /= 2;
    for (; decimal.exponent < 0 && odd % 5 == 0; decimal.exponent++)
        odd /= 5;
    for (; decimal.exponent > 0 && odd < limit; decimal.exponent--)
        odd *= 5;
    return decimal.exponent == 0 && odd < limit;
}

/* As the double that equals it, or else without trailing zeros. */
static bool write_decimal_key(struct buffer *out, const struct element *value)
{
    struct decimal decimal;
    if (!element_decimal(value, &decimal) || decimal_is_double(decimal)) {
        char text[BSON_DECIMAL128_STRING];
        decimal_print(value, text);
        double real = strtod(text, NULL);
        struct element same = {.type = BSON_TYPE_DOUBLE, .value = {(char *)&real, sizeof real}};
        return write_tagged(out, "numberDouble", &same, false);
    }
    for (; decimal.coefficient % 10 == 0 && decimal.exponent < DECIMAL_MAX_EXPONENT;
         decimal.exponent++)
        decimal.coefficient /= 10;
    __uint128_t bits = (__uint128_t)decimal.negative << 127 |
                       (__uint128_t)(decimal.exponent + DECIMAL_BIAS) << 113 | decimal.coefficient;
    struct element same = {.type = BSON_TYPE_DECIMAL128, .value = {(char *)&bits, sizeof bits}};
    return write_tagged(out, "numberDecimal", &same, false);
}

static bool write_date(struct buffer *out, const struct element *value, enum json_style style)
{
    int64_t date = read_int64(value->value.data);
    if (style == JSON_PLAIN && date >= 0 && date <= LAST_MILLISECOND)
        return write_tagged(out, "date", value, false);
    buffer_append_string(out, "{\"$date\":");
    bool written = write_long(out, date, false);
    buffer_append_string(out, "}");
    return written;
}

static bool write_container(struct buffer *out, const struct element *value, enum json_style style,
                            int depth)
{
    bool named = value->type == BSON_TYPE_DOCUMENT;
    struct walk walk = walk_of(value->value);
    struct element member;
    buffer_append_string(out, named ? "{" : "[");
    for (size_t count = 0; walk_next(&walk, &member); count++) {
        buffer_append(out, ",", count > 0);
        if (named) {
            json_write_string(out, member.name);
            buffer_append_string(out, ":");
        }
        if (depth == MAX_DEPTH || !write_value(out, &member, style, depth + 1))
            return false;
    }
    buffer_append_string(out, named ? "}" : "]");
    return !walk.broken;
}

static bool write_rare(struct buffer *out, const struct element *value)
{
    static const char before[] = "{ \"v\" : ", after[] = " }";
    struct arena *arena = arena_new();
    struct span bytes = document_of(arena, "v", value);
    bson_t document;
    size_t size = 0, wrapping = strlen(before) + strlen(after);
    char *text = bson_init_static(&document, (const uint8_t *)bytes.data, bytes.size)
                     ? bson_as_canonical_extended_json(&document, &size)
                     : NULL;
    bool written = text && size > wrapping;
    if (written)
        buffer_append(out, text + strlen(before), size - wrapping);
    bson_free(text);
    arena_free(arena);
    return written;
}

static bool write_value(struct buffer *out, const struct element *value, enum json_style style,
                        int depth)
{
    bool plain = style == JSON_PLAIN;
    int64_t number;
    if (style == JSON_KEY && element_whole_number(value, &number))
        return write_long(out, number, false);
    switch (value->type) {
    case BSON_TYPE_UTF8:
        json_write_string(out, element_string(value));
        return true;
    case BSON_TYPE_INT32:
        return write_tagged(out, "numberInt", value, plain);
    case BSON_TYPE_INT64:
        number = element_integer(value);
        return write_long(out, number, plain && number != (int32_t)number);
    case BSON_TYPE_DOUBLE:
        return write_tagged(out, "numberDouble", value,
                            plain && isfinite(read_double(value->value.data)));
    case BSON_TYPE_DECIMAL128:
        return style == JSON_KEY ? write_decimal_key(out, value)
                                 : write_tagged(out, "numberDecimal", value, false);
    case BSON_TYPE_OID:
        return write_tagged(out, "oid", value, false);
    case BSON_TYPE_DATE_TIME:
        return write_date(out, value, style);
    case BSON_TYPE_BOOL:
        buffer_append_string(out, *value->value.data ? "true" : "false");
        return true;
    case BSON_TYPE_NULL:
        buffer_append_string(out, "null");
        return true;
    case BSON_TYPE_DOCUMENT:
    case BSON_TYPE_ARRAY:
        return write_container(out, value, style, depth);
    default:
        return write_rare(out, value);
    }
}

bool json_write(struct buffer *out, const struct element *value, enum json_style style)
{
    return write_value(out, value, style, 0);
}

const char *element_describe(struct arena *arena, const struct element *value)
{
    struct buffer *text = buffer_in_arena(arena);
    if (element_is_integer(value))
        integer_write(text, element_integer(value));
    else if (!json_write(text, value, JSON_PLAIN))
        return value->type == BSON_TYPE_EOD ? "(none)" : "(unreadable)";
    bool cut = text->size > MAX_DESCRIPTION;
    return arena_printf(arena, "%.*s%s", cut ? MAX_DESCRIPTION : (int)text->size, text->data,
                        cut ? "..." : "");
}
