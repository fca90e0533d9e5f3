#include "rewriter/formats/inference/inference_leaves.h"

#include "base/text.h"
#include "parser/options.h"
#include "parser/quote.h"

#include <stdlib.h>

const char *raw_name(struct arena *arena, size_t column)
{
    return arena_printf(arena, HIDDEN_PREFIX "raw%zu", column);
}

static bool is_guessed(const struct type *type)
{
    return type->text_kinds || type->kind == TYPE_DAY_NUMBER;
}

/* Text that is bound for a String keeps its spelling; only an integer's is the same either way. */
static enum text_kinds kinds_for(const struct type *type, const struct type *wanted,
                                 const struct column_use *use)
{
    unsigned allowed = TEXT_ANY;
    if (wanted && type_is_number(wanted))
        allowed = use->is_computed ? TEXT_ANY : TEXT_NUMBER;
    else if (wanted && wanted->kind == TYPE_DATE)
        allowed = use->is_computed ? TEXT_ANY : TEXT_TIME;
    else if (wanted && wanted->kind != TYPE_TIME)
        allowed = use->is_computed ? TEXT_INTEGER : 0;
    return (enum text_kinds)((unsigned)type->text_kinds & allowed & use->kinds);
}

static void choose(struct leaf *leaf)
{
    bool typed_target =
        leaf->wanted && (type_is_number(leaf->wanted) || type_is_temporal(leaf->wanted));
    bool untidy = !(leaf->shared & TIDY_BIT),
         only_blanks = (leaf->shared | TIDY_BIT) == TRAITS_OF_NO_VALUE;
    leaf->form = text_form_choose(
        only_blanks ? TRAITS_OF_NO_VALUE : leaf->shared & ~leaf->ruled_out, leaf->kinds);
    leaf->locale_format = leaf->tied = NULL;
    if (untidy && (!leaf->may_rewrite || (only_blanks && !typed_target)))
        leaf->form = NULL;
    leaf->has_only_blanks = only_blanks && !leaf->form && leaf->may_rewrite;
    if (!leaf->form && leaf->may_rewrite && !only_blanks) {
        leaf->locale_format = locale_format_choose(
            (typed_target ? leaf->shared_by_known : leaf->shared) & ~leaf->ruled_out, leaf->kinds,
            &leaf->tied);
    }
    if (leaf->locale_format)
        leaf->form = text_form_choose(leaf->rewritten, leaf->kinds);
    leaf->tidies = leaf->may_rewrite && (leaf->form ? untidy || leaf->locale_format : typed_target);
}

struct walk {
    struct inference *inference;
    size_t column;
};

/* `values` yields an array of the values of `type`. */
static void find_leaves(const struct walk *walk, const char *values, const struct type *type,
                        const struct type *wanted)
{
    struct arena *arena = walk->inference->arena;
    const struct column_use *use = &walk->inference->uses[walk->column];
    if (is_guessed(type)) {
        struct leaf leaf = {walk->column,
                            values,
                            wanted,
                            kinds_for(type, wanted, use),
                            !use->is_parsed && string_equal(values, "[$x]"),
                            .shared = TRAITS_OF_NO_VALUE,
                            .shared_by_known = TRAITS_OF_NO_VALUE,
                            .rewritten = TRAITS_OF_NO_VALUE};
        leaf.may_rewrite &= leaf.kinds > TEXT_INTEGER;
        if (leaf.kinds)
            choose(&leaf);
        else if (type->kind == TYPE_DAY_NUMBER)
            leaf.form = text_form_of_nothing();
        PUSH(arena, walk->inference->leaves, leaf);
    }
    for (size_t i = 0; i < type->fields.count; i++) {
        /* arrayFlatten would flatten every level at once. */
        const char *template =
            type->kind == TYPE_TUPLE ? arena_printf(arena, "arrayMap(t -> t.%zu, %%s)", i + 1)
            : type->kind == TYPE_ARRAY
                ? "arrayReduce('groupArrayArray', arrayMap(a -> arrayMap(e -> tuple(e), a), %s)).1"
            : i == 0 ? "arrayReduce('groupArrayArray', arrayMap(m -> arrayMap(e -> tuple(e), "
                       "mapKeys(m)), %s)).1"
                     : "arrayReduce('groupArrayArray', arrayMap(m -> arrayMap(e -> tuple(e), "
                       "mapValues(m)), %s)).1";
        find_leaves(walk, arena_printf(arena, template, values), type->fields.items[i].type,
                    type_counterpart(type, &type->fields.items[i], wanted));
    }
}

