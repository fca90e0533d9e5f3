/* The schema is a FlatBuffer: a Message whose third field is a Schema, whose second is the vector
 * of columns. Position 0 stands for "not there". */
#include "rewriter/formats/typed/arrow_schema.h"

#include "base/text.h"

#define CONTINUATION 0xFFFFFFFF

static uint32_t number_at(struct span bytes, size_t at, size_t size)
{
    uint32_t number = 0;
    if (at > bytes.size || size > bytes.size - at)
        return 0;
    while (size--)
        number = number << 8 | (unsigned char)bytes.data[at + size];
    return number;
}

static size_t follow(struct span bytes, size_t at)
{
    uint32_t offset = number_at(bytes, at, 4);
    return offset ? at + offset : 0;
}

static size_t follow_field(struct span bytes, size_t table, size_t index)
{
    size_t offsets = table - (size_t)(int32_t)number_at(bytes, table, 4), slot = 4 + 2 * index;
    if (!table || slot >= number_at(bytes, offsets, 2))
        return 0;
    size_t field = number_at(bytes, offsets + slot, 2);
    return field ? follow(bytes, table + field) : 0;
}

size_t arrow_column_count(struct span start)
{
    size_t at = start.size >= 8 && memcmp(start.data, "ARROW1", 6) == 0 ? 8 : 0;
    at += number_at(start, at, 4) == CONTINUATION ? 8 : 4; /* Past the message's length. */
    size_t columns = follow_field(start, follow_field(start, follow(start, at), 2), 1);
    return columns ? number_at(start, columns, 4) : 0;
}
