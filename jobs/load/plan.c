/* From what the files hold to what the table gets. */
#include "jobs/load/load.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "connectors/clickhouse/server.h"
#include "jobs/load/dotted_names.h"
#include "jobs/load/folder_choice.h"
#include "jobs/load/growth.h"
#include "jobs/load/keyed.h"
#include "parser/expression.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/types/widening.h"

static const struct type *zoned(struct arena *arena, const struct type *leaf, void *zone)
{
    if (leaf->kind != TYPE_TIME || leaf->zone)
        return leaf;
    struct type *time = type_copy(arena, leaf);
    time->zone = zone;
    time->naive = false;
    return time;
}

/* A declared time without a zone takes the option's, or else that of the column it goes to. */
struct fields load_declared_fields(struct load *load)
{
    struct fields fields = {0};
    EACH (field, load->destination.wanted) {
        const char *zone = load->destination.timezone;
        EACH (column, load->target.columns)
            if (!zone && column->type->kind == TYPE_TIME &&
                string_equal_nocase(column->name, field->name))
                zone = column->type->zone ? column->type->zone : load->destination.server_zone;
        const struct type *type =
            type_map_leaves(load->arena, field->type, zoned, (void *)(zone ? zone : "UTC"));
        PUSH(load->arena, fields, (struct field){field->name, type});
    }
    return fields;
}

static const struct type *reach_far_dates(struct arena *arena, const struct type *declared,
                                          const struct type *found, void *context)
{
    (void)context;
    struct type *type = type_copy(arena, type_widen(arena, declared, found, WIDEN_DATES));
    /* Nanoseconds end in 2262, so they are kept only for files that have them. */
    if (type->kind == TYPE_TIME && found->kind == TYPE_TIME && type->scale > 6 && found->scale <= 6)
        type->scale = 6;
    return type;
}

static enum status source_fields(struct load *load, struct fields *fields, struct error *err)
{
    struct arena *arena = load->arena;
    struct fields found = {0};
    for (size_t i = 0; i < load->groups.count; i++) {
        struct fields own = inference_fields(arena, load->groups.items[i]->inference);
        found = i ? fields_union(arena, found, own) : own;
    }
    EACH (field, found)
        if (strings_contain(load->text_columns, field->name))
            field->type = type_parse(arena, "Nullable(String)");
    *fields = load->destination.is_declared ? load_declared_fields(load) : found;
    if (!load->destination.is_declared)
        return ST_OK;
    bool is_given = options_find(load->job->source.options, "schema");
    if (!is_given || load->foreign_schema.syntax) {
        /* A source's own DATE may lie outside Date32, and then widens as an inferred one does. */
        EACH (field, *fields) {
            const struct field *own = fields_find(found, field->name);
            field->type =
                own ? type_zip(arena, field->type, own->type, reach_far_dates, NULL) : field->type;
        }
    }
    if (!is_given)
        return ST_OK;
    bool any_is_declared = !found.count;
    EACH (field, found)
        any_is_declared |= fields_find(*fields, field->name) != NULL;
    if (!any_is_declared)
        return error_set(err, CH_THERE_IS_NO_COLUMN,
                         "The files have none of the schema's columns. Their first is %s",
                         found.items[0].name);
    EACH (field, found) {
        bool is_folder = load->groups.count &&
                         strings_contain(load->groups.items[0]->partition_keys, field->name);
        if (fields_find(*fields, field->name))
            continue;
        if (is_folder)
            PUSH(arena, *fields, *field);
        else if (!options_flag(load->job->source.options, "ignore_unknown_values", false))
            return error_set(err, CH_INCORRECT_DATA,
                             "The files have a column %s that the schema lacks. Add it, or choose "
                             "ignore_unknown_values = true",
                             field->name);
    }
    return ST_OK;
}

static bool takes_blank_as_empty(const struct load *load, const char *name)
{
    const struct field *wanted = fields_find(load->destination.wanted, name);
    const struct select_item *item = select_list_output(&load->select_list, name);
    if (!load->destination.is_declared && item && item->source && !string_equal(item->source, name))
        return false; /* The table's column of this name is filled from another. */
    EACH (column, load->target.columns)
        if (!load->destination.is_declared && column->has_default &&
            string_equal_nocase(column->name, name))
            return false;
    return wanted && type_is_string(wanted->type) && !wanted->type->nullable;
}

