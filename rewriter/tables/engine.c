#include "rewriter/tables/engine.h"

#include "base/text.h"

#define CLAUSE_START "ENGINE = "

static enum engine_kind kind_of(struct span family)
{
    static const struct {
        const char *names;
        enum engine_kind kind;
    } kinds[] = {{"Memory Log TinyLog StripeLog", ENGINE_SIMPLE},
                 {"Distributed", ENGINE_DISTRIBUTED},
                 {"Null", ENGINE_NULL},
                 {"View", ENGINE_VIEW},
                 {"MaterializedView LiveView WindowView Dictionary", ENGINE_DERIVED}};
    size_t suffix = strlen("MergeTree");
    if (family.size >= suffix &&
        span_is_nocase(span_after(family, family.size - suffix), "MergeTree"))
        return ENGINE_MERGE_TREE;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (word_in(family, kinds[i].names))
            return kinds[i].kind;
    return ENGINE_OTHER;
}

struct engine engine_of(const char *text)
{
    if (!text)
        text = "";
    if (string_starts_with(text, CLAUSE_START))
        text += strlen(CLAUSE_START);
    struct engine engine = {.name = {text, strcspn(text, " \t\r\n(")}};
    engine.family = engine.name;
    engine.kind = kind_of(engine.name);
    engine.holds_rows = engine.kind == ENGINE_MERGE_TREE || engine.kind == ENGINE_SIMPLE ||
                        engine.kind == ENGINE_DISTRIBUTED;
    if (engine.kind != ENGINE_MERGE_TREE)
        return engine;
    if (string_starts_with(text, "Replicated")) {
        engine.replication = REPLICATION_KEEPER;
        engine.family = span_after(engine.name, strlen("Replicated"));
    } else if (string_starts_with(text, "Shared")) {
        engine.replication = REPLICATION_SHARED;
        engine.family = span_after(engine.name, strlen("Shared"));
    }
    engine.merges_rows = !word_in(engine.family, "MergeTree");
    engine.replaces_rows = word_in(engine.family, "ReplacingMergeTree");
    engine.cancels_rows =
        word_in(engine.family, "CollapsingMergeTree VersionedCollapsingMergeTree SummingMergeTree");
    return engine;
}

const char *engine_replicated(struct arena *arena, const char *text)
{
    struct engine engine = engine_of(text);
    if (engine.kind != ENGINE_MERGE_TREE || engine.replication)
        return text;
    return arena_printf(arena, "%.*sReplicated%s", (int)(engine.name.data - text), text,
                        engine.name.data);
}

bool database_engine_replicates(const char *name)
{
    return name && string_in(name, "Replicated Shared");
}
