#include "rewriter/tables/versioned.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/expression.h"
#include "parser/quote.h"
#include "rewriter/sql/template.h"
#include "rewriter/tables/clone.h"
#include "rewriter/tables/versioned.sql.h"

#define NEVER_EXPIRES "9223372036854775807"

enum synced_engine synced_engine_of(const char *text)
{
    struct engine engine = engine_of(text ? text : "ReplacingMergeTree");
    if (engine.kind == ENGINE_MERGE_TREE && !engine.merges_rows)
        return SYNCED_APPENDS;
    return engine.replaces_rows ? SYNCED_VERSIONS : SYNCED_UNFIT;
}

/* The text before the first of these words that is outside brackets; rest starts at that word. */
static const char *take_until_word(struct arena *arena, struct span *rest, const char *words)
{
    const char *start = rest->data;
    int depth = 0;
    for (struct token token; (token = lexer_peek(*rest)).kind != TOKEN_END; lexer_next(rest)) {
        if (!depth && token_is_word(token, words))
            break;
        depth += token_nesting(token);
    }
    struct span taken = span_trim((struct span){start, (size_t)(rest->data - start)});
    return arena_copy(arena, taken.data, taken.size);
}

/* The items of "a, b", "(a, b)" or "tuple(a, b)". */
static struct strings key_items(struct arena *arena, const char *key)
{
    const char *expected, *open = key + (string_starts_with(key, "tuple(") ? strlen("tuple") : 0);
    if (string_equal(open, "()"))
        return (struct strings){0};
    if (*open == '(') {
        struct span rest = span_of(open + 1);
        const char *inside = expression_scan(arena, &rest, ENDS_AT_BRACKET, &expected);
        if (inside && span_trim(rest).size == 1)
            key = inside;
    }
    return expression_split(arena, key);
}

static bool lists_column(struct arena *arena, struct strings items, const char *name)
{
    EACH (item, items) {
        struct span rest = span_of(*item);
        struct token token = lexer_next(&rest);
        if (token_is_name(token) && string_equal(token_value(arena, token).data, name) &&
            lexer_peek(rest).kind == TOKEN_END)
            return true;
    }
    return false;
}

struct ttl_rule {
    const char *time;
    const char *condition;
    bool deletes;
};

static struct ttl_rule parse_ttl_rule(struct arena *arena, const char *text)
{
    struct span rest = span_of(text);
    struct ttl_rule rule = {.time =
                                take_until_word(arena, &rest, "DELETE WHERE TO RECOMPRESS GROUP")};
    rule.deletes = !token_is_word(lexer_peek(rest), "TO RECOMPRESS GROUP");
    take_until_word(arena, &rest, "WHERE");
    if (lexer_next(&rest).kind != TOKEN_END)
        rule.condition = span_trim(rest).data;
    return rule;
}

const char *ttl_expiry_sql(struct arena *arena, const char *ttl)
{
    struct strings rules = ttl ? expression_split(arena, ttl) : (struct strings){0};
    struct text times = text_new(arena);
    EACH (text, rules) {
        struct ttl_rule rule = parse_ttl_rule(arena, *text);
        if (rule.deletes)
            text_printf(&times, "if(%s, toInt64(toDateTime64(%s, 0)), " NEVER_EXPIRES "::Int64), ",
                        rule.condition ? rule.condition : "1", rule.time);
    }
    return times.size ? arena_printf(arena, "least(%s" NEVER_EXPIRES "::Int64)", times.data) : NULL;
}

const char *table_ttl(struct arena *arena, const struct table *table)
{
    struct span rest = span_of(table->engine_full);
    take_until_word(arena, &rest, "TTL");
    return lexer_next(&rest).kind == TOKEN_END ? NULL : take_until_word(arena, &rest, "SETTINGS");
}

/* If TTL deleted a key's newest version before an older one, the older would reappear. So TTL may
 * delete only a key's first version. The view hides other expired rows until they are purged. */
static const char *guarded_ttl(struct arena *arena, const char *ttl)
{
    struct strings rules = expression_split(arena, ttl);
    EACH (text, rules) {
        struct ttl_rule rule = parse_ttl_rule(arena, *text);
        if (rule.deletes && rule.condition)
            *text = arena_printf(arena, "%s DELETE WHERE _version = 0 AND (%s)", rule.time,
                                 rule.condition);
        else if (rule.deletes)
            *text = arena_printf(arena, "%s DELETE WHERE _version = 0", rule.time);
    }
    return strings_join(arena, rules, ", ");
}

struct table_clauses synced_clauses(struct arena *arena, struct table_clauses clauses,
                                    struct strings key)
{
    struct strings order =
        clauses.order_by ? key_items(arena, clauses.order_by) : (struct strings){0};
    EACH (name, key)
        if (!lists_column(arena, order, *name))
            PUSH(arena, order, sql_name(arena, *name));
    clauses.order_by = strings_join(arena, order, ", ");

