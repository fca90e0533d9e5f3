/* Growing a schema. Each node is decided from all the values that the documents have for it. */
#include "base/text.h"
#include "connectors/mongo/bson/key.h"
#include "connectors/mongo/schema/schema.h"

#define MAX_DEPTH 32
#define INT64_DIGITS 19
#define FEW_KEYS 32 /* More than this, with most of them rare, are data and not a structure. */

struct values {
    struct element *items;
    size_t count;
};

/* The values of one field. */
struct group {
    struct values values;
    struct node *node;
};

struct groups {
    struct group *items;
    size_t count;
};

struct learner {
    struct schema *schema;
    struct arena *arena;
};

static void learn(struct learner *learner, struct node *node, struct values values,
                  const struct type *hint, int depth);

enum node_kind node_kind_of(const struct element *value)
{
    switch (value->type) {
    case BSON_TYPE_NULL:
        return NODE_UNKNOWN;
    case BSON_TYPE_BOOL:
        return NODE_BOOL;
    case BSON_TYPE_INT32:
    case BSON_TYPE_INT64:
        return element_integer(value) > LARGEST_EXACT_INTEGER ||
                       element_integer(value) < -LARGEST_EXACT_INTEGER
                   ? NODE_BIG_INTEGER
                   : NODE_INTEGER;
    case BSON_TYPE_DOUBLE:
        return NODE_DOUBLE;
    case BSON_TYPE_DECIMAL128:
        return NODE_DECIMAL;
    case BSON_TYPE_UTF8:
        return NODE_STRING;
    case BSON_TYPE_OID:
        return NODE_OBJECT_ID;
    case BSON_TYPE_DATE_TIME:
        return NODE_DATE;
    case BSON_TYPE_ARRAY:
        return NODE_ARRAY;
    case BSON_TYPE_DOCUMENT:
        return value->value.size > EMPTY_DOCUMENT_SIZE ? NODE_TUPLE : NODE_UNKNOWN;
    default:
        if (element_is_binary(value, BSON_SUBTYPE_BINARY))
            return NODE_BYTES;
        return element_is_uuid(value) ? NODE_UUID : NODE_JSON;
    }
}

bool decimal_digits(const struct element *value, int *whole_digits, int *scale)
{
    struct decimal decimal;
    if (!element_decimal(value, &decimal))
        return false;
    *whole_digits = decimal.exponent;
    for (__uint128_t power = 1; power <= decimal.coefficient; power *= 10)
        ++*whole_digits;
    *scale = decimal.exponent < 0 ? -decimal.exponent : 0;
    return *whole_digits <= MAX_DECIMAL_DIGITS && *scale <= MAX_DECIMAL_DIGITS;
}

static struct values members_of(struct learner *learner, struct values containers, bson_type_t type)
{
    struct values members = {0};
    struct element member;
    EACH (container, containers)
        if (container->type == type)
            for (struct walk walk = walk_of(container->value); walk_next(&walk, &member);)
                PUSH(learner->arena, members, member);
    return members;
}

/* In the order in which their names first appear. */
static struct groups group_by_name(struct learner *learner, struct values members)
{
    struct groups groups = {0};
    json_t *positions = json_owned(learner->arena, json_object());
    EACH (member, members) {
        json_t *position = json_object_get(positions, member->name.data);
        if (!position) {
            position = json_integer((json_int_t)groups.count);
            json_object_set_new_nocheck(positions, member->name.data, position);
            PUSH(learner->arena, groups, (struct group){0});
        }
        if (groups.items)
            PUSH(learner->arena, groups.items[json_integer_value(position)].values, *member);
    }
    return groups;
}

static bool keys_are_data(struct learner *learner, struct values values, size_t documents)
{
    struct values members = members_of(learner, values, BSON_TYPE_DOCUMENT);
    struct groups groups = group_by_name(learner, members);
    size_t numbered = 0;
    EACH (group, groups)
        numbered += strspn(group->values.items->name.data, "0123456789") > 0;
    return groups.count > MAX_TUPLE_FIELDS || numbered == groups.count ||
           (groups.count > FEW_KEYS && 5 * members.count < groups.count * documents);
}

static enum node_kind commonest(const size_t *counts, enum node_kind first, enum node_kind last,
                                enum node_kind otherwise)
{
    size_t most = 0;
    for (enum node_kind kind = first; kind <= last; kind++) {
        if (counts[kind] > most) {
            most = counts[kind];
            otherwise = kind;
        }
    }
    return otherwise;
}

