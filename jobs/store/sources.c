#include "jobs/store/sources.h"

#include "jobs/store/sqlite.h"

#define SOURCES "SELECT name, owner, sealed_statement FROM source "

static struct source_record read_record(const struct strings *row)
{
    return (struct source_record){row->items[0], row->items[1], row->items[2]};
}

enum status store_source_get(struct store *store, struct arena *arena, const char *name,
                             struct source_record *record, struct error *err)
{
    struct rows rows;
    TRY(store_select(store, arena, SOURCES "WHERE name = ?1", STRINGS(name), &rows, err));
    *record = rows.count ? read_record(rows.items) : (struct source_record){0};
    return ST_OK;
}

enum status store_sources_list(struct store *store, struct arena *arena,
                               struct source_records *records, struct error *err)
{
    struct rows rows;
    *records = (struct source_records){0};
    TRY(store_select(store, arena, SOURCES "ORDER BY name", (struct strings){0}, &rows, err));
    EACH (row, rows)
        PUSH(arena, *records, read_record(row));
    return ST_OK;
}

struct source_change {
    struct store *store;
    const char *sql;
    struct strings values;
    bool took_effect;
};

static enum status apply(void *context, struct error *err)
{
    struct source_change *change = context;
    struct arena *arena = arena_new();
    const char *name = NULL;
    enum status st = store_value(change->store, arena, change->sql, change->values, &name, err);
    change->took_effect = name;
    arena_free(arena);
    return st;
}

enum status store_source_put(struct store *store, struct source_record record, bool replaces,
                             bool *stored, struct error *err)
{
    struct source_change change = {
        store,
        "INSERT INTO source VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET sealed_statement = ?3 "
        "WHERE owner = ?2 AND ?4 IS NOT NULL RETURNING name",
        STRINGS(record.name, record.owner, record.sealed_statement, replaces ? "" : NULL), false};
    TRY(store_transaction(store, apply, &change, err));
    *stored = change.took_effect;
    return ST_OK;
}

enum status store_source_drop(struct store *store, const char *name, const char *owner,
                              struct error *err)
{
    struct source_change change = {store, "DELETE FROM source WHERE name = ?1 AND owner = ?2",
                                   STRINGS(name, owner), false};
    return store_transaction(store, apply, &change, err);
}
