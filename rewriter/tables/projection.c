#include "rewriter/tables/projection.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/quote.h"
#include "parser/select_list.h"
#include "rewriter/sql/template.h"
#include "rewriter/types/far_times.h"

void checks_add(const struct converter *converter, struct checks *checks,
                const struct conversion *conversion, const char *column, const char *value,
                const struct type *to)
{
    struct arena *arena = converter->arena;
    static const char *const reasons[FLAW_KINDS] = {
        [FLAW_INVALID] = "cannot be stored exactly as %s",
        [FLAW_OUT_OF_RANGE] = "is out of range for %s. Widen the column, or choose out_of_range = "
                              "'clamp' or, for a Nullable column, 'null'",
        [FLAW_NULL] = "is or holds NULL, which %s cannot store. Make the column Nullable, give it "
                      "a DEFAULT, or choose nulls = 'default'",
        [FLAW_ROUNDED] = "has more decimal places than %s. Give the column more, or read it as a "
                         "float and round it in COLUMNS, as in * REPLACE (round(v, 2) AS v)",
        [FLAW_CLAMPED] = "out-of-range values clamped in %s",
        [FLAW_NULLED] = "out-of-range values made NULL in %s",
        [FLAW_DEFAULTED] = "NULLs replaced by the default in %s",
        [FLAW_DROPPED] = "JSON values stored without their nulls and empty objects in %s"};
    for (enum flaw flaw = 0; flaw < FLAW_KINDS; flaw++) {
        const char *subject = flaw_is_fatal(flaw) ? type_print(arena, to) : column;
        if (!conversion->flaws[flaw])
            continue;
        const char *reason = arena_printf(arena, reasons[flaw], subject);
        if (flaw == FLAW_OUT_OF_RANGE && converter->lacks_far_times && type_holds_far_times(to))
            reason = arena_printf(arena,
                                  "is out of range for %s, which on this server spans at most 1900 "
                                  "to 2299. Choose out_of_range = 'clamp' or 'null', or use "
                                  "ClickHouse %s",
                                  subject, feature_since(FEATURE_FAR_TIMES));
        else if (flaw == FLAW_OUT_OF_RANGE && to->kind == TYPE_TIME && to->bits != 32 &&
                 to->scale < 8)
            reason = arena_printf(arena,
                                  "is out of range for %s, which spans the years 1 to 9999. Store "
                                  "its ticks with reinterpretAsInt64 in COLUMNS, or choose "
                                  "out_of_range = 'clamp' or, for a Nullable column, 'null'",
                                  subject);
        PUSH(arena, *checks, (struct check){conversion->flaws[flaw], flaw, column, value, reason});
    }
}

const char *projection_probe(const struct projection *projection)
{
    if (!projection->columns && !projection->where)
        return NULL;
    struct arena *arena = projection->arena;
    struct text inputs = text_new(arena);
    EACH (input, projection->inputs) /* Not constants, which the server would compute with. */
        text_item(&inputs, ", ", "materialize(defaultValueOfTypeName(%s)) AS %s",
                  sql_string(arena, type_print(arena, input->type)), sql_name(arena, input->name));
    return arena_printf(
        arena, "(SELECT %s FROM (SELECT * FROM (SELECT %s) WHERE (%s)) AS " INPUT_ALIAS ")",
        projection->columns ? projection->columns : "*", inputs.data,
        projection->where ? projection->where : "1");
}

static const struct input *find_input(const struct projection *projection, const char *name)
{
    EACH (input, projection->inputs)
        if (string_equal(input->name, name))
            return input;
    return NULL;
}

enum status exceptions_check(struct arena *arena, const char *columns, struct fields inputs,
                             struct error *err)
{
    struct select_list list = select_list_parse(arena, columns);
    struct strings names = {0};
    EACH (input, inputs)
        PUSH(arena, names, input->name);
    return select_list_check(arena, &list, names, err);
}

