#include "proxy/decode.h"

#include "base/text.h"

#define ZLIB_CONST
#include <brotli/decode.h>
#include <endian.h>
#include <lz4.h>
#include <lz4frame.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#define MAX_DICTIONARY (128 * MIB)
#define CHECKSUM_SIZE 16
enum { METHOD_NONE = 0x02, METHOD_LZ4 = 0x82, METHOD_ZSTD = 0x90 };

/* Each writes to out[0, *size), and sets *size to what it wrote. */
typedef bool decoder_fn(struct span input, char *out, size_t *size);

static bool decode_zlib(struct span input, char *out, size_t *size)
{
    z_stream stream = {.next_in = (const Bytef *)input.data,
                       .avail_in = (uInt)input.size,
                       .next_out = (Bytef *)out,
                       .avail_out = (uInt)*size};
    const int gzip_or_zlib = MAX_WBITS + 32;
    int result = inflateInit2(&stream, gzip_or_zlib);
    while (result == Z_OK && stream.avail_in && stream.avail_out)
        if ((result = inflate(&stream, Z_SYNC_FLUSH)) == Z_STREAM_END)
            result = inflateReset(&stream); /* Members may follow one another. */
    *size -= stream.avail_out;
    inflateEnd(&stream);
    return result == Z_OK;
}

static bool decode_zstd(struct span input, char *out, size_t *size)
{
    ZSTD_DCtx *context = ZSTD_createDCtx();
    ZSTD_inBuffer from = {input.data, input.size, 0};
    ZSTD_outBuffer to = {out, *size, 0};
    size_t result = 0;
    while (!ZSTD_isError(result) && from.pos < from.size && to.pos < to.size)
        result = ZSTD_decompressStream(context, &to, &from);
    *size = to.pos;
    ZSTD_freeDCtx(context);
    return !ZSTD_isError(result);
}

static bool decode_lz4(struct span input, char *out, size_t *size)
{
    LZ4F_dctx *context;
    size_t result = LZ4F_createDecompressionContext(&context, LZ4F_VERSION), written = 0;
    while (!LZ4F_isError(result) && input.size && written < *size) {
        size_t put = *size - written, taken = input.size;
        result = LZ4F_decompress(context, out + written, &put, input.data, &taken, NULL);
        written += put;
        input = span_after(input, taken);
    }
    *size = written;
    LZ4F_freeDecompressionContext(context);
    return !LZ4F_isError(result);
}

static bool decode_brotli(struct span input, char *out, size_t *size)
{
    BrotliDecoderState *state = BrotliDecoderCreateInstance(NULL, NULL, NULL);
    const uint8_t *from = (const uint8_t *)input.data;
    uint8_t *to = (uint8_t *)out;
    size_t room = *size;
    BrotliDecoderResult result =
        BrotliDecoderDecompressStream(state, &input.size, &from, &room, &to, NULL);
    *size -= room;
    BrotliDecoderDestroyInstance(state);
    return result != BROTLI_DECODER_RESULT_ERROR;
}

static bool decode_xz(struct span input, char *out, size_t *size)
{
    lzma_stream stream = {.next_in = (const uint8_t *)input.data,
                          .avail_in = input.size,
                          .next_out = (uint8_t *)out,
                          .avail_out = *size};
    lzma_ret result = lzma_stream_decoder(&stream, MAX_DICTIONARY, LZMA_CONCATENATED);
    if (result == LZMA_OK)
        result = lzma_code(&stream, LZMA_RUN);
    *size -= stream.avail_out;
    lzma_end(&stream);
    return result == LZMA_OK || result == LZMA_STREAM_END;
}

bool decode_content(struct span encoding, struct span input, size_t limit, struct buffer *out)
{
    static const struct {
        const char *names;
        decoder_fn *decode;
    } decoders[] = {{"gzip gz deflate", decode_zlib},
                    {"zstd zst", decode_zstd},
                    {"lz4", decode_lz4},
                    {"br brotli", decode_brotli},
                    {"xz lzma", decode_xz}};
    for (size_t i = 0; i < COUNT_OF(decoders); i++) {
        if (!word_in(encoding, decoders[i].names))
            continue;
        bool sound = decoders[i].decode(input, buffer_reserve(out, limit), &limit);
        out->size += limit;
        return sound;
    }
    return false;
}

static size_t little_endian_32(const char *bytes)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return le32toh(value);
}

bool frame_measure(struct span input, struct frame *frame)
{
    *frame = (struct frame){CHECKSUM_SIZE + little_endian_32(input.data + CHECKSUM_SIZE + 1),
                            little_endian_32(input.data + CHECKSUM_SIZE + 5)};
    return frame->size >= FRAME_HEADER_SIZE;
}

/* Decodes up to limit bytes of a whole frame. */
static bool decode_front(struct span input, size_t limit, struct buffer *out)
{
    struct span payload = span_after(input, FRAME_HEADER_SIZE);
    char *space = buffer_reserve(out, limit);
    int written;
    switch ((unsigned char)input.data[CHECKSUM_SIZE]) {
    case METHOD_NONE:
        buffer_append(out, payload.data, payload.size < limit ? payload.size : limit);
        return true;
    case METHOD_LZ4:
        written = LZ4_decompress_safe_partial(payload.data, space, (int)payload.size, (int)limit,
                                              (int)limit);
        out->size += written > 0 ? (size_t)written : 0;
        return written >= 0;
    case METHOD_ZSTD:
        return decode_content(span_of("zstd"), payload, limit, out);
    default:
        return false;
    }
}

bool frame_decode(struct span input, struct buffer *out)
{
    struct frame frame;
    size_t before = out->size;
    return frame_measure(input, &frame) && decode_front(input, frame.decoded_size, out) &&
           out->size - before == frame.decoded_size;
}

bool decode_frames(struct span input, size_t limit, struct buffer *out)
{
    struct frame frame;
    for (size_t end = out->size + limit; input.size >= FRAME_HEADER_SIZE && out->size < end;) {
        if (!frame_measure(input, &frame))
            return false;
        if (frame.size > input.size)
            return true; /* What is decoded so far is a true beginning. */
        size_t room = end - out->size;
        if (!decode_front((struct span){input.data, frame.size},
                          frame.decoded_size < room ? frame.decoded_size : room, out))
            return false;
        input = span_after(input, frame.size);
    }
    return true;
}
