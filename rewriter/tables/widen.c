#include "rewriter/tables/widen.h"

#include "base/text.h"
#include "parser/quote.h"
#include "rewriter/tables/clone.h"
#include "rewriter/types/text_forms.h"

const struct column *columns_find(struct columns columns, const char *name)
{
    EACH (column, columns)
        if (string_equal(column->name, name))
            return column;
    return NULL;
}

/* As in a new table. */
static const struct type *storable(struct arena *arena, const struct type *type)
{
    struct fields fields = {&(struct field){"", type}, 1};
    return table_design(arena, fields, &(struct table_clauses){0}, &(struct table_hints){0})
        .items->type;
}

static const struct field *counterpart(struct fields fields, const struct field *field,
                                       size_t index)
{
    if (field->name)
        return fields_find_exact(fields, field->name);
    return index < fields.count ? &fields.items[index] : NULL;
}

static bool is_wider_number(const struct type *stored, const struct type *arriving)
{
    if (stored->kind == TYPE_INTEGER && stored->bits == 64 && stored->is_signed)
        return arriving->kind == TYPE_FLOAT || arriving->kind == TYPE_DECIMAL;
    return stored->kind == TYPE_DECIMAL && arriving->kind == TYPE_DECIMAL &&
           arriving->precision >= stored->precision && arriving->scale >= stored->scale;
}

/* The stored type, with the tuple fields and the wider numbers of the arriving one. */
static const struct type *type_widen(struct arena *arena, const struct type *stored,
                                     const struct type *arriving)
{
    struct type *wider = type_copy(arena, is_wider_number(stored, arriving) ? arriving : stored);
    wider->nullable = stored->nullable;
    if (stored->kind != arriving->kind || !type_is_container(stored))
        return wider;
    wider->fields = (struct fields){0};
    EACH (field, stored->fields) {
        const struct field *other =
            counterpart(arriving->fields, field, (size_t)(field - stored->fields.items));
        PUSH(arena, wider->fields,
             (struct field){field->name,
                            other ? type_widen(arena, field->type, other->type) : field->type});
    }
    EACH (field, arriving->fields)
        if (field->name && !fields_find_exact(stored->fields, field->name))
            PUSH(arena, wider->fields, (struct field){field->name, storable(arena, field->type)});
    return wider;
}

bool type_takes_exactly(struct arena *arena, const struct type *stored, const struct type *arriving)
{
    if (arriving->kind == TYPE_NOTHING)
        return stored->nullable;
    if (stored->kind != arriving->kind || !type_is_container(stored))
        return string_equal(type_print(arena, stored), type_print(arena, arriving));
    EACH (field, arriving->fields) {
        const struct field *own =
            counterpart(stored->fields, field, (size_t)(field - arriving->fields.items));
        if (!own || !type_takes_exactly(arena, own->type, field->type))
            return false;
    }
    return true;
}

bool type_changes_numbers(struct arena *arena, const struct type *before, const struct type *after)
{
    if (type_is_number(before))
        return !string_equal(type_print(arena, before), type_print(arena, after));
    EACH (field, before->fields) {
        const struct field *other =
            counterpart(after->fields, field, (size_t)(field - before->fields.items));
        if (other && type_changes_numbers(arena, field->type, other->type))
            return true;
    }
    return false;
}

bool type_is_placeholder(struct arena *arena, const struct type *type)
{
    return string_in(type_print(arena, type), "Nullable(String) Array(Nullable(String))");
}

const char *widen_clauses(struct arena *arena, struct columns stored, struct fields arriving,
                          struct strings blank)
{
    struct text clauses = text_new(arena);
    const char *place = " FIRST";
    EACH (field, arriving) {
        const struct column *column = columns_find(stored, field->name);
        const char *name = sql_name(arena, field->name);
        bool anew = strings_contain(blank, field->name);
        if (anew)
            text_item(&clauses, ", ", "DROP COLUMN %s", name);
        if (!column || anew) {
            text_item(&clauses, ", ", "ADD COLUMN %s%s %s%s", anew ? "" : "IF NOT EXISTS ", name,
                      type_print(arena, storable(arena, field->type)), place);
        } else {
            const char *wider = type_print(arena, type_widen(arena, column->type, field->type));
            if (!string_equal(wider, type_print(arena, column->type)))
                text_item(&clauses, ", ", "MODIFY COLUMN %s %s", name, wider);
        }
        place = arena_printf(arena, " AFTER %s", name);
    }
    return clauses.size ? clauses.data : NULL;
}

const struct type *type_guard_codes(struct arena *arena, const struct type *stored,
                                    const struct type *arriving)
{
    static const struct text_form no_code = {"String", "NOT match($x, '^-?0[0-9]|^[ +]| $')", NULL,
                                             false};
    struct type *guarded = type_copy(arena, arriving);
    if (arriving->kind == TYPE_STRING && type_is_number(stored))
        guarded->form = &no_code;
    if (stored->kind != arriving->kind)
        return guarded;
    guarded->fields = (struct fields){0};
    EACH (field, arriving->fields) {
        const struct field *own = field->name
                                      ? fields_find(stored->fields, field->name)
                                      : counterpart(stored->fields, field, guarded->fields.count);
        struct field kept = {field->name,
                             own ? type_guard_codes(arena, own->type, field->type) : field->type};
        PUSH(arena, guarded->fields, kept);
    }
    return guarded;
}

struct table_name local_table(struct arena *arena, const struct table *table, const char **cluster)
{
    struct strings arguments = engine_arguments(arena, table);
    if (!string_equal(table->engine, "Distributed") || arguments.count < 3)
        return table->name;
    *cluster = argument_text(arena, arguments.items[0]);
    return (struct table_name){argument_text(arena, arguments.items[1]),
                               argument_text(arena, arguments.items[2])};
}

struct strings alter_script(struct arena *arena, const struct table *table, const char *cluster,
                            const char *clauses)
{
    struct strings script = {0};
    struct table_name names[] = {local_table(arena, table, &cluster), table->name};
    for (size_t i = !string_equal(table->engine, "Distributed"); i < COUNT_OF(names); i++)
        PUSH(arena, script,
             arena_printf(arena, "ALTER TABLE %s%s %s", sql_table(arena, names[i]),
                          on_cluster_sql(arena, cluster), clauses));
    return script;
}
