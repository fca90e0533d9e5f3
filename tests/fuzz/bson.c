/* Any bytes as documents: learning a schema, converting to a block, and keys both ways. */
#include "connectors/mongo/bson/key.h"
#include "connectors/mongo/schema/block.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define MOST_WIDENINGS 2000

static void convert(struct arena *arena, struct schema *schema, struct documents documents)
{
    struct block *block = block_new(arena);
    struct findings findings;
    struct buffer *native = buffer_in_arena(arena);
    struct error err;
    for (int widenings = 0; block_convert(block, schema, false, documents, (struct documents){0},
                                          native, &findings, &err) == ST_OK;
         widenings++) {
        if (widenings == MOST_WIDENINGS)
            abort(); /* A schema must settle. */
        if (native->size || !(schema_learn(schema, findings.unlearnt) || findings.needs_rest))
            return;
        schema->has_rest |= findings.needs_rest;
    }
}

/* The first byte picks the rules. The rest is a list, whose members are the documents. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const unsigned keys[] = {KEY_NONE, KEY_INT64, KEY_TEXT, KEY_TEXT_OF_ANY};
    if (!size)
        return 0;
    struct arena *arena = arena_new();
    struct documents documents = {0};
    struct element member;
    struct span list = {(const char *)data + 1, size - 1};
    for (struct walk walk = walk_of(list); walk_next(&walk, &member);)
        PUSH(arena, documents, member.value);
    PUSH(arena, documents, list);

    struct schema_rules rules = {.foreign = data[0] & 4, .whole_document = (data[0] & 24) == 24};
    struct schema *schema = schema_new(arena, rules, keys[data[0] & 3]);
    for (size_t count = 1; count <= documents.count; count *= 2)
        convert(arena, schema, (struct documents){documents.items, count});
    convert(arena, schema_load(arena, rules, json_owned(arena, schema_save(schema))), documents);
    key_parse(arena, keys[data[0] & 3], arena_copy(arena, list.data, list.size));
    arena_free(arena);
    return 0;
}