    const char *engine = clauses.engine ? clauses.engine : "ReplacingMergeTree";
    struct strings given = engine_arguments(arena, &(struct table){.engine_full = engine});
    struct span name = engine_of(engine).name;
    struct text arguments = text_new(arena);
    EACH (argument, given) /* A replica's path and name. */
        if (**argument == '\'')
            text_printf(&arguments, "%s, ", *argument);
    clauses.engine = arena_printf(arena, "%.*s(%s_version, _deleted)", (int)name.size, name.data,
                                  arguments.data);
    clauses.ttl = clauses.ttl ? guarded_ttl(arena, clauses.ttl) : NULL;
    return clauses;
}

static bool multiplies_rows(struct arena *arena, const char *sql)
{
    struct span rest = span_of(sql ? sql : "");
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END;) {
        const char *name = token_is_name(token) ? token_value(arena, token).data : "";
        if (token_is_word(token, "SELECT")) /* A subquery's rows are its own. */
            expression_scan(arena, &rest, ENDS_AT_BRACKET, &(const char *){0});
        else if ((string_equal_nocase(name, "arrayJoin") || string_equal_nocase(name, "unnest")) &&
                 token_is_symbol(lexer_peek(rest), '('))
            return true;
    }
    return false;
}

enum status synced_require_single_rows(struct arena *arena, const struct table_clauses *clauses,
                                       struct error *err)
{
    if (!multiplies_rows(arena, clauses->columns) && !multiplies_rows(arena, clauses->where))
        return ST_OK;
    return error_set(err, CH_BAD_ARGUMENTS,
                     "arrayJoin makes several rows of one, but a sync keeps one row for each key. "
                     "Sync the array, and use ARRAY JOIN when you read it");
}

static bool has_column(struct arena *arena, const struct table *table, const char *name,
                       const char *type)
{
    EACH (column, table->columns)
        if (string_equal(column->name, name))
            return !column->computed &&
                   (!type || string_equal(type_print(arena, column->type), type));
    return false;
}

const char *synced_objection(struct arena *arena, const struct table *table, struct strings key)
{
    struct strings arguments = engine_arguments(arena, table);
    if (!has_column(arena, table, "_version", "UInt64") ||
        !has_column(arena, table, "_deleted", "UInt8"))
        return "it lacks the columns _version UInt64 and _deleted UInt8";
    if (!lists_column(arena, arguments, "_version") || !lists_column(arena, arguments, "_deleted"))
        return "its engine is not ReplacingMergeTree(_version, _deleted)";
    EACH (name, key)
        if (!has_column(arena, table, *name, NULL) ||
            !lists_column(arena, key_items(arena, table->sorting_key), *name))
            return arena_printf(arena, "its ORDER BY lacks the column %s", *name);
    const char *ttl = table_ttl(arena, table);
    if (ttl_expiry_sql(arena, ttl) && !expression_mentions(arena, ttl, "_version") &&
        !expression_mentions(arena, ttl, "_deleted"))
        return "its TTL would delete tombstones, and so bring deleted rows back; end it with "
               "WHERE _deleted = 0";
    return NULL;
}

struct strings synced_placement(struct arena *arena, struct columns columns, const char *order_by,
                                const char *partition_by, struct strings key)
{
    struct strings names = {0};
    EACH (column, columns)
        if (!strings_contain(key, column->name) &&
            (expression_mentions(arena, order_by, column->name) ||
             expression_mentions(arena, partition_by, column->name)))
            PUSH(arena, names, column->name);
    return names;
}

const char *synced_dead_sql(struct arena *arena, const char *ttl, const char *now)
{
    const char *expiry = ttl_expiry_sql(arena, ttl);
    return expiry ? arena_printf(arena, "(_deleted = 1 OR %s <= %s)", expiry, now)
                  : "(_deleted = 1)";
}

const char *synced_view_sql(struct arena *arena, struct table_name view, struct table_name versions,
                            const struct table_clauses *clauses, struct strings columns,
                            const char *comment)
{
    return SQL_FILL(arena, VIEW_SQL, "view", sql_table(arena, view), "on_cluster",
                    on_cluster_sql(arena, clauses->cluster), "columns", sql_names(arena, columns),
                    "versions", sql_table(arena, versions), "is_dead",
                    synced_dead_sql(arena, clauses->ttl, "toInt64(now())"), "comment", comment);
}

const char *synced_tombstones_sql(struct arena *arena, const struct table *table,
                                  const char *condition, uint64_t version)
{
    struct strings names = {0};
    EACH (column, table->columns)
        if (!column->computed && !string_in(column->name, "_version _deleted"))
            PUSH(arena, names, column->name);
    return SQL_FILL(arena, TOMBSTONES_SQL, "table", sql_table(arena, table->name), "columns",
                    sql_names(arena, names), "version", string_of_integer(arena, (int64_t)version),
                    "condition", condition);
}
