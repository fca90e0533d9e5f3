/* The input as the start of a CSV file, as a JSON row and as a type. */
#include "tests/fuzz/fuzz.h"

#include "rewriter/json_shape.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena *arena = arena_new();
    const char *text = arena_copy(arena, data, size), *format;
    struct layout layout;
    struct error err;
    bool changed = false;
    struct delimited_clues clues = {
        .head = text, .format = size % 2 ? "CSV" : "TSV", .format_is_given = size % 3 == 0};
    if (format_from_content(text, &format, &err) == ST_OK &&
        layout_of_delimited(arena, &clues, &layout, &err) == ST_OK)
        require(!layout.format == !layout.columns.count);
    struct json_shape *shape = json_shape_new(arena);
    if (json_shape_add(shape, text, &changed, &err) == ST_OK)
        json_shape_layout(arena, shape, (struct fields){0}, size % 2);
    type_print(arena, type_parse(arena, text));
    arena_free(arena);
    return 0;
}
