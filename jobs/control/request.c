#include "jobs/control/request.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/clickhouse/catalog.h"

static void add_parameter(struct arena *arena, struct login *login, const char *name,
                          const char *value)
{
    PUSH(arena, login->parameters,
         arena_printf(arena, "%s=%s", name, url_encode(arena, value, "")));
}

static struct login copy_login(struct arena *arena, struct login login)
{
    return login_from_text(arena, login_to_text(arena, login));
}

enum status request_identify(struct request *request, struct error *err)
{
    struct arena *arena = request->arena;
    struct caller *caller = request->caller;
    struct login in_session = copy_login(arena, caller->login);
    EACH (parameter, caller->session)
        PUSH(arena, in_session.parameters, *parameter);
    struct clickhouse *ch = request->clickhouse =
        clickhouse_new(arena, caller->upstream_url, in_session, &caller->left);

    struct rows rows;
    TRY(clickhouse_select(
        ch, arena,
        "SELECT currentUser(), currentDatabase(), getSetting('readonly'), "
        "arrayJoin(emptyArrayToSingle(currentRoles())) WHERE NOT " REFUSE_ROLE_NONE,
        &rows, err));
    if (!rows.count || rows.items[0].count != 4)
        return error_set(err, CH_BAD_ARGUMENTS, NO_IDENTITY);
    request->user = rows.items[0].items[0];
    request->database = rows.items[0].items[1];
    request->read_only = caller->read_only || !string_equal(rows.items[0].items[2], "0");

    request->login = copy_login(arena, caller->login);
    add_parameter(arena, &request->login, "database", request->database);
    EACH (row, rows)
        if (*row->items[3])
            add_parameter(arena, &request->login, "role", row->items[3]);
    ch->login = request->login;
    return ST_OK;
}

enum status request_is_manager(struct request *request, bool *manager, struct error *err)
{
    return catalog_has_grant(request->clickhouse, request->arena, "ACCESS MANAGEMENT ON *.*",
                             manager, err);
}
