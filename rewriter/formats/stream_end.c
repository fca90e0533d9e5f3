#include "rewriter/formats/stream_end.h"

#include "base/text.h"
#include "rewriter/formats/read_plan.h"

#define TAIL_LINES "8192"   /* Compressed bytes hold a line break in about 256. */
#define TAIL_BYTES "262200" /* Two zstd blocks of the greatest size, and their headers. */

/* Bytes that may follow the last block: a checksum, and one fewer if the file ends in a line
 * break, which lines lose. */
#define ZSTD_TRAILERS "(-1, 0, 3, 4)"

/* An lz4 frame ends in four zeros and perhaps a checksum. */
#define LZ4_ENDS "match(hex(right(tail, 8)), '00000000(.{6}|.{8})?$')"

/* The magic number, the flags, and the sizes that they give of window, dictionary and content. */
#define ZSTD_FRAME_HEADER_SIZE                               \
    "6 - bitTest(flags, 5) + [0, 1, 2, 4][flags % 4 + 1] + " \
    "[bitTest(flags, 5), 2, 4, 8][intDiv(flags, 64) + 1]"

/* A zstd block starts with three bytes: a bit for the last block, two for the kind, and the size.
 * Reading back from the end, any three may be such a header. So there must be a last block that
 * ends with the file, and that follows another block or the start of a frame. By chance, about one
 * cut file in a thousand has both. Skippable frames, such as a seek table, may come after. */
#define ZSTD_HEADERS                                                                       \
    "reinterpret(tail, 'Array(UInt8)') AS bytes, arrayEnumerate(bytes) AS places, "        \
    "arrayMap((a, b, c) -> a + 256 * b + 65536 * c, bytes, arrayShiftLeft(bytes, 1), "     \
    "arrayShiftLeft(bytes, 2)) AS headers, "                                               \
    "arrayMap(h -> h < 1048584 AND bitAnd(h, 6) != 6, headers) AS valid, "                 \
    "arrayMap((h, at) -> toInt64(at + 3 + if(bitAnd(h, 6) = 2, 1, bitShiftRight(h, 3))), " \
    "headers, places) AS nexts, "                                                          \
    "arrayFilter((at, h) -> h = 0x2FB528, places, headers) AS starts"
#define ZSTD_ENDS                                                                         \
    "hasAny(arrayFilter((at, h, ok, next) -> ok AND h % 2 = 1 AND "                       \
    "length(tail) + 1 - next IN " ZSTD_TRAILERS ", places, headers, valid, nexts), "      \
    "arrayConcat(arrayFilter((next, h, ok) -> ok AND h % 2 = 0, nexts, headers, valid), " \
    "arrayMap((at, flags) -> toInt64(at + " ZSTD_FRAME_HEADER_SIZE "), starts, "          \
    "arrayFilter((flags, h) -> h = 0x2FB528, arrayShiftLeft(bytes, 4), headers)))) OR "   \
    "arrayExists((at, h, size) -> h = 0x184D2A AND "                                      \
    "length(tail) - at - size IN (5, 6), places, headers, arrayShiftLeft(headers, 3))"

bool stream_end_needs_checking(const char *path)
{
    const char *compression = compression_from_name(path);
    return compression && string_in(compression, "zstd lz4");
}

const char *stream_cut_short_sql(struct arena *arena, const char *file, const char *lines)
{
    return arena_printf(
        arena,
        "SELECT file FROM (SELECT file, tail, is_enough, %s FROM (SELECT %s AS file, "
        "right(arrayStringConcat(arrayReverse(groupArraySorted(" TAIL_LINES
        ")((-assumeNotNull(_row_number), line)).2), '\\n'), " TAIL_BYTES ") AS tail, "
        "count() <= " TAIL_LINES " OR length(tail) = " TAIL_BYTES " AS is_enough FROM %s "
        "GROUP BY file)) WHERE NOT if(endsWith(lower(file), '.lz4'), %s, NOT is_enough OR %s) "
        "LIMIT 1",
        ZSTD_HEADERS, file, lines, LZ4_ENDS, ZSTD_ENDS);
}
