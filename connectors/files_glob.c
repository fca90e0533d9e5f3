/* Globs, as the server reads them. */
#include "connectors/files.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/clickhouse/server.h"
#include "parser/quote.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#define MAX_GLOB_NAMES 100000

size_t glob_prefix_size(const char *pattern)
{
    return strcspn(pattern, "*?{");
}

bool has_glob(const char *pattern)
{
    return pattern[glob_prefix_size(pattern)] != '\0';
}

/* The server's globs have no escape character. */
const char *glob_for_path(struct arena *arena, const char *path)
{
    char *pattern = arena_copy(arena, path, strlen(path));
    for (char *at = pattern; (at = strpbrk(at, "*{}")); at++)
        *at = '?';
    return pattern;
}

static const char *without_anchors(struct arena *arena, const char *pattern)
{
    return string_replace(arena, string_replace(arena, pattern, "$", "?"), "^", "?");
}

const char *glob_for_part(struct arena *arena, const char *path)
{
    return without_anchors(arena, glob_for_path(arena, path));
}

/* Where the pattern has two stars and a slash that the server would not let match nothing. */
static const char *unmatched_stars(const struct file_session *session, const char *pattern)
{
    if (server_has(session->clickhouse, FEATURE_ANY_DEPTH_GLOBS))
        return NULL;
    const char *inner = strstr(pattern, "/**/");
    return string_starts_with(pattern, "**/") ? pattern : inner ? inner + 1 : NULL;
}

const char *glob_for_listing(const struct file_session *session, const char *pattern)
{
    struct arena *arena = session->arena;
    const char *stars = unmatched_stars(session, pattern);
    if (stars)
        pattern = arena_copy(arena, pattern, (size_t)(stars - pattern) + 2);
    return has_glob(pattern) ? without_anchors(arena, pattern) : pattern;
}

/* What the braces around that text stand for. Nothing, if they are plain text. */
static struct strings choices_of(struct arena *arena, const char *inside)
{
    struct strings choices = {0};
    const char *dots = strstr(inside, "..");
    int64_t first, last;
    if (strchr(inside, ','))
        return string_split(arena, inside, ',');
    if (!dots || !string_to_count(arena_copy(arena, inside, (size_t)(dots - inside)), &first) ||
        !string_to_count(dots + 2, &last))
        return choices;
    int width = (size_t)(dots - inside) == strlen(dots + 2) ? (int)strlen(dots + 2) : 0;
    for (int64_t step = 0; step <= last - first && step <= MAX_PATHS_PER_READ; step++)
        PUSH(arena, choices, arena_printf(arena, "%0*lld", width, (long long)first + step));
    return choices;
}

bool glob_expand(struct arena *arena, const char *pattern, struct strings *expanded)
{
    struct strings heads = {0};
    PUSH(arena, heads, "");
    const char *rest = pattern;
    for (const char *open = rest, *close; (open = strchr(open, '{')) && (close = strchr(open, '}'));
         open = close) {
        struct strings choices = choices_of(
                           arena, arena_copy(arena, open + 1, (size_t)(close - open) - 1)),
                       longer = {0};
        if (!choices.count)
            continue;
        if (heads.count * choices.count > MAX_PATHS_PER_READ)
            return false;
        EACH (head, heads)
            EACH (choice, choices)
                PUSH(arena, longer,
                     arena_printf(arena, "%s%.*s%s", *head, (int)(open - rest), rest, *choice));
        heads = longer;
        rest = close + 1;
    }
    EACH (head, heads)
        *head = arena_printf(arena, "%s%s", *head, rest);
    *expanded = heads;
    return true;
}

static void add_literal(struct text *regex, struct span text)
{
    for (size_t i = 0; i < text.size; i++) {
        text_add(regex, ispunct((unsigned char)text.data[i]) ? "\\" : "");
        text_append(regex, text.data + i, 1);
    }
}

