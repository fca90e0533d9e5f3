/* The source url: what the server's url() can fetch. */
#include "connectors/files.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/link.h"
#include "connectors/url/url.sql.h"
#include "parser/quote.h"
#include "rewriter/sql/template.h"

#include <openssl/evp.h>

#define UNKNOWN_SIZE 1000000000
#define PAGES_PER_QUESTION 16 /* The server may open them all at once. */
/* What S3, GCS, CloudFront and Azure send along with a signature, besides X-Amz-* and X-Goog-*. */
#define SIGNING_PARAMETERS                                                                      \
    "Signature Expires AWSAccessKeyId GoogleAccessId Key-Pair-Id Policy sig se st sp sv sr ss " \
    "srt spr sip si skoid sktid skt ske sks skv"

struct page {
    const char *url;
    struct source_file file;
};

struct site {
    struct page *items;
    size_t count;
    const char *url;           /* The location, without its user and password. */
    const char *authorization; /* Those, as a header. May be NULL. */
    bool pages_by_query;       /* Then a file's path ends in its query string. */
};

static enum status check_url(struct arena *arena, const char *location, struct url_parts *url,
                             struct error *err)
{
    if (url_split(arena, location, url) && string_in(url->scheme, "http https") && *url->host &&
        !has_glob(url->host))
        return ST_OK;
    return error_set(err, CH_BAD_ARGUMENTS,
                     "The location must be an http:// or https:// URL with one host");
}

static enum status resolve(struct arena *arena, struct source *source, struct error *err)
{
    struct url_parts url;
    TRY(location_under_prefix(arena, source, err));
    return check_url(arena, source->location, &url, err);
}

/* The server quotes a URL with its password in errors and logs, but masks headers. So the login
 * goes in a header. */
static struct site site_of(struct arena *arena, const struct url_parts *url)
{
    struct site site = {.url = arena_printf(arena, "%s://%s%s", url->scheme, url->host, url->path),
                        .pages_by_query = strchr(strchrnul(url->path, '?'), '{') != NULL};
    if (!url->userinfo)
        return site;
    const char *login =
        arena_printf(arena, "%s%s", url_decode(arena, span_of(url->userinfo), false),
                     strchr(url->userinfo, ':') ? "" : ":");
    char *encoded = arena_alloc(arena, strlen(login) / 3 * 4 + 5);
    EVP_EncodeBlock((unsigned char *)encoded, (const unsigned char *)login, (int)strlen(login));
    site.authorization = arena_printf(arena, "Basic %s", encoded);
    return site;
}

static const char *url_function(struct arena *arena, const struct file_session *session,
                                const char *url, const struct read_request *request)
{
    const struct site *site = session->state;
    const char *sql = table_function(arena, session, "url", sql_string(arena, url), request);
    return site->authorization ? function_with_authorization(arena, sql, site->authorization) : sql;
}

/* The part of the URL's query string that says which file is meant, whoever signed it and when.
 * What the location gives as a list, such as author={a,b}, is no secret. */
static const char *naming_query(struct arena *arena, const struct site *site, const char *url)
{
    struct text kept = text_new(arena);
    if (!strchr(url, '?'))
        return "";
    const char *query = strchr(url, '?') + 1;
    bool is_signed = strcasestr(query, "signature=") || strstr(query, "sig=");
    struct strings parameters = string_split(arena, query, '&');
    EACH (parameter, parameters) {
        const char *name = arena_copy(arena, *parameter, strcspn(*parameter, "="));
        const char *lower = string_lower(arena, name);
        if (is_signed &&
            (string_starts_with(lower, "x-amz-") || string_starts_with(lower, "x-goog-") ||
             string_in(name, SIGNING_PARAMETERS)))
            continue;
        const char *shown = arena_printf(arena, "http://host?%s", *parameter);
        if (!strstr(site->url, arena_printf(arena, "%s={", name)))
            shown = url_mask(arena, shown, NULL);
        text_printf(&kept, "%c%s", kept.size ? '&' : '?', strchr(shown, '?') + 1);
    }
    return kept.data;
}

/* Asks the pages that have no version yet for their version, size and perhaps path. */
static enum status ask_pages(struct file_session *session, size_t first, const char *columns,
                             size_t column_count, const struct read_request *request,
                             struct error *err)
{
    struct arena *arena = session->arena;
    struct site *site = session->state;
    struct text sql = text_new(arena);
    struct rows rows;
    for (size_t i = first; i < site->count && i < first + PAGES_PER_QUESTION; i++)
        if (!site->items[i].file.version)
            text_item(&sql, " UNION ALL ", "(SELECT %zu, %s FROM %s LIMIT 1)", i, columns,
                      url_function(arena, session, site->items[i].url, request));
    if (!sql.size)
        return ST_OK;
    TRY(clickhouse_select(session->clickhouse, arena, sql.data, 1 + column_count, &rows, err));
    EACH (row, rows) {
        size_t index = (size_t)integer_of(row->items[0]);
        if (index >= site->count)
            continue;
        struct source_file *file = &site->items[index].file;
        file->version = row->items[1];
        file->size = row->items[2] ? integer_of(row->items[2]) : UNKNOWN_SIZE;
        if (row->count > 3)
            file->path = row->items[3];
    }
    return ST_OK;
}

