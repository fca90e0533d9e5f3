#include "rewriter/formats/encoding.h"

#include "base/text.h"
#include "parser/options.h"
#include "parser/quote.h"
#include "rewriter/formats/nested_predicate.h"

struct text_encoding encoding_of(struct options options)
{
    const char *name = options_text(options, "encoding", "UTF-8");
    return (struct text_encoding){string_in(name, "UTF-8 UTF8 binary") ? NULL : name,
                                  string_in(name, "binary")};
}

bool encoding_is_utf8(struct text_encoding encoding)
{
    return !encoding.charset && !encoding.is_binary;
}

const char *encoding_is_readable_sql(struct arena *arena, struct text_encoding encoding)
{
    if (!encoding.charset)
        return "1";
    /* The escapes are those by which ISO 2022 gives ASCII bytes another meaning. */
    const char *ascii = sql_string(arena, "\t\r\n \"',;|[]{}:+-.09Az~\x1B$B!\"\x1B(B");
    return arena_printf(arena, "%s = %s", encoding_decode_sql(arena, encoding, ascii), ascii);
}

const char *encoding_decode_sql(struct arena *arena, struct text_encoding encoding, const char *sql)
{
    return encoding.charset ? arena_printf(arena, "convertCharset(%s, %s, 'UTF-8')", sql,
                                           sql_string(arena, encoding.charset))
                            : sql;
}

/* The server puts U+FFFD or U+001A in the place of what it cannot convert. */
void encoding_check_decoding(struct arena *arena, struct text_encoding encoding, const char *column,
                             const char *sql, struct checks *checks)
{
    if (!encoding.charset)
        return;
    const char *text = encoding_decode_sql(arena, encoding, sql);
    const char *name = sql_string(arena, encoding.charset);
    const char *invalid =
        arena_printf(arena,
                     "ifNull(multiSearchAny(%1$s, ['\\xEF\\xBF\\xBD', '\\x1A']) AND "
                     "convertCharset(%1$s, 'UTF-8', %2$s) != %3$s, 0)",
                     text, name, sql);
    PUSH(
        arena, *checks,
        (struct check){invalid, FLAW_INVALID, column, text,
                       arena_printf(arena, "has bytes that are not valid in encoding = %s", name)});
}

static const char *is_not_utf8(struct arena *arena, const struct type *leaf)
{
    (void)arena;
    return leaf->kind == TYPE_STRING && !leaf->form ? "NOT isValidUTF8($x)" : NULL;
}

static const char *is_not_ascii_or_utf8(struct arena *arena, const struct type *leaf)
{
    const char *sql = is_not_utf8(arena, leaf);
    return sql ? arena_printf(arena, "(NOT isValidASCII($x) AND %s)", sql) : NULL;
}

void encoding_check_utf8(struct arena *arena, struct features features, const char *column,
                         const char *sql, const struct type *type, struct checks *checks)
{
    const char *invalid = sql_any_leaf(
        arena, sql, type, features.has[FEATURE_ASCII_TEST] ? is_not_ascii_or_utf8 : is_not_utf8);
    if (invalid)
        PUSH(arena, *checks,
             (struct check){invalid, FLAW_INVALID, column,
                            sql_fill(arena, "toValidUTF8(toString($x))", sql),
                            "is not valid UTF-8. " ENCODING_ADVICE});
}
