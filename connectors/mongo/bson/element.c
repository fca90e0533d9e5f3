#include "connectors/mongo/bson/element.h"

#define DECIMAL_DIGITS_LIMIT ((__uint128_t)100000000000000000 * 100000000000000000)

static size_t regex_size(const char *value, size_t room)
{
    size_t pattern = strnlen(value, room) + 1;
    return pattern > room ? SIZE_MAX : pattern + strnlen(value + pattern, room - pattern) + 1;
}

size_t rare_value_size(bson_type_t type, const char *value, size_t room)
{
    switch (type) {
    case BSON_TYPE_NULL:
    case BSON_TYPE_UNDEFINED:
    case BSON_TYPE_MINKEY:
    case BSON_TYPE_MAXKEY:
        return 0;
    case BSON_TYPE_BINARY:
        return counted_size(value, room, 0, 5);
    case BSON_TYPE_DECIMAL128:
        return 16;
    case BSON_TYPE_CODE:
    case BSON_TYPE_SYMBOL:
        return counted_size(value, room, 1, 4);
    case BSON_TYPE_DBPOINTER:
        return counted_size(value, room, 1, 4 + OBJECT_ID_SIZE);
    case BSON_TYPE_CODEWSCOPE:
        return counted_size(value, room, 9 + EMPTY_DOCUMENT_SIZE, 0);
    case BSON_TYPE_REGEX:
        return regex_size(value, room);
    default:
        return SIZE_MAX;
    }
}

bool element_decimal(const struct element *element, struct decimal *decimal)
{
    uint64_t low = (uint64_t)read_int64(element->value.data);
    uint64_t high = (uint64_t)read_int64(element->value.data + 8);
    *decimal = (struct decimal){(__uint128_t)(high & ((1ULL << 49) - 1)) << 64 | low,
                                (int)(high >> 49 & 0x3fff) - DECIMAL_BIAS, high >> 63};
    bool special = (high >> 61 & 3) == 3;
    return !special && decimal->coefficient < DECIMAL_DIGITS_LIMIT;
}

struct element member_of(struct span document, const char *name)
{
    struct span wanted = {name, strlen(name)};
    struct element element;
    for (struct walk walk = walk_of(document); walk_next(&walk, &element);)
        if (spans_equal(element.name, wanted))
            return element;
    return (struct element){.name = wanted, .value = {"", 0}};
}

struct span member_document(struct span document, const char *name)
{
    struct element member = member_of(document, name);
    bool nests = member.type == BSON_TYPE_DOCUMENT || member.type == BSON_TYPE_ARRAY;
    return nests ? member.value : (struct span){"", 0};
}

struct span member_string(struct span document, const char *name)
{
    struct element member = member_of(document, name);
    return member.type == BSON_TYPE_UTF8 ? element_string(&member) : (struct span){"", 0};
}

int64_t member_number(struct span document, const char *name)
{
    struct element member = member_of(document, name);
    if (member.type == BSON_TYPE_DOUBLE) {
        double number = read_double(member.value.data);
        return number > -0x1p63 && number < 0x1p63 ? (int64_t)number : 0;
    }
    bool whole = element_is_integer(&member) || member.type == BSON_TYPE_DATE_TIME;
    return whole ? element_integer(&member) : 0;
}

uint64_t member_timestamp(struct span document, const char *name)
{
    struct element member = member_of(document, name);
    return member.type == BSON_TYPE_TIMESTAMP ? (uint64_t)read_int64(member.value.data) : 0;
}

bool member_flag(struct span document, const char *name)
{
    struct element member = member_of(document, name);
    return member.type == BSON_TYPE_BOOL && *member.value.data;
}

struct span document_of(struct arena *arena, const char *name, const struct element *value)
{
    size_t name_size = strlen(name) + 1, size = 6 + name_size + value->value.size;
    char *bytes = arena_alloc(arena, size);
    memcpy(bytes, &(int32_t){(int32_t)size}, 4);
    bytes[4] = (char)value->type;
    memcpy(bytes + 5, name, name_size);
    if (value->value.size)
        memcpy(bytes + 5 + name_size, value->value.data, value->value.size);
    return (struct span){bytes, size};
}

struct span document_copy(struct arena *arena, struct span document)
{
    if (!document.size)
        return (struct span){0};
    return (struct span){arena_copy(arena, document.data, document.size), document.size};
}

struct span document_span(const bson_t *document)
{
    return (struct span){(const char *)bson_get_data(document), document->len};
}

void document_append(bson_t *document, const char *name, struct span value)
{
    bson_t inner;
    if (bson_init_static(&inner, (const uint8_t *)value.data, value.size))
        bson_append_document(document, name, -1, &inner);
}
