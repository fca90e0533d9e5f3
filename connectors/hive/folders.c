/* Finds and reads the files in partitions' folders, which may be on several HDFS clusters and in
 * several buckets. */
#include "connectors/hive/hive.h"

#include "base/error.h"
#include "base/text.h"
#include "base/url.h"
#include "connectors/hdfs/place.h"
#include "connectors/hdfs/tcp.h"
#include "connectors/s3/bucket.h"
#include "parser/options.h"
#include "parser/quote.h"

#define FOLDERS_PER_QUERY 50

/* An HDFS cluster, or else a bucket. */
struct host {
    const char *url;
    struct hdfs_place hdfs;
    struct bucket bucket;
};

struct placed_folder {
    const struct hive_folder *folder;
    const struct host *host;
    const char *path; /* As _path has it, with a last slash. */
};

struct hive_files {
    struct {
        struct host **items;
        size_t count;
    } hosts;
    struct {
        struct placed_folder *items;
        size_t count;
    } folders;
    json_t *by_path; /* Indexes in folders. */
};

/* The Metastore names a bucket and never a host, so that keys go only where the user sent them. */
static bool names_bucket(const struct url_parts *url, const char *endpoint)
{
    return string_in(url->scheme, endpoint ? "s3 s3a s3n gs" : "s3 s3a s3n") && !url->userinfo &&
           tcp_is_address(url->host) && !strchr(url->host, ':') && *url->host != '.';
}

static enum status place(struct hive *hive, const char *location, struct placed_folder *placed,
                         struct error *err)
{
    struct arena *arena = hive->arena;
    struct options options = hive->session->source->options;
    const char *endpoint = options_text(options, "endpoint", NULL), *path;
    struct host host = {0};
    struct url_parts url;
    if (string_starts_with(location, "hdfs://") &&
        hdfs_parse(arena, location, &host.hdfs, err) == ST_OK) {
        host.url = host.hdfs.url;
        path = host.hdfs.path;
    } else if (url_split(arena, location, &url) && names_bucket(&url, endpoint)) {
        TRY(bucket_parse(arena, location, endpoint, options, &host.bucket, err));
        host.url = host.bucket.url;
        path = arena_printf(arena, "%s/%s", host.bucket.name, host.bucket.key);
    } else {
        return error_set(
            err, CH_NOT_IMPLEMENTED,
            "The Metastore gives the location %s. chgate follows only hdfs://host/path "
            "and s3a://bucket/key, and gs:// with an endpoint",
            url_mask(arena, location, NULL));
    }
    placed->path = !*path || string_ends_with(path, "/") ? path : arena_printf(arena, "%s/", path);
    EACH (known, hive->files->hosts)
        if (string_equal((*known)->url, host.url)) {
            placed->host = *known;
            return ST_OK;
        }
    struct host *added = memcpy(ARENA_NEW(arena, struct host), &host, sizeof host);
    PUSH(arena, hive->files->hosts, added);
    placed->host = added;
    return ST_OK;
}

static enum status add_folder(struct hive *hive, const struct hive_folder *folder,
                              struct error *err)
{
    struct hive_files *files = hive->files;
    struct placed_folder placed = {.folder = folder};
    TRY(place(hive, folder->location, &placed, err));
    const json_t *earlier = json_object_get(files->by_path, placed.path);
    if (earlier)
        return error_set(err, CH_NOT_IMPLEMENTED,
                         "The partitions %s and %s both have the folder %s. Import them one at a "
                         "time with WHERE and mode = 'append'",
                         files->folders.items[json_integer_value(earlier)].folder->partition,
                         folder->partition, placed.path);
    json_object_set_new_nocheck(files->by_path, placed.path,
                                json_integer((json_int_t)files->folders.count));
    PUSH(hive->arena, files->folders, placed);
    return ST_OK;
}

/* The deepest folder that holds the path, or NULL. */
static const struct placed_folder *owner_of(const struct hive_files *files, const char *path)
{
    for (size_t size = strlen(path) + 1; size--;) {
        const json_t *index =
            !size || path[size - 1] == '/' ? json_object_getn(files->by_path, path, size) : NULL;
        if (index)
            return &files->folders.items[json_integer_value(index)];
    }
    return NULL;
}

struct listing {
    struct hive *hive;
    struct arena *scratch;
    const struct host *host;
    const struct placed_folder *table;
    json_t *mixed; /* The folders, from the table's, that hold a pruned partition. */
    int64_t count;
};

static bool is_acid_folder(const char *name)
{
    const char *digits = name + strcspn(name, "0123456789/");
    return strspn(digits, "0123456789") >= 7 && strchr(digits, '/') &&
           word_in((struct span){name, (size_t)(digits - name)}, "base_ delta_ delete_delta_");
}

/* The highest folder in the table's that holds this one and no pruned partition. One listing of it
 * is much quicker than one of each partition. */
static const char *root_of(struct arena *arena, const struct listing *listing,
                           const struct placed_folder *placed)
{
    const struct placed_folder *table = listing->table;
    /* Two stars pass over a folder with a brace in its name. */
    if (!table || table->host != placed->host || strpbrk(placed->path, "{}") ||
        !string_starts_with(placed->path, table->path))
        return placed->path;
    const char *below = placed->path + strlen(table->path), *end = below;
    while (*end && json_object_getn(listing->mixed, below, (size_t)(end - below)))
        end = strchr(end, '/') + 1;
    return arena_copy(arena, placed->path, (size_t)(end - placed->path));
}

