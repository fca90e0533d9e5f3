#include "jobs/load/compressed_ends.h"

#include "base/buffer.h"
#include "base/error.h"
#include "base/text.h"
#include "jobs/load/compressed_ends.sql.h"
#include "parser/quote.h"
#include "rewriter/formats/frame_walk.h"
#include "rewriter/sql/pinned.h"
#include "rewriter/sql/template.h"

#define FILES_PER_QUERY 64
#define TAILS_PER_QUERY 8
/* The server keeps an answer on its disk until it is whole. */
#define BYTES_PER_QUERY (1LL << 30)

struct stream {
    const struct source_file *file;
    struct frame_walk walk;
    int64_t size; /* So far. */
    bool has_lines;
};

struct streams {
    struct stream items[FILES_PER_QUERY];
    size_t count;
    int64_t bytes;
    struct buffer *decoded;
};

struct file_tail {
    const struct source_file *file;
    char *bytes;
    struct zstd_frames frames;
    int64_t size; /* With a line break after the last line, whether or not there is one. */
};

struct file_tails {
    struct file_tail items[TAILS_PER_QUERY];
    size_t count;
    struct arena *arena;
    struct buffer *decoded;
};

/* LineAsString is the one format that gives any bytes in pieces. The settings keep their order. */
static struct read_request lines_request(struct arena *arena)
{
    return (struct read_request){.format = "LineAsString",
                                 .structure = "line String",
                                 .settings =
                                     settings_of(arena, "input_format_parallel_parsing=0 "
                                                        "parallelize_output_from_storages=0"),
                                 .stays_compressed = true};
}

/* The bytes before `from` are left unset. */
static struct span decode(struct buffer *decoded, const char *hex, size_t from)
{
    size_t size = hex ? strlen(hex) / 2 : 0;
    char *bytes = buffer_reserve(decoded, size + 1);
    for (size_t i = from; i < size; i++)
        bytes[i] = (char)(16 * hex_digit_value(hex[2 * i]) + hex_digit_value(hex[2 * i + 1]));
    return (struct span){bytes, size};
}

static void feed(struct stream *stream, struct span bytes)
{
    frame_walk_feed(&stream->walk, bytes);
    stream->size += (int64_t)bytes.size;
}

/* A row is a file's number and one of its lines, in hex. */
static enum status add_line(void *context, struct strings row, struct error *err)
{
    struct streams *streams = context;
    size_t index = (size_t)integer_of(row.items[0]) - 1;
    if (index >= streams->count)
        return error_set(err, CH_INCORRECT_DATA, "The server read a file that it had not listed");
    struct stream *stream = &streams->items[index];
    feed(stream, span_of(stream->has_lines ? "\n" : ""));
    /* The walk skips most bytes, which then need no decoding. */
    feed(stream, decode(streams->decoded, row.items[1], stream->walk.skip));
    stream->has_lines = true;
    return ST_OK;
}

static enum status check_streams(struct load *load, struct arena *arena, struct streams *streams,
                                 struct error *err)
{
    if (!streams->count)
        return ST_OK;
    struct read_request request = lines_request(arena);
    EACH (stream, *streams)
        PUSH(arena, request.paths, stream->file->path);
    const char *from;
    TRY(load_read(load, arena, &request, &from, err));
    const char *number = streams->count == 1 ? "1"
                                             : arena_printf(arena, "indexOf([%s], _path)",
                                                            sql_strings(arena, request.paths));
    struct clickhouse_query query = {
        .sql = arena_printf(arena, "SELECT %s, hex(line) FROM %s", number, from),
        .settings = load_overlapping(load, arena, request.settings, streams->count, streams->bytes),
        .id = load->job->id,
        .columns = 2,
        .on_row = add_line,
        .context = streams};
    TRY(clickhouse_run(load->job->clickhouse, &query, err));
    EACH (stream, *streams) {
        /* Lines do not show whether the last one ended in a line break. */
        if (stream->size != stream->file->size && frame_walk_is_cut(&stream->walk))
            feed(stream, span_of("\n"));
        TRY(frame_walk_finish(&stream->walk, stream->file->path, err));
    }
    *streams = (struct streams){.decoded = streams->decoded};
    return ST_OK;
}

