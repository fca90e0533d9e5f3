#include "rewriter/formats/json/json_nodes.h"

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "parser/quote.h"
#include "rewriter/formats/json/json_structure.sql.h"
#include "rewriter/sql/template.h"

#define MAX_DEPTH 32
#define MAX_REPEATING_PATTERNS 1000
#define REPLACEMENT_CHARACTER "\xEF\xBF\xBD"

struct json_structure *json_structure_new(struct arena *arena)
{
    struct json_structure *structure = ARENA_NEW(arena, struct json_structure);
    structure->arena = arena;
    return structure;
}

void json_structure_fit(struct json_structure *structure, struct features features)
{
    structure->reader_minds_case = !features.has[FEATURE_JSON_KEYS_IN_ANY_CASE];
}

const char *json_pattern_sql(struct arena *arena, const char *row)
{
    return sql_fill(arena, ROW_PATTERN_SQL, row);
}

const char *json_skeletons_sql(struct arena *arena, const char *relation)
{
    return SQL_FILL(arena, SKELETONS_SQL, "relation", relation, "pattern",
                    json_pattern_sql(arena, "json"));
}

static void bypass_reader(struct json_structure *structure)
{
    structure->changed |= !structure->defeats_reader;
    structure->defeats_reader = true;
}

static void mark(struct json_structure *structure, struct node *node, unsigned seen)
{
    structure->changed |= (node->seen & seen) != seen;
    node->seen |= seen;
}

/* At the top, the reader matches keys ignoring case, so Amount and amount are one column unless
 * a row has both. */
static struct node *find_member(struct node *node, const json_t *object, const char *key,
                                bool at_top)
{
    struct node *similar = NULL;
    EACH (member, node->members) {
        if (string_equal((*member)->key, key))
            return *member;
        if (at_top && string_equal_nocase((*member)->key, key) &&
            !json_object_get(object, (*member)->key))
            similar = *member;
    }
    return similar;
}

static void add_value(struct json_structure *structure, struct node *node, json_t *value,
                      int depth);

static void add_members(struct json_structure *structure, struct node *node, json_t *object,
                        int depth)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        struct node *member = find_member(node, object, key, depth == 0);
        /* These cannot name a tuple's field, or would clash with the server's own subcolumns. */
        bool unusable = !*key || (depth && (strchr(key, '.') || string_in(key, "null size0")));
        if (!member && (unusable ||
                        node->members.count == (depth ? MAX_JSON_NESTED_KEYS : MAX_JSON_COLUMNS))) {
            mark(structure, node, SEEN_TOO_MUCH);
            return;
        }
        if (!member) {
            member = ARENA_NEW(structure->arena, struct node);
            member->key = arena_strdup(structure->arena, key);
            PUSH(structure->arena, node->members, member);
            structure->changed = true;
        }
        if (!depth && structure->reader_minds_case &&
            !string_equal(read_plan_read_name(structure->arena, member->key), key))
            bypass_reader(structure);
        add_value(structure, member, value, depth + 1);
    }
}

static void add_value(struct json_structure *structure, struct node *node, json_t *value, int depth)
{
    if (json_is_null(value) || (node->seen & SEEN_TOO_MUCH))
        return;
    if (depth > MAX_DEPTH) {
        mark(structure, node, SEEN_TOO_MUCH);
    } else if (json_is_object(value)) {
        mark(structure, node, SEEN_OBJECT);
        add_members(structure, node, value, depth);
    } else if (json_is_array(value)) {
        mark(structure, node, SEEN_ARRAY);
        if (!node->element)
            node->element = ARENA_NEW(structure->arena, struct node);
        for (size_t i = 0; i < json_array_size(value); i++)
            add_value(structure, node->element, json_array_get(value, i), depth + 1);
    } else {
        mark(structure, node, json_is_string(value) ? SEEN_STRING : SEEN_NUMBER);
    }
}

