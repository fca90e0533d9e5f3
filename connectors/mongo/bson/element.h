/* connectors/mongo/bson/element.h: walking BSON in place. A document is the span of all its bytes.
 * Inline, and without libbson's iterator, because a copy spends most of its time here. */
#ifndef CONNECTORS_MONGO_BSON_ELEMENT_H
#define CONNECTORS_MONGO_BSON_ELEMENT_H
#include "base/text.h"

#include <bson/bson.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "BSON and Native are copied as they are");

#define EMPTY_DOCUMENT_SIZE 5
#define DECIMAL_BIAS 6176
#define DECIMAL_MAX_EXPONENT 6111
#define OBJECT_ID_SIZE 12
#define UUID_SIZE 16

struct element {
    struct span name; /* A terminator follows it. */
    bson_type_t type;
    struct span value;
};

struct documents {
    struct span *items;
    size_t count;
};

/* Damage ends the walk, and sets broken. */
struct walk {
    const char *at;
    const char *end;
    bool broken;
};

static inline int32_t read_int32(const char *bytes)
{
    int32_t number;
    memcpy(&number, bytes, sizeof number);
    return number;
}

static inline int64_t read_int64(const char *bytes)
{
    int64_t number;
    memcpy(&number, bytes, sizeof number);
    return number;
}

static inline double read_double(const char *bytes)
{
    double number;
    memcpy(&number, bytes, sizeof number);
    return number;
}

static inline struct walk walk_of(struct span document)
{
    if (document.size < EMPTY_DOCUMENT_SIZE || document.data[document.size - 1])
        return (struct walk){.broken = true};
    return (struct walk){document.data + 4, document.data + document.size - 1, false};
}

/* For the types that walk_next does not know itself. SIZE_MAX if the value is damaged. */
size_t rare_value_size(bson_type_t type, const char *value, size_t room);

static inline size_t counted_size(const char *value, size_t room, int32_t least, size_t uncounted)
{
    if (room < 4 || read_int32(value) < least)
        return SIZE_MAX;
    return (size_t)read_int32(value) + uncounted;
}

static inline size_t value_size(bson_type_t type, const char *value, size_t room)
{
    switch (type) {
    case BSON_TYPE_UTF8:
        return counted_size(value, room, 1, 4);
    case BSON_TYPE_INT32:
        return 4;
    case BSON_TYPE_DOUBLE:
    case BSON_TYPE_INT64:
    case BSON_TYPE_DATE_TIME:
    case BSON_TYPE_TIMESTAMP:
        return 8;
    case BSON_TYPE_DOCUMENT:
    case BSON_TYPE_ARRAY:
        return counted_size(value, room, EMPTY_DOCUMENT_SIZE, 0);
    case BSON_TYPE_OID:
        return OBJECT_ID_SIZE;
    case BSON_TYPE_BOOL:
        return 1;
    default:
        return rare_value_size(type, value, room);
    }
}

/* Most names are shorter than eight bytes, and are measured faster than strlen can be called. */
static inline size_t name_size(const char *name, const char *end)
{
    uint64_t word = end - name >= 8 ? (uint64_t)read_int64(name) : UINT64_MAX;
    uint64_t zeros = (word - 0x0101010101010101) & ~word & 0x8080808080808080;
    return zeros ? (size_t)__builtin_ctzll(zeros) / 8 : strlen(name);
}

static inline __attribute__((always_inline)) bool walk_next(struct walk *walk,
                                                            struct element *element)
{
    if (walk->at == walk->end)
        return false;
    /* The document's last byte is a terminator, so this stays inside. */
    const char *name = walk->at + 1, *value = name + name_size(name, walk->end) + 1;
    bson_type_t type = (bson_type_t)(unsigned char)*walk->at;
    size_t room = (size_t)(walk->end - value), size;
    if (value > walk->end || (size = value_size(type, value, room)) > room) {
        *walk = (struct walk){.broken = true};
        return false;
    }
    *element = (struct element){{name, (size_t)(value - name) - 1}, type, {value, size}};
    walk->at = value + size;
    return true;
}

static inline struct span element_string(const struct element *element)
{
    return (struct span){element->value.data + 4, element->value.size - 5};
}

static inline struct span element_bytes(const struct element *element)
{
    return (struct span){element->value.data + 5, element->value.size - 5};
}

static inline bool element_is_binary(const struct element *element, bson_subtype_t subtype)
{
    return element->type == BSON_TYPE_BINARY && (unsigned char)element->value.data[4] == subtype;
}

static inline bool element_is_uuid(const struct element *element)
{
    return element_is_binary(element, BSON_SUBTYPE_UUID) && element->value.size == 5 + UUID_SIZE;
}

static inline bool element_is_integer(const struct element *element)
{
    return element->type == BSON_TYPE_INT32 || element->type == BSON_TYPE_INT64;
}

static inline int64_t element_integer(const struct element *element)
{
    const char *value = element->value.data;
    return element->type == BSON_TYPE_INT32 ? read_int32(value) : read_int64(value);
}

static inline bool span_is(struct span span, const char *string)
{
    return spans_equal(span, (struct span){string, strlen(string)});
}

/* A finite Decimal128: the coefficient times ten to the exponent. */
struct decimal {
    __uint128_t coefficient;
    int exponent;
    bool negative;
};
bool element_decimal(const struct element *element, struct decimal *decimal);

/* A document's member. Its type is BSON_TYPE_EOD if there is none. */
struct element member_of(struct span document, const char *name);
/* These give an empty span, zero or false where the member is absent or of another type. */
struct span member_document(struct span document, const char *name); /* Or array. */
struct span member_string(struct span document, const char *name);
int64_t member_number(struct span document, const char *name); /* Or date. */
uint64_t member_timestamp(struct span document, const char *name);
bool member_flag(struct span document, const char *name);

/* The document {name: value}. */
struct span document_of(struct arena *arena, const char *name, const struct element *value);
struct span document_copy(struct arena *arena, struct span document);
struct span document_span(const bson_t *document);
void document_append(bson_t *document, const char *name, struct span value); /* Nests it. */
#endif