/* A HEAD gives only the size and time, and the server hides its failures. If those are missing,
 * this tries a GET. If that gives no version either, the file gets one that is unique to this job.
 */
static enum status find_versions(struct file_session *session, size_t first, struct error *err)
{
    TRY(ask_pages(session, first,
                  "concat(_size, ' bytes at ', toString(_time, 'UTC')), _size, _path", 3,
                  &listing_request, err));
    const char *columns = SQL_FILL(session->arena, VERSION_AND_SIZE_SQL, "job", session->job_id);
    return ask_pages(session, first, columns, 2,
                     &(struct read_request){
                         .format = "RowBinary", .structure = "b UInt8", .stays_compressed = true},
                     err);
}

static enum status list(struct file_session *session, struct error *err)
{
    struct arena *arena = session->arena;
    struct site *site = session->state = ARENA_NEW(arena, struct site);
    struct url_parts url;
    struct strings urls;
    TRY(check_url(arena, session->source->location, &url, err));
    *site = site_of(arena, &url);
    session->origin =
        arena_printf(arena, "%s://%s%s", url.scheme, url.host,
                     site->pages_by_query ? "" : naming_query(arena, site, site->url));
    if (!glob_expand(arena, site->url, &urls))
        return error_set(err, CH_LIMIT_EXCEEDED, "The location names more than %d URLs",
                         MAX_PATHS_PER_READ);
    EACH (one, urls)
        PUSH(arena, *site, (struct page){.url = *one});
    for (size_t first = 0; first < site->count; first += PAGES_PER_QUESTION)
        TRY(find_versions(session, first, err));
    EACH (page, *site) {
        struct source_file *file = &page->file;
        if (!file->path)
            return error_set(err, CH_FILE_DOESNT_EXIST, "The server says nothing of %s", page->url);
        file->partition = path_partition(arena, file->path);
        if (site->pages_by_query)
            file->path =
                arena_printf(arena, "%s%s", file->path, naming_query(arena, site, page->url));
        if (!file->version) /* The GET gave no byte. */
            *file = (struct source_file){.path = file->path, .version = "empty"};
        TRY(file->size ? session->add_file(session, file, err)
                       : session->add_unused(session, file, FILE_IS_EMPTY, err));
    }
    return ST_OK;
}

static enum status read_files(struct file_session *session, struct arena *arena,
                              const struct read_request *request, struct file_reader *reader,
                              struct error *err)
{
    (void)err;
    const struct site *site = session->state;
    struct text pages = text_new(arena);
    if (!site->pages_by_query && request->paths.count > 1) {
        *reader = (struct file_reader){url_function(arena, session, site->url, request),
                                       paths_filter(arena, request->paths)};
        *reader = reader_numbered(arena, session, request, *reader);
        return ST_OK;
    }
    EACH (page, *site) {
        if (!strings_contain(request->paths, page->file.path))
            continue;
        *reader = (struct file_reader){url_function(arena, session, page->url, request), NULL};
        *reader = reader_numbered(arena, session, request, *reader);
        if (!site->pages_by_query || !request->structure)
            return ST_OK;
        text_item(&pages, " UNION ALL ",
                  "SELECT * EXCEPT (_path, _row_number), %s AS _path, _row_number FROM %s",
                  sql_string(arena, page->file.path), reader->table);
    }
    *reader = (struct file_reader){arena_printf(arena, "(%s)", pages.data), NULL};
    return ST_OK;
}

static enum status function_for(struct file_session *session, struct arena *arena, const char *path,
                                const struct read_request *request, const char **function,
                                struct error *err)
{
    (void)path; /* A site cannot be listed, so the location names all that there is. */
    (void)err;
    *function = url_function(arena, session, ((const struct site *)session->state)->url, request);
    return ST_OK;
}

static const struct file_source_ops files = {
    .list = list, .read = read_files, .function_for = function_for};
static const struct link_ops linking = {.engine = "URL", .settings = ""};

const struct connector url_connector = {
    .kind = "url",
    .grant = "URL",
    .offers = OFFERS_FILES | OFFERS_WATCH | OFFERS_LINK,
    .options = {OPTION_TABLES(PATH_SOURCE_OPTIONS)},
    .check_stored = require_url_option,
    .mask = url_mask_tokens,
    .identity_mask = url_mask,
    .resolve = resolve,
    .files = &files,
    .link = &linking,
};