/* In a user's table, the server converts, and only what it cannot guess is decided here. */
static enum node_kind hinted_kind(const struct type *hint, bool foreign, const size_t *counts)
{
    switch (hint->kind) {
    case TYPE_ARRAY:
        return NODE_ARRAY;
    case TYPE_MAP:
        return NODE_MAP;
    case TYPE_TUPLE:
        return foreign && !counts[NODE_TUPLE] ? NODE_UNKNOWN : NODE_TUPLE;
    case TYPE_STRING:
    case TYPE_FIXED_STRING:
        return foreign ? NODE_TEXT : commonest(counts, NODE_STRING, NODE_JSON, NODE_STRING);
    default:
        break;
    }
    if (foreign)
        return type_is_family(hint, "JSON") ? NODE_TEXT : NODE_UNKNOWN;
    static const enum node_kind kinds[TYPE_OTHER + 1] = {[TYPE_BOOL] = NODE_BOOL,
                                                         [TYPE_INTEGER] = NODE_BIG_INTEGER,
                                                         [TYPE_FLOAT] = NODE_DOUBLE,
                                                         [TYPE_DECIMAL] = NODE_DECIMAL,
                                                         [TYPE_TIME] = NODE_DATE};
    return kinds[hint->kind];
}

static enum node_kind first_kind(struct learner *learner, struct values values,
                                 const size_t *counts, int depth)
{
    size_t families[NODE_KINDS];
    memcpy(families, counts, sizeof families);
    families[NODE_INTEGER] += counts[NODE_BIG_INTEGER] + counts[NODE_DOUBLE] + counts[NODE_DECIMAL];
    enum node_kind kind = commonest(families, NODE_BOOL, NODE_TUPLE, NODE_UNKNOWN);
    if (kind >= NODE_ARRAY && depth >= MAX_DEPTH)
        return NODE_JSON;
    return kind == NODE_TUPLE && keys_are_data(learner, values, counts[NODE_TUPLE]) ? NODE_MAP
                                                                                    : kind;
}

static void widen_number(struct node *node, struct values values, const size_t *counts)
{
    if (node->kind == NODE_INTEGER)
        node->kind = commonest(counts, NODE_BIG_INTEGER, NODE_DECIMAL, NODE_INTEGER);
    if (node->kind == NODE_BIG_INTEGER && counts[NODE_DECIMAL])
        node->kind = NODE_DECIMAL;
    if (node->kind != NODE_DECIMAL)
        return;
    node->whole_digits = BSON_MAX(node->whole_digits, INT64_DIGITS);
    int whole_digits, scale;
    EACH (value, values) {
        if (value->type == BSON_TYPE_DECIMAL128 && decimal_digits(value, &whole_digits, &scale)) {
            node->whole_digits = BSON_MAX(node->whole_digits, whole_digits);
            node->scale = BSON_MAX(node->scale, scale);
        }
    }
}

static bool holds(const struct node *node, const struct element *value)
{
    enum node_kind kind = node_kind_of(value);
    int whole_digits, scale;
    if (kind == NODE_UNKNOWN)
        return value->type == BSON_TYPE_NULL || node->kind >= NODE_TUPLE;
    switch (node->kind) {
    case NODE_BIG_INTEGER:
        return element_is_integer(value);
    case NODE_DOUBLE:
        return kind == NODE_INTEGER || kind == NODE_DOUBLE;
    case NODE_DECIMAL:
        return element_is_integer(value) ||
               (kind == NODE_DECIMAL && decimal_digits(value, &whole_digits, &scale));
    case NODE_MAP:
        return kind == NODE_TUPLE;
    default:
        return kind == node->kind;
    }
}

static void make_text(struct node *node)
{
    node->kind = NODE_TEXT;
    node->children = (struct nodes){0};
}

/* An array's length is stored, so its elements need a type even if all so far were null. */
static void default_unknown_types(struct node *node)
{
    if (!node_is_hollow(node))
        return;
    if (node->children.count)
        default_unknown_types(node->children.items[0]);
    else
        node->kind = node->kind == NODE_TUPLE ? NODE_JSON : NODE_STRING;
}

static void learn_elements(struct learner *learner, struct node *node, struct values values,
                           const struct type *hint, int depth)
{
    bool is_map = node->kind == NODE_MAP;
    struct values elements =
        members_of(learner, values, is_map ? BSON_TYPE_DOCUMENT : BSON_TYPE_ARRAY);
    if (!node->children.count)
        schema_add_node(learner->schema, node, span_of(""));
    bool hinted = hint && hint->kind == (is_map ? TYPE_MAP : TYPE_ARRAY);
    EACH (child, node->children) {
        learn(learner, *child, elements, hinted ? hint->fields.items[is_map].type : NULL,
              depth + 1);
        if (elements.count || is_map)
            default_unknown_types(*child);
    }
}