static const char *per_file(struct arena *arena, struct group *group, const char *key,
                            const char *sql)
{
    if (!sql)
        return NULL;
    const char *name = arena_printf(arena, HIDDEN_PREFIX "folder%zu", group->folder_columns.count);
    PUSH(arena, group->folder_columns, (struct folder_column){name, key, sql});
    return name;
}

struct converter load_converter(const struct load *load)
{
    struct converter converter =
        converter_of(load->arena, load->job->source.options, load->destination.server_zone);
    converter_fit(&converter, server_features(load->job->clickhouse));
    converter.counts_dropped = load->job->statement.kind != STATEMENT_LINK;
    return converter;
}

/* Text that becomes a number or a date has stricter checks than these. */
static void check_text(struct load *load, struct group *group, size_t index,
                       const struct type *from, const struct field *field)
{
    struct arena *arena = load->arena;
    struct checks *checks = &group->projection.input_checks;
    const char *raw = raw_name(arena, index);
    const char *surprise = inference_surprise_sql(arena, group->inference, index);
    if (type_is_string(from))
        PUSH(arena, group->projection.texts, (struct field){raw, from});
    if (surprise && !load->is_refined && load->job->statement.kind != STATEMENT_LINK)
        PUSH(arena, *checks,
             (struct check){surprise, FLAW_INVALID, field->name, raw,
                            "shows a type that the first rows did not"});
    if (group->read_plan.must_be_utf8 && group->read_plan.columns.items[index].sql)
        encoding_check_utf8(arena, server_features(load->job->clickhouse), field->name, raw, from,
                            checks);
}

/* A guess that fails must be corrected, not clamped, so only a declared type takes the options. */
static enum status add_input(struct load *load, struct group *group, struct fields own,
                             struct fields all, const struct field *field, struct error *err)
{
    struct arena *arena = load->arena;
    const struct field *match = fields_counterpart(all, field->name, own);
    struct converter converter = load_converter(load);
    if (!load->destination.is_declared)
        converter.out_of_range = RANGE_ERROR;
    /* match_target checks the years, so COLUMNS can still take the ticks. */
    if (load->job->statement.kind != STATEMENT_LINK && !strings_contain(group->united, field->name))
        converter.year_check = YEARS_NEVER;
    struct input input = {field->name, field->type, "NULL", !match && load->groups.count,
                          false,       false};
    const struct type *from = type_parse(arena, "Nullable(Nothing)");
    const char *folder_text = NULL;
    if (match && group->raw_sql.count) {
        size_t index = (size_t)(match - own.items);
        const char *sql = group->read_plan.columns.items[index].sql;
        bool is_cell = sql && group->read_plan.is_delimited,
             fills = is_cell && takes_blank_as_empty(load, field->name);
        if (is_cell && (type_is_string(field->type) || field->type->kind == TYPE_NOTHING))
            PUSH(arena, group->text_cells, sql);
        if (fills)
            sql = sql_fill(arena, "ifNull($x, '')", sql);
        if (is_cell && group->read_plan.null_marks)
            sql = sql_fill(arena, "nullIf($x, '\\\\N')", sql);
        else if (fills)
            sql = sql_fill(arena, "toNullable($x)", sql);
        struct reading reading =
            inference_reading(arena, group->inference, index, sql ? sql : "$x", field->type);
        group->raw_sql.items[index] = reading.sql;
        folder_text = sql ? NULL : reading.sql;
        from = reading.from;
        input.sql = raw_name(arena, index);
        input.blank_is_empty = is_cell && !fills;
        check_text(load, group, index, from, field);
    }
    if (match && group->json && type_is_container(from) && type_is_string(field->type))
        return error_set(err, CH_TYPE_MISMATCH,
                         "Column %s is nested in the JSON files and of another kind in others. "
                         "Create the table first, or give a schema, with String for it",
                         field->name);
    struct conversion conversion;
    TRY(convert(&converter, field->name, folder_text ? folder_text : input.sql, from, field->type,
                &conversion, err));
    if (folder_text) {
        conversion.value = per_file(arena, group, match->name, conversion.value);
        for (size_t i = 0; i < FLAW_KINDS; i++)
            conversion.flaws[i] = per_file(arena, group, match->name, conversion.flaws[i]);
    }
    checks_add(&converter, &group->projection.input_checks, &conversion, field->name,
               converter_shown(&converter, input.sql, from), field->type);
    if (converter.skipped.count && options_find(load->job->source.options, "schema") &&
        !options_flag(load->job->source.options, "ignore_unknown_values", false))
        return error_set(err, CH_INCORRECT_DATA,
                         "The files have a field %s that the schema lacks. Add it, or choose "
                         "ignore_unknown_values = true",
                         converter.skipped.items[0]);
    input.sql = string_equal(conversion.value, input.sql) && match
                    ? input.sql
                    : arena_printf(arena, "CAST(%s, %s)", conversion.value,
                                   sql_string(arena, type_print(arena, field->type)));
    PUSH(arena, group->projection.inputs, input);
    return ST_OK;
}