struct column_users destination_users(struct arena *arena, const struct destination *destination)
{
    /* A declared schema gives the types before any expression sees them. */
    const struct table_clauses *clauses =
        destination->is_declared ? &(struct table_clauses){0} : destination->clauses;
    return (struct column_users){select_list_parse(arena, clauses->columns),
                                 expression_uses(arena, clauses->where), destination->wanted};
}

struct inference *inference_new(struct arena *arena, const struct read_plan *read_plan,
                                const struct destination *destination)
{
    struct inference *inference = ARENA_NEW(arena, struct inference);
    struct column_use *uses = ARENA_ARRAY(arena, struct column_use, read_plan->columns.count);
    *inference = (struct inference){arena, read_plan, destination, uses, {0}, destination->locale};
    struct column_users users = destination_users(arena, destination);
    inference->locale.delimiter = *options_text(read_plan->settings, "format_csv_delimiter", "");
    for (size_t i = 0; i < read_plan->columns.count; i++) {
        const struct raw_column *column = &read_plan->columns.items[i];
        uses[i] = column_use_of(arena, &users, column->name);
        find_leaves(&(struct walk){inference, i}, "[$x]", column->type, uses[i].wanted);
    }
    return inference;
}

bool inference_learn(struct inference *inference, struct rows rows)
{
    bool changed = false;
    EACH (row, rows) {
        size_t slot = (size_t)integer_of(row->items[0]);
        if (slot / 2 >= inference->leaves.count)
            continue; /* The load checks every guess anyway. */
        struct leaf *leaf = &inference->leaves.items[slot / 2];
        changed |= is_day(leaf) && !leaf->has_far_date;
        leaf->has_far_date = is_day(leaf);
        *(slot % 2 ? &leaf->rewritten : &leaf->shared) &= strtoull(row->items[1], NULL, 10);
        if (slot % 2)
            continue;
        leaf->shared_by_known &= strtoull(row->items[2], NULL, 10);
        int64_t numbers = integer_of(row->items[3]), others = integer_of(row->items[4]);
        leaf->numbers = numbers > leaf->numbers ? numbers : leaf->numbers;
        leaf->non_numbers = others > leaf->non_numbers ? others : leaf->non_numbers;
    }
    text_traits *columns = ARENA_ARRAY(inference->arena, text_traits, inference->leaves.count);
    for (size_t i = 0; i < inference->leaves.count; i++)
        columns[i] = inference->leaves.items[i].may_rewrite ? inference->leaves.items[i].shared : 0;
    if (!string_equal(inference->read_plan->format, "JSONEachRow"))
        inference->locale.shown_point = text_decimal_separator(columns, inference->leaves.count);
    EACH (leaf, inference->leaves) {
        struct leaf before = *leaf;
        if (!leaf->kinds)
            continue;
        bool is_for_number = leaf->wanted && type_is_number(leaf->wanted);
        if (leaf->may_rewrite)
            leaf->ruled_out =
                text_traits_ruled_out(leaf->shared, &inference->locale, is_for_number);
        choose(leaf);
        leaf->may_hold_lists = leaf->may_rewrite && !leaf->form &&
                               (leaf->kinds & TEXT_NUMBER) == TEXT_NUMBER &&
                               text_may_hold_lists(leaf->shared, &inference->locale, is_for_number);
        if (leaf->locale_format != before.locale_format) {
            leaf->rewritten = TRAITS_OF_NO_VALUE;
            choose(leaf);
        }
        changed |= leaf->form != before.form || leaf->locale_format != before.locale_format ||
                   leaf->tidies != before.tidies || leaf->may_hold_lists != before.may_hold_lists ||
                   awaits_evidence(leaf) != awaits_evidence(&before);
    }
    return changed;
}