static enum status add_tail_line(void *context, struct strings row, struct error *err)
{
    struct file_tails *tails = context;
    size_t index = (size_t)integer_of(row.items[0]);
    if (index >= tails->count)
        return error_set(err, CH_INCORRECT_DATA, "The server read a file that it had not listed");
    struct file_tail *tail = &tails->items[index];
    struct span line = decode(tails->decoded, row.items[2], 0);
    int64_t next = integer_of(row.items[1]),
            end = next - 1 - (tail->file->size - ZSTD_TAIL_BYTES); /* The line's, in the tail. */
    zstd_frames_note(&tail->frames, line);
    tail->size = next > tail->size ? next : tail->size;
    if (end > 0 && end <= ZSTD_TAIL_BYTES) {
        size_t size = line.size < (size_t)end ? line.size : (size_t)end;
        memcpy(tail->bytes + end - size, line.data + line.size - size, size);
    }
    return ST_OK;
}

/* Adds to `unproven` the files whose tails do not show that they are whole. */
static enum status check_tails(struct load *load, struct arena *arena, struct file_tails *tails,
                               struct source_files *unproven, struct error *err)
{
    if (!tails->count)
        return ST_OK;
    struct read_request request = lines_request(arena);
    struct text sql = text_new(tails->arena);
    EACH (tail, *tails) {
        const char *from;
        tail->bytes = memset(arena_alloc(tails->arena, ZSTD_TAIL_BYTES), '\n', ZSTD_TAIL_BYTES);
        request.paths = STRINGS(tail->file->path);
        TRY(load_read(load, arena, &request, &from, err));
        text_item(&sql, " UNION ALL ", "%s",
                  SQL_FILL(arena, ZSTD_TAIL_SQL, "number",
                           string_of_integer(arena, tail - tails->items), "from", from, "start",
                           string_of_integer(arena, tail->file->size - ZSTD_TAIL_BYTES)));
    }
    struct clickhouse_query query = {.sql = sql.data,
                                     .settings = request.settings,
                                     .id = load->job->id,
                                     .columns = 3,
                                     .on_row = add_tail_line,
                                     .context = tails};
    TRY(clickhouse_run(load->job->clickhouse, &query, err));
    EACH (tail, *tails)
        if ((tail->size != tail->file->size && tail->size != tail->file->size + 1) ||
            !zstd_tail_is_whole((struct span){tail->bytes, ZSTD_TAIL_BYTES}, tail->frames))
            PUSH(arena, *unproven, *tail->file);
    arena_reset(tails->arena);
    tails->count = 0;
    return ST_OK;
}

enum status check_compressed_ends(struct load *load, struct arena *arena, struct source_files files,
                                  struct error *err)
{
    if (load->source->is_upload) /* It was checked as it arrived. */
        return ST_OK;
    struct streams streams = {.decoded = buffer_in_arena(arena)};
    struct file_tails tails = {.arena = arena_child(arena), .decoded = streams.decoded};
    struct source_files unproven = {0};
    EACH (file, files) {
        const char *compression = compression_from_name(file->path);
        if (!frame_walk_applies(compression))
            continue;
        if (string_equal(compression, "lz4") || file->size < 2LL * ZSTD_TAIL_BYTES)
            PUSH(arena, unproven, *file);
        else
            tails.items[tails.count++] = (struct file_tail){.file = file};
        if (tails.count == TAILS_PER_QUERY)
            TRY(check_tails(load, arena, &tails, &unproven, err));
    }
    TRY(check_tails(load, arena, &tails, &unproven, err));
    EACH (file, unproven) {
        streams.items[streams.count++] = (struct stream){.file = file};
        streams.bytes += file->size;
        if (streams.count == FILES_PER_QUERY || streams.bytes >= BYTES_PER_QUERY)
            TRY(check_streams(load, arena, &streams, err));
    }
    return check_streams(load, arena, &streams, err);
}