static enum status add_row(void *context, struct strings row, struct error *err)
{
    struct listing *listing = context;
    struct file_session *session = listing->hive->session;
    const char *path = row.items[0];
    const struct placed_folder *owner = owner_of(listing->hive->files, path);
    if (!owner || owner->host != listing->host || !integer_of(row.items[2]))
        return ST_OK;
    const char *name = path + strlen(owner->path), *partition = owner->folder->partition;
    arena_reset(listing->scratch);
    /* The globs of two roots can match the same file. */
    if (!string_equal(row.items[LISTING_COLUMNS], root_of(listing->scratch, listing, owner)))
        return ST_OK;
    if (path_is_hidden(arena_printf(listing->scratch, "/%s", name), "/**"))
        return ST_OK;
    if (is_acid_folder(name))
        return error_set(err, CH_NOT_IMPLEMENTED,
                         "The file %s belongs to an ACID table, and may hold deleted rows", path);
    if (!*name) /* The server's answer for a glob under a file. */
        return error_set(err, CH_NOT_IMPLEMENTED, "The location %s is a file, not a folder",
                         owner->folder->location);
    /* A file that moves to another partition gives other rows, so the version includes it. */
    const char *version = arena_printf(listing->scratch, "%s %s", row.items[1] ? row.items[1] : "",
                                       partition ? partition : "");
    listing->count++;
    return session->add_file(session,
                             &(struct source_file){path, version, integer_of(row.items[2]),
                                                   owner->folder->format, partition},
                             err);
}

static const char *listing_sql(const struct listing *listing, const char *folder)
{
    struct arena *arena = listing->hive->arena;
    const struct host *host = listing->host;
    const char *pattern = arena_printf(arena, "%s**", glob_for_part(arena, folder));
    if (host->hdfs.url)
        return hdfs_listing_sql(arena, listing->hive->session, &host->hdfs, pattern);
    return bucket_listing_sql(arena, listing->hive->session, &host->bucket,
                              pattern + strlen(host->bucket.name) + 1);
}

static enum status list_host(struct listing *listing, struct error *err)
{
    struct hive *hive = listing->hive;
    json_t *seen = json_owned(hive->arena, json_object());
    struct strings queries = {0};
    EACH (placed, hive->files->folders) {
        const char *root =
            placed->host == listing->host ? root_of(hive->arena, listing, placed) : NULL;
        if (!root || json_object_get(seen, root))
            continue;
        json_object_set_new_nocheck(seen, root, json_true());
        PUSH(hive->arena, queries,
             arena_printf(hive->arena, "SELECT *, %s FROM (%s)", sql_string(hive->arena, root),
                          listing_sql(listing, root)));
    }
    for (size_t first = 0; first < queries.count; first += FOLDERS_PER_QUERY) {
        size_t left = queries.count - first;
        struct strings some = {queries.items + first,
                               left < FOLDERS_PER_QUERY ? left : FOLDERS_PER_QUERY};
        struct clickhouse_query query = {.sql = strings_join(hive->arena, some, " UNION ALL "),
                                         .columns = LISTING_COLUMNS + 1,
                                         .on_row = add_row,
                                         .context = listing};
        TRY(clickhouse_run(hive->session->clickhouse, &query, err));
    }
    return ST_OK;
}

enum status hive_list_files(struct hive *hive, struct hive_folders folders, int64_t *count,
                            struct error *err)
{
    struct arena *arena = hive->arena;
    struct placed_folder table;
    struct listing listing = {
        .hive = hive, .scratch = arena_child(arena), .mixed = json_owned(arena, json_object())};
    hive->files = ARENA_NEW(arena, struct hive_files);
    hive->files->by_path = json_owned(arena, json_object());
    EACH (folder, folders)
        TRY(add_folder(hive, folder, err));
    if (place(hive, hive->table.storage.location, &table, err) == ST_OK)
        listing.table = &table;
    EACH (name, hive->pruned)
        for (size_t size = 0; (*name)[size]; size++)
            if (!size || (*name)[size - 1] == '/')
                json_object_setn_new_nocheck(listing.mixed, *name, size, json_true());
    EACH (host, hive->files->hosts) {
        listing.host = *host;
        TRY(list_host(&listing, err));
    }
    *count = listing.count;
    return ST_OK;
}

static struct file_reader read_host(struct arena *arena, const struct file_session *session,
                                    const struct host *host, struct read_request request,
                                    struct strings paths)
{
    request.paths = paths;
    if (host->hdfs.url)
        return hdfs_reader(arena, session, &host->hdfs, &request);
    struct bucket bucket = host->bucket;
    const char *start = paths.count == 1 ? paths.items[0] : common_folder(arena, paths);
    bucket.key = arena_printf(arena, "%s**", glob_for_part(arena, start + strlen(bucket.name) + 1));
    return bucket_reader(arena, session, &bucket, &request);
}

enum status hive_read(struct file_session *session, struct arena *arena,
                      const struct read_request *request, struct file_reader *reader,
                      struct error *err)
{
    (void)err;
    const struct hive_files *files = ((const struct hive *)session->state)->files;
    struct file_readers readers = {0};
    EACH (host, files->hosts) {
        struct strings together = {0};
        EACH (path, request->paths) {
            if (owner_of(files, *path)->host != *host)
                continue;
            if (strpbrk(*path, "{}"))
                PUSH(arena, readers, read_host(arena, session, *host, *request, STRINGS(*path)));
            else
                PUSH(arena, together, *path);
        }
        if (together.count)
            PUSH(arena, readers, read_host(arena, session, *host, *request, together));
    }
    *reader = readers_unite(arena, readers);
    return ST_OK;
}
