#include "jobs/load/dotted_names.h"

#include "base/text.h"

/* The server takes the arrays a.x and a.y for one Nested column, and wants them equally long. */
static struct strings sibling_lists(struct arena *arena, struct fields outputs,
                                    const struct field *field)
{
    struct strings names = {0};
    size_t size = strcspn(field->name, ".");
    EACH (other, outputs)
        if (field->name[size] && field->type->kind == TYPE_ARRAY &&
            other->type->kind == TYPE_ARRAY && strncmp(field->name, other->name, size + 1) == 0)
            PUSH(arena, names, other->name);
    return names;
}

struct comparison {
    struct strings names;
    bool differ;
};

static enum status compare_lengths(struct load *load, struct arena *arena,
                                   const struct chunk *chunk, void *context, struct error *err)
{
    struct comparison *comparison = context;
    const struct read_plan *read_plan = &chunk->group->read_plan;
    struct text lengths = text_new(arena);
    const char *relation;
    struct rows rows;
    if (comparison->differ)
        return ST_OK;
    EACH (name, comparison->names) {
        const char *list = "[]";
        for (size_t i = 0; i < read_plan->columns.count; i++)
            if (string_equal(read_plan->columns.items[i].name, *name))
                list = raw_name(arena, i);
        text_item(&lengths, ", ", "length(%s)", list);
    }
    TRY(load_relation(load, arena, chunk, (struct strings){0}, 0, false, &relation, err));
    struct clickhouse_query query = {
        .sql = arena_printf(arena, "SELECT 1 FROM %s WHERE arrayUniq([%s]) > 1 LIMIT 1", relation,
                            lengths.data),
        .settings = read_plan->settings,
        .id = load->job->id};
    TRY(clickhouse_collect(load->job->clickhouse, arena, query, &rows, err));
    comparison->differ = rows.count > 0;
    return ST_OK;
}

enum status load_storable_names(struct load *load, struct fields outputs, struct fields *stored,
                                struct error *err)
{
    struct arena *arena = load->arena;
    struct strings uneven = {0};
    *stored = (struct fields){0};
    EACH (field, outputs) {
        struct comparison lists = {sibling_lists(arena, outputs, field), false};
        if (lists.names.count > 1 && lists.names.items[0] == field->name &&
            load->job->statement.kind != STATEMENT_LINK) {
            TRY(load_each_chunk(load, "pending", compare_lengths, &lists, err));
            TRY(load_each_chunk(load, "loading", compare_lengths, &lists, err));
        }
        for (size_t i = 0; lists.differ && i < lists.names.count; i++)
            PUSH(arena, uneven, lists.names.items[i]);
        const char *name = field->name;
        if (strings_contain(uneven, name) || fields_have_part(arena, outputs, name)) {
            name = undotted_name(arena, outputs, name);
            job_note(
                load->job, arena_printf(arena, "renamed %s", name),
                "%s is stored as %s, since the server would take it for part of another column",
                field->name, name);
        }
        PUSH(arena, *stored, (struct field){name, field->type});
    }
    return ST_OK;
}