enum status projection_outputs(const struct projection *projection, struct fields described,
                               struct fields *outputs, struct error *err)
{
    struct arena *arena = projection->arena;
    *outputs = (struct fields){0};
    EACH (input, projection->inputs) {
        if (strstr(input->name, HIDDEN_PREFIX))
            return error_set(err, CH_BAD_ARGUMENTS, "The name of column %s is reserved for chgate",
                             input->name);
        if (!projection->columns && !input->incidental)
            PUSH(arena, *outputs, (struct field){input->name, input->type});
    }
    if (!projection->columns)
        return ST_OK;
    struct select_list list = select_list_parse(arena, projection->columns);
    EACH (field, described) {
        const struct input *input = find_input(projection, field->name);
        if (input && input->incidental)
            continue;
        /* The server tells two columns of one name apart by qualifying one. */
        bool is_qualified = !input && string_starts_with(field->name, INPUT_ALIAS ".");
        const char *name = field->name + (is_qualified ? sizeof INPUT_ALIAS : 0);
        if (is_qualified || fields_find_exact(*outputs, name))
            return error_set(err, CH_AMBIGUOUS_COLUMN_NAME,
                             "COLUMNS gives two columns named %s. To change one that * brings, "
                             "write * REPLACE (... AS %s)",
                             name, plain_name(arena, name));
        const struct select_item *item = select_list_output(&list, field->name);
        if (item && item->source)
            input = find_input(projection, item->source);
        /* Keep the input's type, which has flags that its printed form lacks. */
        bool kept = input && type_equal(arena, input->type, field->type);
        PUSH(arena, *outputs, (struct field){field->name, kept ? input->type : field->type});
    }
    return ST_OK;
}

struct feed {
    const struct field *output;
    const char *sql;
    const struct type *type;
};

/* The server flattens a Nested column n into arrays named n.a and n.b. */
static struct feed find_flattened(struct arena *arena, struct fields outputs, const char *name)
{
    const char *dot = strchr(name, '.');
    const struct field *parent =
        dot ? fields_find(outputs, arena_copy(arena, name, (size_t)(dot - name))) : NULL;
    if (!parent)
        return (struct feed){0};
    bool repeated = parent->type->kind == TYPE_ARRAY;
    const struct type *tuple = repeated ? parent->type->fields.items[0].type : parent->type;
    const struct field *child =
        tuple->kind == TYPE_TUPLE ? fields_find(tuple->fields, dot + 1) : NULL;
    if (!child)
        return (struct feed){0};
    return (struct feed){parent,
                         arena_printf(arena, "tupleElement(%s, %td)", sql_name(arena, parent->name),
                                      child - tuple->fields.items + 1),
                         repeated ? type_array(arena, child->type) : child->type};
}

static void skip_unflattened(struct projection *projection, struct fields outputs,
                             struct fields targets, struct strings fed)
{
    struct arena *arena = projection->arena;
    EACH (output, outputs) {
        const struct type *type = output->type;
        type = type->kind == TYPE_ARRAY ? type->fields.items[0].type : type;
        if (!strings_contain(fed, output->name) || fields_find(targets, output->name))
            continue;
        EACH (child, type->fields) {
            const char *path =
                child->name ? arena_printf(arena, "%s.%s", output->name, child->name) : NULL;
            if (path && !fields_find(targets, path))
                PUSH(arena, projection->skipped, path);
        }
    }
}

const char *undotted_name(struct arena *arena, struct fields outputs, const char *name)
{
    name = string_replace(arena, name, ".", "_");
    while (fields_find(outputs, name))
        name = arena_printf(arena, "%s_", name);
    return name;
}

static enum status find_feed(const struct projection *projection, struct fields outputs,
                             struct fields targets, const char *name, struct feed *feed,
                             struct error *err)
{
    struct arena *arena = projection->arena;
    const struct field *found = NULL;
    EACH (output, outputs) {
        const struct field *wants =
            string_equal_nocase(output->name, name) ? fields_find(targets, output->name) : NULL;
        bool is_undotted = projection->matches_undotted && strchr(output->name, '.') &&
                           strncmp(output->name, name, strcspn(output->name, ".")) == 0 &&
                           strchr(name, '_') && !fields_find(targets, output->name) &&
                           string_equal(undotted_name(arena, outputs, output->name), name);
        if (!is_undotted && (!wants || !string_equal(wants->name, name)))
            continue;
        if (found)
            return error_set(err, CH_AMBIGUOUS_COLUMN_NAME,
                             "The source has both %s and %s, and either could fill column %s. "
                             "Choose in COLUMNS",
                             found->name, output->name, name);
        found = output;
    }
    *feed = found ? (struct feed){found, sql_name(arena, found->name), found->type}
                  : find_flattened(arena, outputs, name);
    return ST_OK;
}

