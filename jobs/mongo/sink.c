/* A sink's schema, and fitting the table to it. */
#include "jobs/mongo/sink.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/catalog.h"
#include "parser/expression.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/tables/widen.h"

#define MAX_SKIPPED_NAMES 20

struct sink *sink_new(struct arena *parent, struct table_clauses clauses, struct options options,
                      struct sink_hooks hooks)
{
    struct arena *arena = arena_child(parent);
    struct sink *sink = ARENA_NEW(arena, struct sink);
    *sink = (struct sink){.arena = arena,
                          .clauses = clauses,
                          .options = options,
                          .hooks = hooks,
                          .selection = selection_of(arena, &clauses),
                          .lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP,
                          .plan_arena = arena_child(arena)};
    return sink;
}

bool table_is_own(const struct table *table)
{
    return !table->exists || string_starts_with(table->comment, OWN_COMMENT);
}

const char *sink_comment(struct arena *arena, const char *database, const char *collection)
{
    return arena_printf(arena, OWN_COMMENT "%s.%s", database, collection);
}

static struct schema_rules make_rules(struct sink *sink, const struct table *existing, bool foreign)
{
    struct arena *arena = sink->arena;
    struct selection *selection = &sink->selection;
    struct schema_rules rules = {.whole_document = options_is(sink->options, "layout", "document"),
                                 .foreign = foreign,
                                 .zone = options_text(sink->options, "timezone", NULL),
                                 .out_of_range = options_text(sink->options, "out_of_range", NULL),
                                 .tested = selection->paths,
                                 .role_of = selection_role,
                                 .context = selection};
    struct columns *columns = ARENA_NEW(arena, struct columns);
    selection->accepted = foreign ? columns : NULL;
    if (!existing)
        return rules;
    EACH (column, existing->columns) {
        const char *name = arena_strdup(arena, column->name);
        if (column->computed)
            continue;
        PUSH(arena, *columns, (struct column){.name = name});
        /* An expression needs the field in its own type. */
        bool read =
            strings_contain(selection->computed, name) || strings_contain(selection->tested, name);
        if (!options_find(selection->defined, name) && !(foreign && read))
            PUSH(arena, rules.hints,
                 (struct field){name, type_parse(arena, type_print(arena, column->type))});
    }
    return rules;
}

json_t *sink_save(const struct sink *sink)
{
    return json_pack("{sb so}", "foreign", sink->schema->rules.foreign, "schema",
                     schema_save(sink->schema));
}

void sink_load(struct sink *sink, const json_t *saved, const struct table *existing)
{
    bool foreign = json_is_true(json_object_get(saved, "foreign"));
    sink->schema = schema_load(sink->arena, make_rules(sink, existing, foreign),
                               json_object_get(saved, "schema"));
}

static bool was_seen(const struct sink *sink, struct fields own, const char *name)
{
    return fields_find_exact(own, name) || node_child(&sink->schema->root, span_of(name));
}

/* What EXCEPT or REPLACE was meant to keep out must not get in for want of a column to act on. */
static enum status check_withheld(const struct sink *sink, struct fields own, struct error *err)
{
    EACH (name, sink->selection.withheld) {
        if (was_seen(sink, own, *name))
            continue;
        if (sink->schema->rules.whole_document)
            return error_set(err, CH_BAD_ARGUMENTS,
                             "With layout = 'document', COLUMNS sees only _id and doc, and cannot "
                             "take %s out of doc. Name it in exclude_fields",
                             *name);
        EACH (field, own) /* In the form that unknown_field reads. */
            if (string_equal_nocase(field->name, *name) &&
                !strings_contain(sink->selection.withheld, field->name))
                return error_set(err, CH_UNKNOWN_IDENTIFIER,
                                 "COLUMNS names '%s', but the field is spelled %s", *name,
                                 field->name);
    }
    return ST_OK;
}

/* REPLACE needs a column to replace, also where the field is never read. */
static void add_inputs(const struct sink *sink, struct fields own, struct projection *projection)
{
    struct arena *arena = projection->arena;
    struct strings names = {0};
    if (sink->schema->key)
        PUSH(arena, names, "_id");
    EACH (node, sink->schema->root.children)
        if (selection_masks(&sink->selection, (*node)->name.data) || (*node)->kind != NODE_SKIPPED)
            PUSH(arena, names, (*node)->name.data);
    EACH (name, sink->selection.replaced)
        if (selection_masks(&sink->selection, *name) && !was_seen(sink, own, *name))
            PUSH(arena, names, *name);
    EACH (field, own)
        if (!strings_contain(names, field->name))
            PUSH(arena, names, field->name);
    EACH (name, names) {
        const struct field *field = fields_find_exact(own, *name);
        PUSH(arena, projection->inputs,
             field ? (struct input){*name, field->type, .sql = sql_name(arena, *name)}
                   : (struct input){*name, type_parse(arena, "Nullable(Nothing)"), .sql = "NULL"});
    }
}

