/* Where a bucket's name is in a URL, and where a compressed stream ends. */
#include "tests/unit/unit.h"

#include "connectors/s3/bucket.h"
#include "rewriter/formats/frame_walk.h"

#include <lz4frame.h>
#include <zstd.h>

static void bucket_names(void **state)
{
    const char *locations[] = {
        "https://bucket.vpce-1a2b-3c4d.s3.us-east-1.vpce.amazonaws.com/name/a/b.csv",
        "https://name.s3.eu-west-1.amazonaws.com/a/b.csv",
        "https://s3.eu-west-1.amazonaws.com/name/a/b.csv", "s3://name/a/b.csv"};
    for (size_t i = 0; i < COUNT_OF(locations); i++) {
        struct bucket bucket;
        struct error err;
        assert_int_equal(
            bucket_parse(*state, locations[i], NULL, (struct options){0}, &bucket, &err), ST_OK);
        assert_string_equal(bucket.name, "name");
        assert_string_equal(bucket.key, "a/b.csv");
    }
}

/* Noise, zeros and text, so that blocks are of every kind. */
static struct span content(struct arena *arena)
{
    size_t third = 150 * KIB;
    char *bytes = arena_alloc(arena, 3 * third);
    uint64_t seed = 1;
    for (size_t i = 0; i < third; i++) {
        seed = seed * 6364136223846793005U + 1;
        bytes[i] = (char)(seed >> 56);
        bytes[2 * third + i] = (char)('a' + (seed >> 62));
    }
    return (struct span){bytes, 3 * third};
}

static void assert_whole_only_at_end(const char *stream, size_t size)
{
    struct frame_walk by_byte = {0}, at_once = {0};
    for (size_t i = 0; i < size; i++) {
        frame_walk_feed(&by_byte, (struct span){stream + i, 1});
        assert_int_equal(frame_walk_is_cut(&by_byte), i + 1 < size);
    }
    frame_walk_feed(&at_once, (struct span){stream, size});
    assert_false(frame_walk_is_cut(&at_once));
    assert_int_equal(at_once.field, FIELD_MAGIC);
}

static void a_stream_cut_at_any_byte_is_found(void **state)
{
    struct span plain = content(*state);
    size_t room = 2 * plain.size;
    char *stream = arena_alloc(*state, room);
    for (unsigned options = 0; options < 8; options++) {
        size_t size = options & 4 ? 100 : plain.size;
        ZSTD_CCtx *zstd = ZSTD_createCCtx();
        ZSTD_CCtx_setParameter(zstd, ZSTD_c_checksumFlag, (int)(options & 1));
        ZSTD_CCtx_setParameter(zstd, ZSTD_c_contentSizeFlag, (options & 2) != 0);
        assert_whole_only_at_end(stream, ZSTD_compress2(zstd, stream, room, plain.data, size));
        ZSTD_freeCCtx(zstd);

        LZ4F_preferences_t lz4 = {.frameInfo = {.contentChecksumFlag = options & 1,
                                                .blockChecksumFlag = (options & 2) != 0,
                                                .contentSize = options & 2 ? size : 0}};
        assert_whole_only_at_end(stream, LZ4F_compressFrame(stream, room, plain.data, size, &lz4));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {UNIT(bucket_names), UNIT(a_stream_cut_at_any_byte_is_found)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
