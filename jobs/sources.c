#include "jobs/sources.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "jobs/store/store.h"
#include "parser/options.h"
#include "parser/print.h"
#include "parser/quote.h"

/* Masking a shorter one would garble every message, and tell the secret by its gaps. */
#define MIN_MASKED_SIZE 4

struct stored {
    const char *owner; /* NULL if there is no such source. */
    struct statement definition;
};

static const struct answer_column source_columns[] = {
    {"name", "String"}, {"type", "String"}, {"owner", "String"}, {"options", "String"}};

static enum status read_stored(struct gateway *gateway, struct arena *arena, const char *name,
                               struct stored *stored, struct error *err)
{
    struct rows rows;
    const char *text;
    *stored = (struct stored){0};
    TRY(store_select(gateway->store, arena,
                     "SELECT owner, sealed_statement FROM source WHERE name = ?1", STRINGS(name),
                     &rows, err));
    if (!rows.count)
        return ST_OK;
    TRY(vault_unseal(&gateway->vault, arena, name, rows.items[0].items[1], &text, err));
    stored->owner = rows.items[0].items[0];
    return parse_statement(arena, span_of(text), &stored->definition, err);
}

static bool serves(const struct stored *stored, const char *user)
{
    return string_equal(stored->owner, user) ||
           strings_contain(options_list(stored->definition.options, "grant_to"), user);
}

static void answer_source(struct request *request, const struct stored *stored, bool with_options)
{
    struct arena *arena = request->arena;
    const struct statement *definition = &stored->definition;
    PUSH(arena, request->answer.cells, definition->source);
    PUSH(arena, request->answer.cells, definition->source_type);
    PUSH(arena, request->answer.cells, stored->owner);
    PUSH(arena, request->answer.cells,
         with_options ? print_options(arena, definition->options, PRINT_MASKED) : "");
}

static enum status find_connector(const char *kind, const struct connector **connector,
                                  struct error *err)
{
    *connector = connector_find(kind);
    if (*connector)
        return ST_OK;
    return error_set(err, CH_BAD_ARGUMENTS,
                     "Unknown source '%s'. Use s3, gcs, file, url, upload, hdfs, hive, bigquery, "
                     "mongo, or a stored source that serves you (SHOW SOURCES)",
                     kind);
}

static enum status require_control(struct request *request, const struct stored *stored,
                                   struct error *err)
{
    bool allowed = string_equal(stored->owner, request->user);
    if (!allowed)
        TRY(request_is_manager(request, &allowed, err));
    if (allowed)
        return ST_OK;
    return error_set(err, CH_ACCESS_DENIED, "Source %s belongs to another user",
                     stored->definition.source);
}

static enum status check_definition(struct request *request, struct error *err)
{
    struct statement *statement = request->statement;
    const struct connector *connector;
    if (connector_find(statement->source))
        return error_set(err, CH_BAD_ARGUMENTS, "'%s' is a kind of source. Choose another name",
                         statement->source);
    TRY(find_connector(statement->source_type, &connector, err));
    if (!connector->check_stored)
        return error_set(err, CH_BAD_ARGUMENTS, "%s sources cannot be stored", connector->kind);
    statement->source_type = connector->kind;
    TRY(require_source_grant(request->clickhouse, request->arena, request->user, connector->grant,
                             false, err));
    TRY(options_check(request->arena, &statement->options, statement->kind, connector->kind, err));
    return connector->check_stored(request->arena, statement->options, err);
}

struct change {
    struct store *store;
    const char *sql;
    struct strings values;
    struct arena *arena;
    const char *changed;
};

static enum status apply_change(void *context, struct error *err)
{
    struct change *change = context;
    return store_value(change->store, change->arena, change->sql, change->values, &change->changed,
                       err);
}

enum status sources_create(struct request *request, struct error *err)
{
    struct gateway *gateway = request->gateway;
    struct arena *arena = request->arena;
    struct statement *statement = request->statement;
    struct stored old;
    request->answer = ANSWER_WITH(source_columns);
    TRY(check_definition(request, err));
    TRY(read_stored(gateway, arena, statement->source, &old, err));
    if (old.owner && statement->if_clause) {
        if (serves(&old, request->user))
            answer_source(request, &old, string_equal(old.owner, request->user));
        return ST_OK;
    }
    if (old.owner && statement->or_replace)
        TRY(require_control(request, &old, err));

