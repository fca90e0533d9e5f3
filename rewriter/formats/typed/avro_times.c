#include "rewriter/formats/typed/avro_times.h"

#include "base/json.h"
#include "base/text.h"

struct restoring {
    struct arena *arena;
    json_t *records; /* By name, since a later field may give only that. */
};

static const char *last_name(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static json_t *definition_of(struct restoring *restoring, json_t *schema)
{
    if (json_is_array(schema) && json_array_size(schema) == 2) {
        bool null_first = string_equal(json_string_value(json_array_get(schema, 0)), "null");
        schema = json_array_get(schema, null_first);
    }
    if (json_is_string(schema))
        return json_object_get(restoring->records, last_name(json_string_value(schema)));
    if (json_text_at(schema, "name"))
        json_object_set(restoring->records, last_name(json_text_at(schema, "name")), schema);
    return schema;
}

static const struct type *time_type(struct arena *arena, const char *logical, bool is_column)
{
    int scale = string_ends_with(logical, "-millis")   ? 3
                : string_ends_with(logical, "-micros") ? 6
                                                       : 9;
    if (string_starts_with(logical, "time-") && is_column)
        return type_parse(arena, arena_printf(arena, "Time64(%d)", scale));
    if (!strstr(logical, "timestamp-"))
        return NULL;
    struct type *time = type_copy(arena, type_time(arena, scale, NULL));
    time->naive = string_starts_with(logical, "local-");
    return time;
}

static const struct type *restore(struct restoring *restoring, json_t *schema,
                                  const struct type *type, int depth)
{
    struct arena *arena = restoring->arena;
    schema = definition_of(restoring, schema);
    const char *logical = json_text_at(schema, "logicalType");
    const struct type *time =
        logical && type->kind == TYPE_INTEGER ? time_type(arena, logical, depth == 1) : NULL;
    if (time)
        return type->nullable ? type_nullable(arena, time) : time;
    struct type *copy = type_copy(arena, type);
    copy->fields = (struct fields){0};
    for (size_t i = 0; i < type->fields.count; i++) {
        struct field field = type->fields.items[i];
        json_t *inner =
            type->kind == TYPE_ARRAY ? json_object_get(schema, "items")
            : type->kind == TYPE_MAP
                ? json_object_get(schema, "values")
                : json_object_get(json_array_get(json_object_get(schema, "fields"), i), "type");
        if (type->kind != TYPE_MAP || i == 1)
            field.type = restore(restoring, inner, field.type, depth + 1);
        PUSH(arena, copy->fields, field);
    }
    return copy;
}

struct fields avro_restore_times(struct arena *arena, const char *head, struct fields described)
{
    const char *start = strstr(head, "avro.schema");
    json_t *schema = NULL;
    /* The schema's length comes first, and a byte of it may be a brace. */
    for (int tries = 0; !schema && tries < 2 && start && (start = strchr(start + 1, '{')); tries++)
        schema = json_owned(arena, json_loads(start, JSON_DISABLE_EOF_CHECK, NULL));
    struct restoring restoring = {arena, json_owned(arena, json_object())};
    return restore(&restoring, schema, type_tuple(arena, described), 0)->fields;
}