/* The server's own words for a name that comes out twice do not say which it is. */
static enum status explain_clash(const struct sink *sink, struct arena *arena, struct fields own,
                                 struct error *err)
{
    const struct selection *selection = &sink->selection;
    EACH (field, own)
        if (selection->has_wildcard && !selection->opaque &&
            options_find(selection->defined, field->name) &&
            !strings_contain(selection->withheld, field->name))
            return error_set(err, CH_AMBIGUOUS_COLUMN_NAME,
                             "COLUMNS gives two columns named %1$s, since a document has such a "
                             "field too. Start the job anew with another name for yours, or with "
                             "* REPLACE (... AS %1$s) to override the field",
                             plain_name(arena, field->name));
    return ST_FAILED;
}

static enum status describe(struct sink *sink, struct hand *hand, struct arena *arena,
                            struct projection *projection, struct fields *outputs,
                            struct error *err)
{
    struct fields own = schema_fields(arena, sink->schema), described = {0};
    *projection = (struct projection){
        .arena = arena, .columns = sink->clauses.columns, .where = sink->clauses.where};
    TRY(check_withheld(sink, own, err));
    add_inputs(sink, own, projection);
    const char *probe = projection_probe(projection);
    enum status st = probe ? catalog_describe(hand->clickhouse, arena, probe, (struct options){0},
                                              &described, err)
                           : ST_OK;
    if (st != ST_OK)
        return st == ST_FAILED && err->code != CH_UNKNOWN_IDENTIFIER
                   ? explain_clash(sink, arena, own, err)
                   : st;
    TRY(projection_outputs(projection, described, outputs, err));
    if (sink->needs_key && !fields_find_exact(*outputs, "_id") &&
        !strings_contain(sink->selection.kept, "_id"))
        return error_set(err, CH_BAD_ARGUMENTS,
                         "COLUMNS leaves out _id, but a sync must store it: changes find their "
                         "rows by it. Add _id to COLUMNS, or use IMPORT");

    EACH (field, own) {
        bool implied = string_equal(field->name, "_id")
                           ? sink->needs_key
                           : string_equal(field->name, "_rest") && !sink->selection.has_wildcard;
        if (!implied || fields_find_exact(*outputs, field->name))
            continue;
        projection->columns = arena_printf(arena, "%s, %s", projection->columns, field->name);
        PUSH(arena, *outputs, *field);
    }
    struct fields all = block_fields(arena, sink->schema, sink->columns);
    for (size_t i = own.count; i < all.count; i++)
        PUSH(arena, projection->carried, all.items[i].name);
    return ST_OK;
}

static struct fields with_bookkeeping(const struct sink *sink, struct arena *arena,
                                      const struct projection *projection, struct fields outputs)
{
    struct fields all = {0}, inputs = block_fields(arena, sink->schema, sink->columns);
    EACH (output, outputs)
        PUSH(arena, all, *output);
    EACH (name, projection->carried)
        PUSH(arena, all, *fields_find_exact(inputs, *name));
    return all;
}

enum status sink_outputs(struct sink *sink, struct hand *hand, struct fields *outputs,
                         struct error *err)
{
    struct projection projection;
    TRY(describe(sink, hand, hand->scratch, &projection, outputs, err));
    *outputs = with_bookkeeping(sink, hand->scratch, &projection, *outputs);
    return ST_OK;
}

/* The field that the server's message says is unknown, or NULL. */
static const char *unknown_field(struct arena *arena, const struct error *err)
{
    const char *quote = strpbrk(err->message, "`'");
    if (err->code != CH_UNKNOWN_IDENTIFIER || !quote)
        return NULL;
    return arena_copy(arena, quote + 1, strcspn(quote + 1, "`'"));
}

static enum status check_exceptions(const struct sink *sink, struct arena *arena, struct error *err)
{
    struct fields fields = schema_fields(arena, sink->schema);
    struct strings skipped = schema_skipped(arena, sink->schema);
    EACH (name, skipped)
        PUSH(arena, fields, (struct field){*name, NULL});
    return sink->clauses.columns ? exceptions_check(arena, sink->clauses.columns, fields, err)
                                 : ST_OK;
}

