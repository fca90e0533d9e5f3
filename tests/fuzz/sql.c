/* Whatever parses must print to text that parses to the same. */
#include "tests/fuzz/fuzz.h"

#include "parser/parse.h"
#include "parser/print.h"
#include "parser/recognize.h"

static void try_text(struct arena *arena, struct span text)
{
    struct query query;
    struct error err;
    enum verdict whole = recognize(text, true),
                 early = recognize((struct span){text.data, text.size / 2}, false);
    require(early == VERDICT_UNDECIDED || early == whole);
    struct option values[] = {{.name = "s", .text = "a\\'\\"},
                              {.name = "n", .text = "-1"},
                              {.name = "l", .text = "['a', 1]"}};
    struct options parameters = {values, COUNT_OF(values)};
    if (whole == VERDICT_FORWARD || parse_query(arena, text, parameters, &query, &err) != ST_OK)
        return;
    EACH (call, query) {
        if (call->statement.kind > STATEMENT_EXPORT)
            continue;
        struct statement again;
        const char *printed = print_statement(arena, &call->statement, PRINT_WHOLE);
        require(parse_statement(arena, span_of(printed), &again, &err) == ST_OK);
        require(string_equal(printed, print_statement(arena, &again, PRINT_WHOLE)));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const starts[] = {"", "IMPORT FROM s 'x' INTO ",
                                         "SYNC DATABASE d FROM s 'x' TABLES (",
                                         "SELECT * FROM chgate("};
    struct arena *arena = arena_new();
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        struct text text = text_new(arena);
        text_add(&text, starts[i]);
        text_append(&text, (const char *)data, size);
        try_text(arena, (struct span){text.data, text.size});
    }
    arena_free(arena);
    return 0;
}