/* Returns what follows the glob's first element, or NULL if that has too many choices. */
static const char *add_glob_element(struct text *regex, const char *glob)
{
    static const char *const wildcards[][2] = {
        {"/**/", "/(.*/)?"}, {"**", ".*"}, {"*", "[^/]*"}, {"?", "[^/]"}};
    for (size_t i = 0; i < COUNT_OF(wildcards); i++) {
        if (string_starts_with(glob, wildcards[i][0])) {
            text_add(regex, wildcards[i][1]);
            return glob + strlen(wildcards[i][0]);
        }
    }
    const char *close = *glob == '{' ? strchr(glob, '}') : NULL;
    struct strings choices = {0};
    if (close)
        choices = choices_of(regex->arena,
                             arena_copy(regex->arena, glob + 1, (size_t)(close - glob) - 1));
    if (!choices.count) {
        add_literal(regex, (struct span){glob, 1});
        return glob + 1;
    }
    EACH (choice, choices) {
        text_add(regex, choice == choices.items ? "(" : "|");
        add_literal(regex, span_of(*choice));
    }
    text_add(regex, ")");
    return choices.count > MAX_PATHS_PER_READ ? NULL : close + 1;
}

enum status glob_filter(const struct file_session *session, const char *pattern, const char *path,
                        const char **filter, struct error *err)
{
    struct arena *arena = session->arena;
    *filter = NULL;
    if (!unmatched_stars(session, pattern))
        return ST_OK;
    /* A relative pattern comes back as an absolute path. */
    const char *rest = arena_printf(arena, "/%s", pattern + strspn(pattern, "/"));
    rest = string_replace(arena, string_replace(arena, rest, "/./", "/"), "/**/**/", "/**/");
    struct text regex = text_new(arena);
    while (rest && *rest)
        rest = add_glob_element(&regex, rest);
    if (!rest)
        return error_set(err, CH_LIMIT_EXCEEDED,
                         "Beside **/, braces may stand for at most %d names on this server. "
                         "ClickHouse %s takes more",
                         MAX_PATHS_PER_READ, feature_since(FEATURE_ANY_DEPTH_GLOBS));
    *filter = arena_printf(arena, "match(concat('/', %s), %s)", path,
                           sql_string(arena, arena_printf(arena, "%s$", regex.data)));
    return ST_OK;
}

/* Two stars pass over folders with a brace in their name. Followed by a slash they do not, but
 * older servers then pass over the files at the top. */
enum status glob_for_tree(const struct file_session *session, const char *folder,
                          const char **pattern, struct error *err)
{
    TRY(server_learn(session->clickhouse, err));
    bool any_depth = server_has(session->clickhouse, FEATURE_ANY_DEPTH_GLOBS);
    *pattern = arena_printf(session->arena, "%s%s", folder, any_depth ? "**/**" : "**");
    return ST_OK;
}

/* Each further pair of stars lets in one such name. {a,,b}, which can match nothing, keeps the
 * pairs apart. */
const char *glob_with_braced_names(struct arena *arena, const struct file_session *session,
                                   const char *pattern, size_t count)
{
    if (!string_ends_with(pattern, "**") ||
        server_has(session->clickhouse, FEATURE_ANY_DEPTH_GLOBS))
        return pattern;
    struct text glob = text_new(arena);
    text_add(&glob, pattern);
    while (count--)
        text_add(&glob, "{a,,b}**");
    return glob.data;
}

/* The server writes out each range, and each combination of lists, before it looks at any file. */
enum status glob_check_size(const char *pattern, struct error *err)
{
    double in_ranges = 0, combinations = 1;
    for (const char *open = pattern; (open = strchr(open, '{')); open++) {
        char *end;
        double first = (double)strtoull(open + 1, &end, 10), choices = 1;
        if (string_starts_with(end, ".."))
            in_ranges += fabs((double)strtoull(end + 2, NULL, 10) - first) + 1;
        for (const char *at = open + 1; !strchr("{}", *at); at++)
            choices += *at == ',';
        combinations *= choices;
    }
    if (in_ranges <= MAX_GLOB_NAMES && combinations <= MAX_GLOB_NAMES)
        return ST_OK;
    return error_set(err, CH_LIMIT_EXCEEDED,
                     "The braces in the location stand for more than %d names. Use * or ?",
                     MAX_GLOB_NAMES);
}

bool path_fits_in_list(const char *path)
{
    return !strpbrk(path, "*?{},") && !strstr(path, "..");
}

const char *glob_for_list(struct arena *arena, struct strings paths)
{
    const char *folder = common_folder(arena, paths);
    struct text names = text_new(arena);
    EACH (path, paths)
        text_item(&names, ",", "%s", *path + strlen(folder));
    return arena_printf(arena, "%s{%s}", folder, names.data);
}