/* What looks like a slip of the pen may be a rare field, so the collection is asked. */
static enum status refuse_misspelling(struct sink *sink, struct hand *hand, const char *collection,
                                      struct error *err)
{
    struct documents found = {0};
    if (!collection || check_exceptions(sink, hand->scratch, err) == ST_OK)
        return ST_OK;
    EACH (name, sink->selection.withheld)
        if (!node_child(&sink->schema->root, span_of(*name)))
            TRY(collection_sample_field(hand->mongo, hand->scratch, collection, *name, &found,
                                        err));
    schema_learn(sink->schema, found);
    return check_exceptions(sink, hand->scratch, err);
}

enum status sink_learn(struct sink *sink, struct hand *hand, const struct collection *collection,
                       struct documents sample, unsigned key, const struct table *existing,
                       struct error *err)
{
    struct schema_rules rules = make_rules(sink, existing, existing && !table_is_own(existing));
    sink->schema = schema_new(sink->arena, rules, key);
    sink->schema->has_rest =
        !rules.foreign && !rules.whole_document &&
        (sink->selection.has_wildcard || strings_contain(sink->selection.kept, "_rest"));
    TRY(collection_check_excluded(hand->mongo, hand->scratch, collection->name, sample, err));
    schema_learn(sink->schema, sample);
    if (!rules.whole_document)
        TRY(refuse_misspelling(sink, hand, collection->name, err));
    for (;;) {
        struct fields outputs;
        struct documents found = {0};
        enum status st = sink_outputs(sink, hand, &outputs, err);
        const char *field = st == ST_FAILED ? unknown_field(hand->scratch, err) : NULL;
        if (!field)
            return st;
        struct error unknown = *err;
        TRY(collection_sample_field(hand->mongo, hand->scratch, collection->name, field, &found,
                                    err));
        if (!schema_learn(sink->schema, found))
            return error_set(err, CH_UNKNOWN_IDENTIFIER, "No document of %s has the field %s: %s",
                             collection->name, field, unknown.message);
    }
}

static enum status is_blank(struct hand *hand, struct arena *arena, const struct table *table,
                            const struct column *column, bool *blank, struct error *err)
{
    const char *found;
    TRY(clickhouse_value(hand->clickhouse, arena,
                         arena_printf(arena, "SELECT 1 FROM %s WHERE %s(%s) LIMIT 1",
                                      sql_table(arena, table->name),
                                      column->type->nullable ? "isNotNull" : "notEmpty",
                                      sql_name(arena, column->name)),
                         &found, err));
    *blank = !found;
    return ST_OK;
}

static bool starts_as_string(struct documents sample, const char *name)
{
    EACH (document, sample) {
        bson_type_t type = member_of(*document, name).type;
        if (type != BSON_TYPE_EOD && type != BSON_TYPE_NULL)
            return type == BSON_TYPE_UTF8;
    }
    return false;
}

enum status sink_forget_blanks(struct hand *hand, struct documents sample, struct table *table,
                               struct error *err)
{
    struct arena *arena = hand->scratch;
    struct columns typed = {0};
    EACH (column, table->columns) {
        bool blank = false;
        if (type_is_placeholder(arena, column->type) && !starts_as_string(sample, column->name) &&
            !expression_mentions(arena, table->engine_full, column->name))
            TRY(is_blank(hand, arena, table, column, &blank, err));
        if (!blank)
            PUSH(arena, typed, *column);
    }
    table->columns = typed;
    return ST_OK;
}

/* A column that got its type before the source had shown any can take another while it is blank. */
static enum status find_blank_columns(struct hand *hand, struct arena *arena,
                                      const struct table *table, struct fields outputs,
                                      struct strings *blank, struct error *err)
{
    EACH (output, outputs) {
        const struct column *column = columns_find(table->columns, output->name);
        if (!column || !type_is_placeholder(arena, column->type) ||
            type_takes_exactly(arena, column->type, output->type) || type_is_string(output->type))
            continue;
        bool unused;
        TRY(is_blank(hand, arena, table, column, &unused, err));
        if (unused)
            PUSH(arena, *blank, column->name);
    }
    return ST_OK;
}

static const char *name_skipped(const struct sink *sink, struct arena *arena)
{
    struct strings names = {0}, fields = schema_skipped(arena, sink->schema);
    EACH (name, fields)
        if (sink->selection.has_wildcard && !strings_contain(sink->selection.withheld, *name))
            PUSH(arena, names, *name);
    EACH (name, sink->plan.projection.skipped)
        PUSH(arena, names, *name);
    bool cut = names.count > MAX_SKIPPED_NAMES;
    names.count = cut ? MAX_SKIPPED_NAMES : names.count;
    return names.count
               ? arena_printf(arena, "%s%s", strings_join(arena, names, ", "), cut ? ", ..." : "")
               : NULL;
}