static enum status feed_column(struct projection *projection, struct converter *converter,
                               const struct select_list *list, const struct column *column,
                               struct feed feed, struct error *err)
{
    struct arena *arena = projection->arena;
    const struct select_item *item = select_list_output(list, feed.output->name);
    const struct input *input =
        find_input(projection, item && item->source ? item->source : feed.output->name);
    bool is_copy = !item || item->source;
    const struct type *to = column->type;
    bool takes_default = column->has_default && !type_holds_null(to);
    if (input && input->absent && column->has_default && is_copy)
        return ST_OK;
    if (input && input->blank_is_empty && type_is_string(feed.type) && type_is_string(to) &&
        !to->nullable && !takes_default) {
        feed.sql = sql_fill(arena, "ifNull($x, '')", feed.sql);
        feed.type = type_plain(arena, feed.type);
    }
    struct conversion conversion;
    TRY(convert(converter, column->name, feed.sql, feed.type,
                takes_default ? type_nullable(arena, to) : to, &conversion, err));
    if (takes_default && type_holds_null(feed.type)) /* The server fills these in. */
        conversion.flaws[FLAW_DEFAULTED] = sql_fill(arena, "isNull($x)", feed.sql);
    checks_add(converter, &projection->checks, &conversion, column->name,
               converter_shown(converter, feed.sql, feed.type), to);
    if (type_is_number(to) || type_is_temporal(to))
        projection->guarded = projection->values.count;
    PUSH(arena, projection->targets, column->name);
    PUSH(arena, projection->values, conversion.value);
    return ST_OK;
}

/* What COLUMNS or the table leaves out is neither checked nor shown in a reject. */
static void adopt_input_checks(struct projection *projection, const struct select_list *list,
                               struct strings fed)
{
    struct arena *arena = projection->arena;
    struct checks kept = {0}, all = {0};
    EACH (check, projection->input_checks) {
        if (*check->column && !strings_contain(fed, check->column) &&
            !select_list_reads(list, check->column) &&
            !expression_mentions(arena, projection->where, check->column))
            continue;
        struct check outer = *check;
        outer.condition = arena_printf(arena, HIDDEN_PREFIX "flaw%zu", kept.count);
        outer.value = arena_printf(arena, HIDDEN_PREFIX "value%zu", kept.count);
        if (!*check->column && projection->columns)
            outer.value = *check->reason
                              ? "NULL"
                              : sql_fill(arena, "extract($x, '^[^\\n]*\\n[^\\n]*')", outer.value);
        PUSH(arena, kept, *check);
        PUSH(arena, all, outer);
    }
    EACH (check, projection->checks)
        PUSH(arena, all, *check);
    projection->input_checks = kept;
    projection->checks = all;
}

enum status projection_match(struct projection *projection, struct converter *converter,
                             struct fields outputs, struct columns table, struct error *err)
{
    struct arena *arena = projection->arena;
    struct fields targets = {0};
    struct strings fed = {0}, names = {0};
    struct select_list list = select_list_parse(arena, projection->columns);
    projection->outputs = outputs;
    projection->plans_slowly = converter->plans_slowly;
    EACH (column, table)
        if (!column->computed && !strings_contain(projection->carried, column->name))
            PUSH(arena, targets, (struct field){column->name, column->type});
    EACH (output, outputs)
        PUSH(arena, names, output->name);
    EACH (column, table) {
        struct feed feed;
        if (column->computed || strings_contain(projection->carried, column->name))
            continue;
        TRY(find_feed(projection, outputs, targets, column->name, &feed, err));
        if (!feed.output && !column->has_default)
            return error_set(
                err, CH_THERE_IS_NO_COLUMN,
                "Nothing fills column %s, and it has no DEFAULT. Add it in COLUMNS, or "
                "give it a DEFAULT. The source has: %s",
                column->name, strings_join(arena, names, ", "));
        if (!feed.output)
            continue;
        PUSH(arena, fed, feed.output->name);
        TRY(feed_column(projection, converter, &list, column, feed, err));
    }
    if (!projection->values.count)
        return error_set(err, CH_THERE_IS_NO_COLUMN,
                         "The table has none of the source's columns: %s",
                         strings_join(arena, names, ", "));
    EACH (name, names)
        if (!strings_contain(fed, *name))
            PUSH(arena, projection->skipped, *name);
    skip_unflattened(projection, outputs, targets, fed);
    EACH (path, converter->skipped)
        PUSH(arena, projection->skipped, *path);
    converter->skipped = (struct strings){0};
    adopt_input_checks(projection, &list, fed);
    return ST_OK;
}