    /* A manager's replacement keeps the owner, whose jobs go on using it. */
    struct stored fresh = {old.owner ? old.owner : request->user, *statement};
    fresh.definition.tail = (struct tail){0};
    const char *sealed = vault_seal(&gateway->vault, arena, statement->source,
                                    print_statement(arena, &fresh.definition, PRINT_WHOLE));
    struct change change = {
        gateway->store,
        "INSERT INTO source VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET sealed_statement = ?3 "
        "WHERE owner = ?2 AND ?4 IS NOT NULL RETURNING name",
        STRINGS(statement->source, fresh.owner, sealed, statement->or_replace ? "" : NULL), arena,
        NULL};
    TRY(store_transaction(gateway->store, apply_change, &change, err));
    if (!change.changed)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "Source %s already exists. Use CREATE OR REPLACE SOURCE to change it",
                         statement->source);
    answer_source(request, &fresh, true);
    return ST_OK;
}

enum status sources_drop(struct request *request, struct error *err)
{
    const char *name = request->statement->source;
    struct stored stored;
    request->answer = ANSWER_WITH(source_columns);
    TRY(read_stored(request->gateway, request->arena, name, &stored, err));
    if (!stored.owner)
        return request->statement->if_clause
                   ? ST_OK
                   : error_set(err, CH_BAD_ARGUMENTS, "There is no source %s", name);
    TRY(require_control(request, &stored, err));
    answer_source(request, &stored, true);
    struct change change = {request->gateway->store,
                            "DELETE FROM source WHERE name = ?1 AND owner = ?2",
                            STRINGS(name, stored.owner), request->arena, NULL};
    return store_transaction(change.store, apply_change, &change, err);
}

enum status sources_show(struct request *request, struct error *err)
{
    struct rows names;
    bool manager;
    request->answer = ANSWER_WITH(source_columns);
    TRY(request_is_manager(request, &manager, err));
    TRY(store_select(request->gateway->store, request->arena, "SELECT name FROM source ORDER BY 1",
                     (struct strings){0}, &names, err));
    EACH (name, names) {
        struct stored stored;
        TRY(read_stored(request->gateway, request->arena, name->items[0], &stored, err));
        if (stored.owner && (manager || string_equal(stored.owner, request->user)))
            answer_source(request, &stored, true);
    }
    return ST_OK;
}

enum status sources_resolve(struct gateway *gateway, struct arena *arena, const char *user,
                            struct statement *statement, struct source *source, struct error *err)
{
    struct stored stored = {0};
    if (!connector_find(statement->source))
        TRY(read_stored(gateway, arena, statement->source, &stored, err));
    bool is_stored = stored.owner && serves(&stored, user);
    *source = (struct source){.stored_name = is_stored ? statement->source : NULL,
                              .location = statement->location,
                              .settings = gateway->settings,
                              .user = user};
    TRY(find_connector(is_stored ? stored.definition.source_type : statement->source,
                       &source->connector, err));
    if (!is_stored)
        statement->source = source->connector->kind;
    TRY(options_check(arena, &statement->options, statement->kind, source->connector->kind, err));
    EACH (option, statement->options)
        if (is_stored && option_is_connection(option->name))
            return error_set(err, CH_ACCESS_DENIED,
                             "Option '%s' cannot be given with a stored source: only its "
                             "definition says where and as whom to connect",
                             option->name);
    source->options = options_merge(
        arena, is_stored ? stored.definition.options : (struct options){0}, statement->options);
    enum status st = source->connector->resolve(arena, source, err);
    if (st != ST_OK)
        source_mask_error(arena, source, err);
    return st;
}

enum status sources_refresh(struct gateway *gateway, struct arena *arena, const char *user,
                            const struct statement *statement, struct source *source,
                            struct error *err)
{
    struct statement copy = *statement;
    copy.options = options_merge(arena, statement->options, (struct options){0});
    return sources_resolve(gateway, arena, user, &copy, source, err);
}

const char *source_mask(struct arena *arena, const struct source *source, const char *text)
{
    struct strings secrets = {0};
    if (source->location)
        url_mask(arena, source->location, &secrets);
    EACH (option, source->options) {
        if (option_is_secret(option->name))
            PUSH(arena, secrets, option->text);
        else if (option_is_connection(option->name))
            url_mask(arena, option->text, &secrets);
    }
    /* A connector may have turned its credentials into a header. */
    static const char *const schemes[] = {"'Bearer ", "' = 'Basic "};
    for (size_t i = 0; i < COUNT_OF(schemes); i++)
        for (const char *at = text; (at = strstr(at, schemes[i]));) {
            at += strlen(schemes[i]);
            PUSH(arena, secrets, arena_copy(arena, at, strcspn(at, "'\\ ")));
        }
    EACH (secret, secrets) {
        if (strlen(*secret) < MIN_MASKED_SIZE)
            continue;
        text = string_replace(arena, text, sql_string(arena, *secret), "'[HIDDEN]'");
        text = string_replace(arena, text, *secret, "[HIDDEN]");
    }
    return text;
}

void source_mask_error(struct arena *arena, const struct source *source, struct error *err)
{
    snprintf(err->message, sizeof err->message, "%s",
             source_mask(arena, source, arena_strdup(arena, err->message)));
}
