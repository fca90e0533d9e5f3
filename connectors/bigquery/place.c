#include "connectors/bigquery/place.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"

static bool is_name(const char *part)
{
    for (const char *at = part; *at; at++)
        if ((unsigned char)*at < ' ' || strchr("`\\/*$?", *at))
            return false;
    return *part;
}

/* A dataset's name has neither character. */
static bool is_surely_project(const char *part, const char *home)
{
    return strpbrk(part, "-:") || string_equal(part, home);
}

enum status bigquery_place_parse(struct arena *arena, const char *location, const char *home,
                                 struct bigquery_place *place, struct error *err)
{
    char *name = arena_strdup(arena, string_replace(arena, location, "`", ""));
    /* Old projects have a domain in front, as in example.com:project. */
    char *colon = strchr(name, ':');
    char *rest = colon && memchr(name, '.', (size_t)(colon - name)) ? colon + 1 : name;
    colon = strchr(rest, ':');
    if (colon)
        *colon = '.';
    struct strings given = string_split(arena, rest, '.'), parts = {0};
    if (given.count)
        given.items[0] = arena_printf(arena, "%.*s%s", (int)(rest - name), name, given.items[0]);
    if (home && !colon && given.count < 3 && !(*name && is_surely_project(given.items[0], home)))
        PUSH(arena, parts, home);
    EACH (part, given)
        if (*name)
            PUSH(arena, parts, *part);
    bool is_valid = parts.count >= 1 && parts.count <= 3;
    EACH (part, parts)
        is_valid &= is_name(*part);
    if (!is_valid)
        return error_set(err, CH_BAD_ARGUMENTS,
                         "A BigQuery location looks like 'project.dataset.table', or "
                         "'project.dataset' for INTO DATABASE. For wildcards and partitions, use "
                         "query = '...'");
    *place = (struct bigquery_place){parts.items[0], parts.count > 1 ? parts.items[1] : NULL,
                                     parts.count > 2 ? parts.items[2] : NULL};
    return ST_OK;
}

const char *bigquery_place_name(struct arena *arena, const struct bigquery_place *place)
{
    struct text name = text_new(arena);
    text_add(&name, place->project);
    if (place->dataset)
        text_printf(&name, ".%s", place->dataset);
    if (place->table)
        text_printf(&name, ".%s", place->table);
    return name.data;
}

const char *bigquery_place_path(struct arena *arena, const struct bigquery_place *place)
{
    struct text path = text_new(arena);
    text_add(&path, url_encode(arena, place->project, ":"));
    if (place->dataset)
        text_printf(&path, "/datasets/%s", url_encode(arena, place->dataset, ""));
    if (place->table)
        text_printf(&path, "/tables/%s", url_encode(arena, place->table, ""));
    return path.data;
}

const char *bigquery_quote_name(struct arena *arena, const char *name)
{
    return arena_printf(
        arena, "`%s`",
        string_replace(arena, string_replace(arena, name, "\\", "\\\\"), "`", "\\`"));
}
