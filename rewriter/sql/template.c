#include "rewriter/sql/template.h"

#include "base/text.h"
#include "parser/lexer.h"
#include "parser/quote.h"

#define NAME_BYTES "abcdefghijklmnopqrstuvwxyz_0123456789"

static const char *verbatim(struct arena *arena, const char *sql)
{
    (void)arena;
    return sql;
}

static const struct hole_type {
    const char *suffix;
    const char *(*render)(struct arena *arena, const char *value);
} hole_types[] = {{":name}", sql_name}, {":string}", sql_string}, {":sql}", verbatim}};

static const struct hole_type *hole_type_at(const char *text)
{
    for (size_t i = 0; i < COUNT_OF(hole_types); i++)
        if (string_starts_with(text, hole_types[i].suffix))
            return &hole_types[i];
    return NULL;
}

static const char *render_hole(struct arena *arena, struct span name, const struct hole_type *type,
                               struct strings holes)
{
    for (size_t i = 0; i + 1 < holes.count; i += 2)
        if (span_is_nocase(name, holes.items[i]))
            return type->render(arena, holes.items[i + 1]);
    return arena_printf(arena, "chgate_unfilled_hole_%.*s()", (int)name.size, name.data);
}

const char *sql_fill_holes(struct arena *arena, const char *template, struct strings holes)
{
    struct text sql = text_new(arena);
    const char *copied = template;
    for (const char *brace = template; (brace = strchr(brace, '{')); brace++) {
        struct span name = {brace + 1, strspn(brace + 1, NAME_BYTES)};
        const struct hole_type *type = hole_type_at(name.data + name.size);
        if (!name.size || !type)
            continue;
        text_append(&sql, copied, (size_t)(brace - copied));
        text_add(&sql, render_hole(arena, name, type, holes));
        copied = name.data + name.size + strlen(type->suffix);
    }
    text_add(&sql, copied);
    return sql.data;
}

const char *sql_fill(struct arena *arena, const char *template, const char *sql)
{
    if (!sql)
        return NULL;
    struct text filled = text_new(arena);
    struct span rest = span_of(template);
    for (struct token token; (token = lexer_next(&rest)).kind != TOKEN_END;) {
        if (token.kind != TOKEN_WORD || !span_is_nocase(token.text, "$x"))
            continue;
        text_append(&filled, template, (size_t)(token.text.data - template));
        text_add(&filled, sql);
        template = rest.data;
    }
    text_add(&filled, template);
    return filled.data;
}
