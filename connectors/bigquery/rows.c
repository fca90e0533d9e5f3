#include "connectors/bigquery/rows.h"

#include "base/error.h"
#include "base/text.h"

#include <openssl/evp.h>
#include <stdlib.h>
#include <time.h>

#define MICROSECONDS 1000000
#define SECONDS_PER_DAY 86400
#define WIDEST_DECIMAL 32
#define DIGITS "0123456789"

static size_t decimal_size(int precision)
{
    return precision <= 9 ? 4 : precision <= 18 ? 8 : precision <= 38 ? 16 : WIDEST_DECIMAL;
}

static void put_integer(struct buffer *out, int64_t number, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buffer_append(out, &(uint8_t){(uint8_t)((uint64_t)number >> (8 * i))}, 1);
}

static void put_size(struct buffer *out, size_t size)
{
    for (; size >= 0x80; size >>= 7)
        put_integer(out, (int64_t)(size | 0x80), 1);
    put_integer(out, (int64_t)size, 1);
}

/* bytes = bytes * factor + addend, little-endian. False on overflow. */
static bool multiply_add(uint8_t *bytes, size_t size, unsigned factor, unsigned addend)
{
    for (size_t i = 0; i < size; i++) {
        addend += bytes[i] * factor;
        bytes[i] = (uint8_t)addend;
        addend >>= 8;
    }
    return !addend;
}

/* As a count of 10^-scale in two's complement, which holds BIGNUMERIC's 77th digit too. */
static bool put_decimal(struct buffer *out, const char *text, int scale, size_t size)
{
    uint8_t bytes[WIDEST_DECIMAL] = {0};
    bool negative = *text == '-', fits = true;
    const char *digits = text + negative, *point = digits + strspn(digits, DIGITS);
    const char *fraction = point + (*point == '.');
    for (const char *at = digits; at < point; at++)
        fits &= multiply_add(bytes, size, 10, (unsigned)(*at - '0'));
    if (point == digits || fraction[strspn(fraction, DIGITS)])
        return false;
    for (int i = 0; i < scale; i++)
        fits &= multiply_add(bytes, size, 10, *fraction ? (unsigned)(*fraction++ - '0') : 0);
    for (size_t i = 0; negative && i < size; i++)
        bytes[i] = (uint8_t)~bytes[i];
    bool is_zero = negative && !multiply_add(bytes, size, 1, 1);
    buffer_append(out, bytes, size);
    return fits && !fraction[strspn(fraction, "0")] &&
           (is_zero || bytes[size - 1] >> 7 == negative);
}

/* Microseconds since 1970 of what strptime reads by that format, and of a fraction after it. */
static bool read_clock(const char *text, const char *format, int64_t *microseconds)
{
    struct tm time = {.tm_year = 70, .tm_mday = 1};
    const char *rest = strptime(text, format, &time);
    if (!rest)
        return false;
    *microseconds = (int64_t)timegm(&time) * MICROSECONDS;
    rest += *rest == '.';
    for (int64_t unit = MICROSECONDS / 10; unit && *rest >= '0' && *rest <= '9'; unit /= 10)
        *microseconds += (*rest++ - '0') * unit;
    return !*rest;
}

static bool put_bytes(struct buffer *out, struct span base64)
{
    size_t padding = base64.size - strcspn(base64.data, "=");
    if (base64.size % 4 || padding > 2 || base64.size > INT32_MAX)
        return false;
    size_t size = base64.size / 4 * 3 - padding;
    put_size(out, size);
    int decoded = EVP_DecodeBlock((unsigned char *)buffer_reserve(out, size + padding),
                                  (const unsigned char *)base64.data, (int)base64.size);
    out->size += size;
    return decoded == (int)(size + padding);
}

static bool put_float(struct buffer *out, const char *text)
{
    char *end;
    double number = strtod(text, &end);
    int64_t bits;
    memcpy(&bits, &number, sizeof bits);
    put_integer(out, bits, sizeof bits);
    return *text && !*end;
}

static bool put_scalar(struct buffer *out, const struct bigquery_field *field, struct span text)
{
    int64_t time = 0;
    bool is_valid;
    switch (field->kind) {
    case BIGQUERY_INTEGER:
    case BIGQUERY_TIMESTAMP:
        return !strchr(text.data, '.') && put_decimal(out, text.data, 0, sizeof(int64_t));
    case BIGQUERY_NUMERIC:
    case BIGQUERY_BIGNUMERIC:
        return put_decimal(out, text.data, field->scale, decimal_size(field->precision));
    case BIGQUERY_FLOAT:
        return put_float(out, text.data);
    case BIGQUERY_BOOLEAN:
        put_integer(out, string_in(text.data, "true"), 1);
        return string_in(text.data, "true false");
    case BIGQUERY_BYTES:
        return put_bytes(out, text);
    case BIGQUERY_DATE:
        is_valid = read_clock(text.data, "%Y-%m-%d", &time);
        put_integer(out, time / MICROSECONDS / SECONDS_PER_DAY, sizeof(int32_t));
        return is_valid;
    case BIGQUERY_TIME:
    case BIGQUERY_DATETIME:
        is_valid =
            read_clock(text.data, field->kind == BIGQUERY_TIME ? "%T" : "%Y-%m-%dT%T", &time);
        put_integer(out, time, sizeof time);
        return is_valid;
    default:
        put_size(out, text.size);
        buffer_append(out, text.data, text.size);
        return true;
    }
}

static const json_t *cell_value(const json_t *cells, size_t index)
{
    return json_object_get(json_array_get(cells, index), "v");
}

static enum status refuse(const struct bigquery_field *field, const json_t *value,
                          struct error *err)
{
    return error_set(err, CH_INCORRECT_DATA, "BigQuery sent '%.200s' for the %s field %s",
                     json_is_string(value) ? json_string_value(value) : "no such value",
                     bigquery_kind_name(field->kind), field->path);
}

/* Within a NULL record, each field's value is that same null. */
static enum status put_value(struct buffer *out, const struct bigquery_field *field,
                             const struct type *type, const json_t *value, struct error *err)
{
    bool is_null = json_is_null(value);
    if (type->kind == TYPE_ARRAY) {
        if (!is_null && !json_is_array(value))
            return refuse(field, value, err);
        put_size(out, json_array_size(value));
        for (size_t i = 0; i < json_array_size(value); i++)
            TRY(put_value(out, field, type->fields.items[0].type, cell_value(value, i), err));
        return ST_OK;
    }
    if (type->kind == TYPE_TUPLE) {
        for (size_t i = 0; i < field->fields.count; i++)
            TRY(put_value(out, &field->fields.items[i], type->fields.items[i].type,
                          is_null ? value : cell_value(json_object_get(value, "f"), i), err));
        return ST_OK;
    }
    if (type->nullable)
        put_integer(out, is_null, 1);
    if (type->nullable && is_null)
        return ST_OK;
    struct span text = {json_string_value(value), json_string_length(value)};
    return text.data && put_scalar(out, field, text) ? ST_OK : refuse(field, value, err);
}

enum status bigquery_row_encode(struct bigquery_fields fields, const struct read_plan *read_plan,
                                const json_t *row, struct buffer *out, struct error *err)
{
    for (size_t i = 0; i < fields.count; i++)
        TRY(put_value(out, &fields.items[i], read_plan->columns.items[i].type,
                      cell_value(json_object_get(row, "f"), i), err));
    return ST_OK;
}
