/* Prunes partitions by the parts of WHERE that use only partition keys. The server evaluates those
 * parts, so they may call any of its functions. */
#include "connectors/hive/hive.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/answer.h"
#include "parser/expression.h"
#include "parser/options.h"
#include "parser/quote.h"

#define NUMBER HIDDEN_PREFIX "number"
#define CHOSEN HIDDEN_PREFIX "chosen"

/* Splits at the top-level ANDs. If another operator binds more loosely, the whole is one part. */
static struct strings split_conjunction(struct arena *arena, const char *where)
{
    struct strings parts = {0};
    struct span rest = span_of(where);
    const char *start = where;
    int depth = 0, betweens = 0;
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END;) {
        depth += token_nesting(token);
        if (!depth && (token_is_word(token, "OR CASE AS") || token_is_symbol(token, '?'))) {
            parts = (struct strings){0};
            start = where;
            break;
        }
        betweens += !depth && token_is_word(token, "BETWEEN");
        if (depth || !token_is_word(token, "AND"))
            continue;
        if (betweens) {
            betweens--;
            continue;
        }
        PUSH(arena, parts, arena_copy(arena, start, (size_t)(token.text.data - start)));
        start = rest.data;
    }
    PUSH(arena, parts, start);
    return parts;
}

static bool mentions_any(struct arena *arena, const char *sql, struct fields fields)
{
    EACH (field, fields)
        if (expression_mentions(arena, sql, field->name))
            return true;
    return false;
}

static bool differs_by_row(const struct hive *hive, const char *sql)
{
    struct span rest = span_of(sql);
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END;) {
        const char *word = arena_copy(hive->arena, token.text.data, token.text.size);
        bool is_call = token.kind == TOKEN_WORD && token_is_symbol(lexer_peek(rest), '(');
        if (token_is_word(token, "_path _file") ||
            (is_call &&
             (strncasecmp(word, "rand", 4) == 0 || string_starts_with(word, "generate") ||
              string_starts_with(word, "rowNumber"))))
            return true;
    }
    return mentions_any(hive->arena, sql, hive->columns);
}

/* NULL if no part of WHERE is about partitions alone. */
static const char *partition_condition(struct hive *hive)
{
    struct strings parts = split_conjunction(hive->arena, hive->session->clauses->where);
    struct text condition = text_new(hive->arena);
    hive->session->where_pushed_down = true;
    EACH (part, parts) {
        if (mentions_any(hive->arena, *part, hive->keys) && !differs_by_row(hive, *part))
            text_item(&condition, " AND ", "(%s)", *part);
        else
            hive->session->where_pushed_down = false;
    }
    return condition.size ? condition.data : NULL;
}

static const char *value_in_name(struct arena *arena, const char *name, size_t key)
{
    struct strings parts = string_split(arena, name, '/');
    const char *equals = key < parts.count ? strchr(parts.items[key], '=') : NULL;
    const char *value = equals ? url_decode(arena, span_of(equals + 1), false) : NULL;
    return string_equal(value, NULL_FOLDER) ? NULL : value;
}

/* A row for each partition, with its keys typed as the load types them. One whose value does not
 * fit its type is chosen, so that the load reports it. */
static enum status partitions_sql(struct hive *hive, struct strings names, const char *condition,
                                  const char **sql, struct error *err)
{
    struct arena *arena = hive->arena, *scratch = arena_child(arena);
    struct options options = hive->session->source->options;
    struct text texts = text_new(arena), typed = text_new(arena);
    const char *flawed = "0";
    for (size_t i = 0; i < hive->keys.count; i++) {
        const struct field *key = &hive->keys.items[i];
        const char *text = arena_printf(arena, HIDDEN_PREFIX "text%zu", i);
        text_add(&texts, ", CAST([");
        EACH (name, names) {
            text_printf(&texts, "%s%s", name > names.items ? "," : "",
                        sql_string(scratch, value_in_name(scratch, *name, i)));
            arena_reset(scratch);
        }
        text_printf(&texts, "], 'Array(Nullable(String))')[number + 1] AS %s", text);
        struct type *type = type_copy(arena, key->type);
        if (type->kind == TYPE_TIME)
            type->zone = options_text(options, "timezone", "UTC");
        struct converter converter = converter_of(arena, options, "UTC");
        struct conversion conversion;
        TRY(convert(&converter, key->name, text, read_plan_text_type(arena, 0), type, &conversion,
                    err));
        text_printf(&typed, ", CAST(%s, %s) AS %s", conversion.value,
                    sql_string(arena, type_print(arena, type)), sql_name(arena, key->name));
        flawed = sql_or(arena, flawed, conversion.flaws[FLAW_INVALID]);
    }
    *sql = arena_printf(arena,
                        "(SELECT *, " HIDDEN_PREFIX "flawed OR ifNull(%s, 0) AS " CHOSEN
                        " FROM (SELECT " NUMBER ", %s AS " HIDDEN_PREFIX
                        "flawed%s FROM (SELECT number AS " NUMBER "%s FROM numbers(%zu))))",
                        condition, flawed, typed.data, texts.data, names.count);
    return ST_OK;
}

/* Hive compares a string with a number, and ClickHouse does not. */
static void explain_where_error(const struct hive *hive, struct error *err)
{
    error_prefix(err, "WHERE cannot choose by the partition columns (%s): ",
                 fields_print(hive->arena, hive->keys));
}

enum status hive_prune(struct hive *hive, struct strings *names, struct error *err)
{
    struct arena *arena = hive->arena;
    const char *condition = hive->session->clauses->where ? partition_condition(hive) : NULL;
    if (!condition || !names->count)
        return ST_OK;
    EACH (key, hive->keys)
        if (expression_mentions(arena, condition, key->name))
            PUSH(arena, hive->choosing_keys, key->name);
    const char *partitions;
    struct rows rows;
    struct strings chosen = {0};
    TRY(partitions_sql(hive, *names, condition, &partitions, err));
    enum status st = clickhouse_select(
        hive->session->clickhouse, arena,
        arena_printf(arena, "SELECT " NUMBER ", toUInt8(" CHOSEN ") FROM %s", partitions), 2, &rows,
        err);
    if (st == ST_FAILED)
        explain_where_error(hive, err);
    TRY(st);
    EACH (row, rows) {
        size_t number = (size_t)integer_of(row->items[0]);
        if (number >= names->count)
            return answer_is_implausible(err);
        struct strings *side = integer_of(row->items[1]) ? &chosen : &hive->pruned;
        PUSH(arena, *side, names->items[number]);
    }
    *names = chosen;
    return ST_OK;
}