static const char *name_unseen(const struct sink *sink, struct arena *arena)
{
    struct strings names = {0};
    EACH (name, sink->selection.withheld)
        if (!was_seen(sink, sink->plan.inputs, *name))
            PUSH(arena, names, *name);
    return names.count ? arena_printf(arena, "EXCEPT or REPLACE names what no document has had: %s",
                                      strings_join(arena, names, ", "))
                       : NULL;
}

static enum status match(struct sink *sink, struct hand *hand, struct fields outputs,
                         struct error *err)
{
    struct arena *arena = sink->plan_arena;
    struct sink_plan *plan = &sink->plan;
    plan->inputs = block_fields(arena, sink->schema, sink->columns);
    plan->direct = !sink->clauses.columns && !sink->clauses.where && !sink->schema->rules.foreign;
    EACH (input, plan->inputs) {
        const struct column *column = columns_find(sink->table.columns, input->name);
        plan->direct &=
            column && !column->computed && type_takes_exactly(arena, column->type, input->type);
    }
    const char *zone = "UTC";
    if (!plan->direct)
        TRY(clickhouse_value(hand->clickhouse, arena, "SELECT serverTimezone()", &zone, err));
    struct converter converter = converter_of(arena, sink->options, zone);

    /* A field that no document has had yet is absent from each. */
    struct columns columns = {0};
    EACH (column, sink->table.columns) {
        struct column copy = *column;
        const struct field *output = fields_find(outputs, column->name);
        if (output)
            outputs.items[output - outputs.items].type =
                type_guard_codes(arena, column->type, output->type);
        bool may_come = sink->selection.has_wildcard && !output;
        bool may_lack = type_holds_null(column->type) || type_is_container(column->type) ||
                        converter.nulls_become_defaults;
        copy.has_default |=
            (may_come && may_lack) || string_in(column->name, "_rest _version _deleted");
        PUSH(arena, columns, copy);
    }
    TRY(projection_match(&plan->projection, &converter, outputs, columns, err));
    plan->skipped = name_skipped(sink, arena);
    plan->unseen = name_unseen(sink, arena);
    return ST_OK;
}

enum status sink_refit(struct sink *sink, struct hand *hand, struct error *err)
{
    struct arena *arena = sink->plan_arena;
    struct table_name name = {arena_strdup(hand->scratch, sink->table.name.database),
                              arena_strdup(hand->scratch, sink->table.name.table)};
    struct fields outputs;
    struct strings blank = {0};
    arena_reset(arena);
    name = (struct table_name){arena_strdup(arena, name.database), arena_strdup(arena, name.table)};
    sink->table = (struct table){.name = name};
    sink->plan = (struct sink_plan){0};
    TRY(describe(sink, hand, arena, &sink->plan.projection, &outputs, err));
    TRY(catalog_table(hand->clickhouse, arena, name, &sink->table, err));
    if (!sink->table.exists)
        return error_set(err, CH_UNKNOWN_TABLE, "Table %s is gone", plain_table(arena, name));
    if (!sink->schema->rules.foreign && !sink->frozen) {
        TRY(find_blank_columns(hand, arena, &sink->table, outputs, &blank, err));
        const char *clauses =
            widen_clauses(arena, sink->table.columns,
                          with_bookkeeping(sink, arena, &sink->plan.projection, outputs), blank);
        if (clauses) {
            TRY(sink->hooks.alter(sink->hooks.owner, hand, clauses, err));
            TRY(catalog_table(hand->clickhouse, arena, name, &sink->table, err));
        }
    }
    sink->plan.outputs = outputs;
    if (sink->hooks.opened)
        TRY(sink->hooks.opened(sink->hooks.owner, hand, err));
    return match(sink, hand, outputs, err);
}

enum status sink_open(struct sink *sink, struct hand *hand, struct table_name name,
                      struct error *err)
{
    sink->table.name = name;
    return sink_refit(sink, hand, err);
}

enum status sink_explain(struct sink *sink, struct hand *hand, const struct table *table,
                         struct arena *arena, struct strings *statements, struct error *err)
{
    struct fields outputs;
    TRY(describe(sink, hand, arena, &sink->plan.projection, &outputs, err));
    sink->table = *table;
    struct fields all = with_bookkeeping(sink, arena, &sink->plan.projection, outputs);
    const char *clauses = widen_clauses(arena, table->columns, all, (struct strings){0});
    if (clauses && !sink->schema->rules.foreign) {
        struct strings script = alter_script(arena, table, sink->clauses.cluster, clauses);
        EACH (sql, script)
            PUSH(arena, *statements, *sql);
        sink->table.columns = table_design(arena, all, &sink->clauses, &(struct table_hints){0});
    }
    TRY(match(sink, hand, outputs, err));
    PUSH(arena, *statements, sink_insert_sql(sink, arena, GUARD_ALL, 0));
    return ST_OK;
}
