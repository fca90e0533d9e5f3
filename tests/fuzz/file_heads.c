/* The input as the start of a CSV file, as a JSON row and as a type. */
#include "tests/fuzz/fuzz.h"

#include "rewriter/formats/json/json_structure.h"
#include "rewriter/formats/typed/arrow_schema.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena *arena = arena_new();
    const char *text = arena_copy(arena, data, size), *format;
    struct span bytes = {(const char *)data, size};
    struct read_plan read_plan;
    struct error err;
    bool changed = false;
    struct delimited_clues clues = {
        .head = text, .format = size % 2 ? "CSV" : "TSV", .format_is_given = size % 3 == 0};
    if (format_from_content(bytes, text, &format, &err) == ST_OK &&
        read_plan_of_delimited(arena, &clues, &read_plan, &err) == ST_OK)
        require(!read_plan.format == !read_plan.columns.count);
    struct json_structure *structure = json_structure_new(arena);
    if (json_structure_add(structure, text, "0", &changed, &err) == ST_OK)
        json_structure_read_plan(arena, structure, &(struct column_users){0},
                                 (struct json_reading){.by_line = size % 2});
    arrow_column_count(bytes);
    type_print(arena, type_parse(arena, text));
    arena_free(arena);
    return 0;
}