/* Python writes NaN and Infinity, which JSON lacks. Makes each a 0, and says if there was one. */
static bool zero_non_finite(char *skeleton)
{
    bool is_quoted = false, found = false;
    for (char *at = skeleton; *at; at++) {
        size_t size = string_starts_with(at, "NaN")        ? 3
                      : string_starts_with(at, "Infinity") ? 8
                                                           : 0;
        if (size && !is_quoted) {
            memset(at, ' ', size);
            *at = '0';
            found = true;
        }
        is_quoted ^= *at == '"';
        at += *at == '\\' && at[1];
    }
    return found;
}

static json_t *parse_skeleton(struct json_structure *structure, const char *skeleton,
                              const char *pattern)
{
    struct arena *scratch = arena_new();
    char *text = arena_strdup(scratch, skeleton);
    bool is_odd = zero_non_finite(text) || strstr(text, REPLACEMENT_CHARACTER);
    json_t *row = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
    bool repeats_key = !row && (row = json_loads(text, 0, NULL));
    arena_free(scratch);
    if (!json_is_object(row) || is_odd || repeats_key)
        bypass_reader(structure);
    if (repeats_key && structure->repeating_patterns.count <= MAX_REPEATING_PATTERNS &&
        !strings_contain(structure->repeating_patterns, pattern)) {
        PUSH(structure->arena, structure->repeating_patterns,
             arena_strdup(structure->arena, pattern));
        structure->changed = true;
    }
    return row;
}

enum status json_structure_add(struct json_structure *structure, const char *skeleton,
                               const char *pattern, bool *changed, struct error *err)
{
    structure->changed = false;
    json_t *row = parse_skeleton(structure, skeleton, pattern);
    if (json_is_object(row))
        add_value(structure, &structure->root, row, 0);
    json_decref(row);
    *changed |= structure->changed;
    if (structure->repeating_patterns.count > MAX_REPEATING_PATTERNS)
        return error_set(
            err, CH_LIMIT_EXCEEDED,
            "More than %d kinds of JSON rows have the same key twice. " AS_STRING_ADVICE,
            MAX_REPEATING_PATTERNS);
    if (!(structure->root.seen & SEEN_TOO_MUCH))
        return ST_OK;
    return error_set(
        err, CH_LIMIT_EXCEEDED,
        "The JSON rows have an empty key, or more than %d different keys. " AS_STRING_ADVICE,
        MAX_JSON_COLUMNS);
}

/* Adds the keys whose values, or the elements of whose arrays, have only been numbers. */
static void gather_number_keys(const struct node *node, const char *key, struct text *keys)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_- ";
    if (node->seen == SEEN_NUMBER) /* Other characters may be written as escapes. */
        text_item(keys, "|", "%s", key[strspn(key, plain)] ? "[^:]*" : key);
    if (node->element)
        gather_number_keys(node->element, key, keys);
    EACH (member, node->members)
        gather_number_keys(*member, (*member)->key, keys);
}

const char *json_quoted_number_sql(struct arena *arena, const struct json_structure *structure,
                                   const struct column_users *users)
{
    struct text keys = text_new(arena);
    EACH (member, structure->root.members) {
        struct column_use use = column_use_of(arena, users, (*member)->key);
        if (!use.wanted && (use.is_computed || (use.is_stored && !users->targets.count)))
            gather_number_keys(*member, (*member)->key, &keys);
    }
    if (!keys.size)
        return NULL;
    const char *pattern =
        arena_printf(arena,
                     "(?i)\"(?:%s)\"\\s*:\\s*(?:\\[[^\"{}]*)?"
                     "\"(?:-?[0-9][0-9.e+-]*|true|false|nan|-?inf[a-z]*)\"\\s*[,\\]}]",
                     keys.data);
    return arena_printf(arena, "match(json, %s)", sql_string(arena, pattern));
}

bool json_structure_is_empty(const struct json_structure *structure)
{
    return !structure->root.members.count;
}
