#include "jobs/load/compressed_ends.h"

#include "base/buffer.h"
#include "base/error.h"
#include "base/text.h"
#include "parser/quote.h"
#include "rewriter/formats/frame_walk.h"
#include "rewriter/sql/pinned.h"

#define FILES_PER_QUERY 64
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

static void feed(struct stream *stream, struct span bytes)
{
    frame_walk_feed(&stream->walk, bytes);
    stream->size += (int64_t)bytes.size;
}

/* A row is a file's number and one of its lines, in hex. */
static enum status add_line(void *context, struct strings row, struct error *err)
{
    struct streams *streams = context;
    const char *hex = row.items[1] ? row.items[1] : "";
    size_t index = (size_t)integer_of(row.items[0]) - 1, size = strlen(hex) / 2;
    if (index >= streams->count)
        return error_set(err, CH_INCORRECT_DATA, "The server read a file that it had not listed");
    struct stream *stream = &streams->items[index];
    feed(stream, span_of(stream->has_lines ? "\n" : ""));
    /* The walk skips most bytes, which then need no decoding. */
    char *bytes = buffer_reserve(streams->decoded, size + 1);
    for (size_t i = stream->walk.skip; i < size; i++)
        bytes[i] = (char)(16 * hex_digit_value(hex[2 * i]) + hex_digit_value(hex[2 * i + 1]));
    feed(stream, (struct span){bytes, size});
    stream->has_lines = true;
    return ST_OK;
}

static enum status check_streams(struct load *load, struct arena *arena, struct streams *streams,
                                 struct error *err)
{
    if (!streams->count)
        return ST_OK;
    /* LineAsString is the one format that gives any bytes in pieces. These keep them in order. */
    struct read_request request = {.format = "LineAsString",
                                   .structure = "line String",
                                   .settings =
                                       settings_of(arena, "input_format_parallel_parsing=0 "
                                                          "parallelize_output_from_storages=0"),
                                   .stays_compressed = true};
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

enum status check_compressed_ends(struct load *load, struct arena *arena, struct source_files files,
                                  struct error *err)
{
    if (load->source->is_upload) /* It was checked as it arrived. */
        return ST_OK;
    struct streams streams = {.decoded = buffer_in_arena(arena)};
    EACH (file, files) {
        if (!frame_walk_applies(compression_from_name(file->path)))
            continue;
        streams.items[streams.count++] = (struct stream){.file = file};
        streams.bytes += file->size;
        if (streams.count == FILES_PER_QUERY || streams.bytes >= BYTES_PER_QUERY)
            TRY(check_streams(load, arena, &streams, err));
    }
    return check_streams(load, arena, &streams, err);
}
