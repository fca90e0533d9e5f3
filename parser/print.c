#include "parser/print.h"

#include "base/text.h"
#include "parser/quote.h"

static const char *print_location(struct arena *arena, const char *text, struct print_style style)
{
    if (style.identity_only && style.identity_mask)
        style.mask = style.identity_mask;
    return sql_string(arena, style.mask ? style.mask(arena, text, NULL) : text);
}

static const char *print_value(struct arena *arena, const struct option *option,
                               struct print_style style)
{
    if (style.mask && option_has_trait(style.known, option->name, TRAIT_SECRET))
        return "'[HIDDEN]'";
    if (option->type == VALUE_LIST)
        return arena_printf(arena, "[%s]", sql_strings(arena, option->list));
    if (option->type != VALUE_STRING)
        return option->text;
    return print_location(
        arena, option->text,
        option_has_trait(style.known, option->name, TRAIT_CONNECTION) ? style : PRINT_WHOLE);
}

const char *print_options(struct arena *arena, struct options options, struct print_style style)
{
    struct strings items = {0};
    EACH (option, options) {
        if (!style.identity_only ||
            !(option_has_trait(style.known, option->name, TRAIT_TUNING) ||
              option_has_trait(style.known, option->name, TRAIT_CREDENTIAL)))
            PUSH(arena, items,
                 arena_printf(arena, "%s = %s", plain_name(arena, option->name),
                              print_value(arena, option, style)));
    }
    strings_sort(items);
    return strings_join(arena, items, ", ");
}

static void print_clauses(struct text *out, const struct table_clauses *clauses)
{
    if (clauses->cluster)
        text_printf(out, " ON CLUSTER %s", plain_name(out->arena, clauses->cluster));
    if (clauses->columns)
        text_printf(out, " COLUMNS (%s)", clauses->columns);
    const char *const parts[][2] = {{"WHERE", clauses->where},
                                    {"ENGINE =", clauses->engine},
                                    {"PARTITION BY", clauses->partition_by},
                                    {"ORDER BY", clauses->order_by},
                                    {"TTL", clauses->ttl}};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i][1])
            text_printf(out, " %s %s", parts[i][0], parts[i][1]);
}

static void print_members(struct text *out, struct members members)
{
    EACH (member, members) {
        text_printf(out, "%s%s", member == members.items ? " TABLES (" : ", ",
                    plain_name(out->arena, member->name));
        if (member->alias)
            text_printf(out, " AS %s", plain_name(out->arena, member->alias));
        print_clauses(out, &member->clauses);
    }
    if (members.count)
        text_add(out, ")");
}

static void print_head(struct text *out, const struct statement *statement,
                       struct print_style style)
{
    struct arena *arena = out->arena;
    if (statement->kind == STATEMENT_CREATE_SOURCE) {
        text_printf(out, "CREATE SOURCE %s TYPE %s", plain_name(arena, statement->source),
                    statement->source_type);
        return;
    }
    const char *target = plain_table(arena, statement->target);
    const char *scope = statement->target.table ? "TABLE" : "DATABASE";
    if (statement->kind == STATEMENT_VERIFY) {
        text_printf(out, "VERIFY %s %s%s", scope, target, statement->repair ? " REPAIR" : "");
        if (statement->every_seconds > 0)
            text_printf(out, " EVERY %.15g SECOND", statement->every_seconds);
        return;
    }
    const char *source = arena_printf(arena, "%s %s", plain_name(arena, statement->source),
                                      print_location(arena, statement->location, style));
    if (statement->kind == STATEMENT_IMPORT)
        text_printf(out, "IMPORT FROM %s INTO %s%s", source,
                    statement->target.table ? "" : "DATABASE ", target);
    else if (statement->kind == STATEMENT_EXPORT)
        text_printf(out, "EXPORT TABLE %s TO %s", target, source);
    else
        text_printf(out, "%s %s %s FROM %s", statement->kind == STATEMENT_SYNC ? "SYNC" : "LINK",
                    scope, target, source);
}

const char *print_statement(struct arena *arena, const struct statement *statement,
                            struct print_style style)
{
    struct text out = text_new(arena);
    print_head(&out, statement, style);
    print_members(&out, statement->members);
    print_clauses(&out, &statement->clauses);
    const char *options = print_options(arena, statement->options, style);
    if (*options || statement->kind == STATEMENT_CREATE_SOURCE)
        text_printf(&out, " WITH (%s)", options);
    if (statement->tail.settings.count && !style.identity_only)
        text_printf(&out, " SETTINGS %s",
                    print_options(arena, statement->tail.settings, PRINT_WHOLE));
    return out.data;
}