static void add_virtual(struct load *load, struct projection *projection, struct fields fields,
                        const char *name, const char *sql)
{
    struct arena *arena = load->arena;
    if (!fields_find(fields, name) && (expression_mentions(arena, projection->columns, name) ||
                                       expression_mentions(arena, projection->where, name)))
        PUSH(arena, projection->inputs,
             (struct input){name, type_parse(arena, "String"), sql, false, false, true});
}

static struct strings united_columns(struct load *load, const struct group *group,
                                     struct fields all)
{
    struct arena *arena = load->arena;
    struct strings names = {0};
    if (load->groups.count < 2 || load->destination.is_declared)
        return names;
    struct fields own = inference_fields(arena, group->inference);
    EACH (field, all) {
        const struct field *match = fields_counterpart(all, field->name, own);
        if (match && !type_is_string(field->type) &&
            !type_equal(arena, type_plain(arena, match->type), type_plain(arena, field->type)))
            PUSH(arena, names, field->name);
    }
    return names;
}

static enum status plan_inputs(struct load *load, struct group *group, struct fields fields,
                               struct error *err)
{
    struct arena *arena = load->arena;
    const struct table_clauses *clauses = &load->job->statement.clauses;
    struct projection *projection = &group->projection;
    struct fields own = {0};
    *projection = (struct projection){.arena = arena,
                                      .columns = clauses->columns,
                                      .matches_undotted = true,
                                      .where = folder_choice_row_condition(load)};
    group->raw_sql = group->text_cells = (struct strings){0};
    memset(&group->folder_columns, 0, sizeof group->folder_columns);
    EACH (column, group->read_plan.columns) {
        PUSH(arena, own, (struct field){column->name, column->type});
        PUSH(arena, group->raw_sql, column->sql);
    }
    for (size_t i = 0; i < group->read_plan.checks.count; i++) {
        struct check check = group->read_plan.checks.items[i];
        check.condition = arena_printf(arena, HIDDEN_PREFIX "bad%zu", i);
        check.value = arena_printf(arena, HIDDEN_PREFIX "shown%zu", i);
        PUSH(arena, projection->input_checks, check);
    }
    for (size_t i = 0; i < group->read_plan.columns.count; i++)
        if (inference_omits(group->inference, i))
            PUSH(arena, projection->input_checks,
                 (struct check){sql_fill(arena, "isNotNull($x)", raw_name(arena, i)), FLAW_INVALID,
                                "", raw_name(arena, i), "has a value in a column without a name"});
    group->united = united_columns(load, group, fields);
    EACH (field, fields)
        TRY(add_input(load, group, own, fields, field, err));
    add_virtual(load, projection, fields, "_path", "CAST(" HIDDEN_FILE ", 'String')");
    add_virtual(load, projection, fields, "_file", "CAST(basename(" HIDDEN_FILE "), 'String')");
    return ST_OK;
}

