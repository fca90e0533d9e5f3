#include "parser/builder.h"

#include "base/text.h"
#include "parser/spelling.h"

static void complain(struct builder *builder, const char *problem)
{
    if (!builder->problem)
        builder->problem = problem;
}

void builder_once(struct builder *builder, const char **slot, const char *clause, const char *value)
{
    if (*slot)
        complain(builder, arena_printf(builder->arena, "%s is given twice", clause));
    *slot = value;
}

const char *builder_name(struct builder *builder, const char *name)
{
    if (!*name)
        complain(builder, "a name cannot be empty");
    return name;
}

void builder_limit(struct builder *builder, const char *count, const char *offset)
{
    builder_once(builder, &builder->statement->tail.limit, "LIMIT",
                 offset ? arena_printf(builder->arena, "%s OFFSET %s", count, offset) : count);
}

void builder_member(struct builder *builder, const char *name, const char *alias)
{
    struct members *members = &builder->statement->members;
    PUSH(builder->arena, *members, (struct member){.name = name, .alias = alias});
    builder->clauses = &members->items[members->count - 1].clauses;
}

void builder_every(struct builder *builder, const char *count, const char *unit)
{
    builder->statement->every_seconds = strtod(count, NULL) * seconds_in_unit(span_of(unit));
    if (builder->statement->every_seconds <= 0)
        complain(builder, "EVERY takes a positive number and SECOND, MINUTE, HOUR, DAY or WEEK");
}