/* With more new names than there is room for, the rare ones are not worth a column. */
static size_t fewest_values_admitted(const struct learner *learner, struct groups groups,
                                     size_t documents)
{
    size_t unknown = 0;
    EACH (group, groups)
        unknown += !group->node;
    if (learner->schema->rules.foreign || learner->schema->size + unknown <= MAX_SCHEMA_NODES)
        return 0;
    return BSON_MIN(documents, 2 + documents / 20);
}

static const struct type *hint_for(const struct schema *schema, struct fields hints,
                                   const char *name)
{
    const struct field *field =
        schema->rules.foreign ? fields_find(hints, name) : fields_find_exact(hints, name);
    return field ? field->type : NULL;
}

static void learn_fields(struct learner *learner, struct node *node, struct values values,
                         struct fields hints, int depth)
{
    struct schema *schema = learner->schema;
    bool top_level = node == &schema->root;
    struct groups groups = group_by_name(learner, members_of(learner, values, BSON_TYPE_DOCUMENT));
    EACH (group, groups)
        group->node = node_child(node, group->values.items->name);
    size_t fewest = fewest_values_admitted(learner, groups, values.count);

    /* Add all siblings first, so that one field's children cannot use up the limit on nodes. */
    EACH (group, groups) {
        struct span name = group->values.items->name;
        if (group->node || (top_level && schema->key && span_is(name, "_id")))
            continue;
        enum field_role role = top_level ? schema_role(schema, name.data) : FIELD_KEPT;
        if ((role != FIELD_KEPT || group->values.count >= fewest) &&
            schema_admits(schema, node, name)) {
            group->node = schema_add_node(schema, node, name);
            group->node->kind = role == FIELD_UNUSED ? NODE_SKIPPED : NODE_UNKNOWN;
            schema->size -= role == FIELD_UNUSED;
        } else if (schema->rules.foreign && !top_level) {
            make_text(node);
            return;
        }
    }
    node->closed |= fewest > 0;
    EACH (group, groups)
        if (group->node)
            learn(learner, group->node, group->values,
                  hint_for(schema, hints, group->node->name.data), depth + 1);
}

static void learn(struct learner *learner, struct node *node, struct values values,
                  const struct type *hint, int depth)
{
    bool foreign = learner->schema->rules.foreign;
    size_t counts[NODE_KINDS] = {0};
    if (node->kind == NODE_SKIPPED || node->kind == NODE_TEXT)
        return;
    EACH (value, values)
        counts[node_kind_of(value)]++;

    if (node->kind == NODE_UNKNOWN) {
        if (node->number && !foreign) /* Its column is only a placeholder for it. */
            hint = NULL;
        node->kind = hint ? hinted_kind(hint, foreign, counts) : NODE_UNKNOWN;
        if (hint && !foreign && type_is_family(hint, "UUID"))
            node->kind = NODE_UUID;
        if (hint && node->kind == NODE_DECIMAL) {
            node->scale = BSON_MIN(hint->scale, MAX_DECIMAL_DIGITS);
            node->whole_digits = BSON_MIN(hint->precision - hint->scale, MAX_DECIMAL_DIGITS);
        }
        if (node->kind == NODE_UNKNOWN)
            node->kind = first_kind(learner, values, counts, depth);
        node->drops_null = node->kind >= NODE_ARRAY && (foreign || node->number);
    }
    widen_number(node, values, counts);
    EACH (value, values)
        if (foreign && !holds(node, value))
            make_text(node);

    bool hints_fields = hint && hint->kind == TYPE_TUPLE;
    if (node->kind == NODE_TUPLE)
        learn_fields(learner, node, values, hints_fields ? hint->fields : (struct fields){0},
                     depth);
    else if (node->kind >= NODE_ARRAY)
        learn_elements(learner, node, values, hint, depth);
}

bool schema_learn(struct schema *schema, struct documents documents)
{
    if (schema->rules.whole_document)
        return false;
    struct learner learner = {schema, arena_new()};
    json_t *before = json_owned(learner.arena, schema_save(schema));
    struct values values = {0};
    EACH (document, documents)
        PUSH(learner.arena, values,
             (struct element){.type = BSON_TYPE_DOCUMENT, .value = *document});
    learn_fields(&learner, &schema->root, values, schema->rules.hints, 0);
    schema_index(schema);
    bool changed = !json_equal(before, json_owned(learner.arena, schema_save(schema)));
    arena_free(learner.arena);
    return changed;
}