bool inference_wants_sample(const struct inference *inference)
{
    EACH (leaf, inference->leaves)
        if (leaf->locale_format && leaf->rewritten == TRAITS_OF_NO_VALUE)
            return true;
    return false;
}

static const char *zone_for(const struct destination *destination, const struct type *wanted)
{
    if (destination->timezone)
        return destination->timezone;
    if (wanted && wanted->kind == TYPE_TIME)
        return wanted->zone ? wanted->zone : destination->server_zone;
    return "UTC";
}

struct retyping {
    struct arena *arena;
    const struct inference *inference;
    const struct leaf *next;
    bool as_read; /* Text stays text, with its form. */
};

static const struct type *retype(struct retyping *retyping, const struct type *type,
                                 const struct type *wanted)
{
    struct arena *arena = retyping->arena;
    const struct destination *destination = retyping->inference->destination;
    const struct leaf *leaf = is_guessed(type) ? retyping->next++ : NULL;
    struct type *result = type_copy(arena, type);
    result->fields = (struct fields){0};
    for (size_t i = 0; i < type->fields.count; i++) {
        struct field field = {type->fields.items[i].name,
                              retype(retyping, type->fields.items[i].type,
                                     type_counterpart(type, &type->fields.items[i], wanted))};
        PUSH(arena, result->fields, field);
    }
    if (retyping->as_read) {
        result->form = leaf && leaf->kinds ? leaf->form : NULL;
        return result;
    }
    if (leaf && is_day(leaf))
        *result = *type_parse(arena, leaf->has_far_date ? "DateTime64(0)" : "Date32");
    else if (leaf && leaf->form)
        *result = *text_form_type(arena, leaf->form);
    /* Only some servers read a struct as Nullable, and from only some formats. */
    result->nullable = type->nullable && (type->kind != TYPE_TUPLE || (wanted && wanted->nullable));
    result->text_kinds = 0;
    if (result->kind == TYPE_TIME && (leaf || result->naive || destination->timezone))
        result->zone = zone_for(destination, wanted);
    result->naive = false;
    return result;
}

static const struct leaf *first_leaf(const struct inference *inference, size_t column)
{
    EACH (leaf, inference->leaves)
        if (leaf->column == column)
            return leaf;
    return NULL;
}

bool inference_omits(const struct inference *inference, size_t column)
{
    const struct read_plan *read_plan = inference->read_plan;
    if (!strings_contain(read_plan->spare_columns, read_plan->columns.items[column].name))
        return false;
    const struct leaf *leaf = first_leaf(inference, column);
    return leaf && leaf->form == text_form_of_nothing();
}

struct fields inference_fields(struct arena *arena, const struct inference *inference)
{
    struct fields fields = {0};
    struct retyping retyping = {arena, inference, inference->leaves.items, false};
    for (size_t i = 0; i < inference->read_plan->columns.count; i++) {
        const struct raw_column *column = &inference->read_plan->columns.items[i];
        struct field field = {column->name,
                              retype(&retyping, column->type, inference->uses[i].wanted)};
        if (!inference_omits(inference, i))
            PUSH(arena, fields, field);
    }
    return fields;
}

struct reading inference_reading(struct arena *arena, const struct inference *inference,
                                 size_t column, const char *sql, const struct type *to)
{
    const struct raw_column *raw = &inference->read_plan->columns.items[column];
    const struct leaf *leaf = first_leaf(inference, column);
    struct retyping retyping = {arena, inference, leaf, true};
    struct reading reading = {sql, retype(&retyping, raw->type, NULL)};
    /* Where another file has made the column text, this one's values stay as they are too. */
    if (leaf && leaf->tidies &&
        (!type_is_string(to) || (leaf->wanted && !type_is_string(leaf->wanted))))
        reading.sql = text_tidy_sql(arena, sql, leaf->locale_format);
    return reading;
}