static void write_notes(struct load *load)
{
    struct arena *arena = load->arena;
    struct strings lacked = {0}, computed = {0};
    EACH (name, load->skipped) {
        struct strings *reason = &lacked;
        EACH (column, load->columns)
            if (column->computed && string_equal_nocase(column->name, *name))
                reason = &computed;
        PUSH(arena, *reason, *name);
    }
    if (lacked.count && !growth_is_due(load))
        job_note(load->job, "skipped", "skipped, since the table lacks them: %s",
                 strings_join(arena, lacked, ", "));
    if (computed.count)
        job_note(load->job, "computed", "skipped, since the table computes them: %s",
                 strings_join(arena, computed, ", "));
}

static enum status find_outputs(struct load *load, const struct projection *projection,
                                struct fields *outputs, struct error *err)
{
    const char *probe = projection_probe(projection);
    struct fields described = {0};
    if (probe)
        TRY(catalog_describe(load->job->clickhouse, load->arena, probe, (struct options){0},
                             &described, err));
    return projection_outputs(projection, described, outputs, err);
}

bool load_types_were_guessed(const struct load *load)
{
    return string_equal(load->target.comment, GUESSED_TYPES_COMMENT) &&
           !load->destination.is_declared;
}

/* Such a table's columns are what earlier files had, so later ones may lack some. */
static struct columns with_optional_columns(struct arena *arena, struct columns columns)
{
    struct columns copy = {0};
    EACH (column, columns) {
        PUSH(arena, copy, *column);
        copy.items[copy.count - 1].has_default |=
            type_holds_null(column->type) || type_is_container(column->type);
    }
    return copy;
}

static enum status match_target(struct load *load, struct projection *projection,
                                struct fields outputs, struct error *err)
{
    struct converter converter = load_converter(load);
    converter.year_check = YEARS_ALWAYS;
    converter.refuses_codes = load_types_were_guessed(load);
    TRY(projection_match(projection, &converter, outputs, load->columns, err));
    EACH (name, projection->skipped)
        if (!strings_contain(load->skipped, *name))
            PUSH(load->arena, load->skipped, *name);
    return ST_OK;
}

enum status load_plan(struct load *load, struct error *err)
{
    struct arena *arena = load->arena;
    struct job *job = load->job;
    struct fields fields, outputs;
    struct group none = {0}; /* A declared source may have no files, and still makes its table. */
    load->select_list = select_list_parse(arena, job->statement.clauses.columns);
    TRY(folder_choice_confirm(load, err));
    TRY(source_fields(load, &fields, err));
    TRY(exceptions_check(arena, job->statement.clauses.columns, fields, err));
    EACH (group, load->groups)
        TRY(plan_inputs(load, *group, fields, err));
    if (!load->groups.count)
        TRY(plan_inputs(load, &none, fields, err));
    TRY(find_outputs(load,
                     load->groups.count ? &load->groups.items[0]->projection : &none.projection,
                     &outputs, err));

    load->outputs = outputs;
    load->skipped = (struct strings){0};
    load->columns = load_types_were_guessed(load) ||
                            (load->session.declared.count && growth_table_is_own(&load->target))
                        ? with_optional_columns(arena, load->target.columns)
                        : load->target.columns;
    if (!load->target.exists) {
        /* A hint may name a column that COLUMNS leaves out. */
        struct table_hints hints = load->session.hints;
        if (job->statement.clauses.columns)
            hints.partition_by = hints.order_by = NULL;
        struct fields stored;
        TRY(load_storable_names(load, outputs, &stored, err));
        struct table_clauses clauses = keyed_clauses(load, stored);
        load->columns = table_design(arena, stored, &clauses, &hints);
        growth_mark_new_table(load);
        keyed_add_columns(load);
        load->storage =
            table_storage_sql(arena, load->columns, &clauses, &hints,
                              options_text(job->source.options, "table_settings", NULL));
    }
    EACH (group, load->groups)
        TRY(match_target(load, &(*group)->projection, outputs, err));
    if (!load->groups.count)
        TRY(match_target(load, &none.projection, outputs, err));
    TRY(keyed_plan(load, err));
    write_notes(load);
    return growth_check(load, err);
}
