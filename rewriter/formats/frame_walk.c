/* The layouts are those of RFC 8878 and of the LZ4 frame format. */
#include "rewriter/formats/frame_walk.h"

#include "base/error.h"
#include "base/text.h"

#include <string.h>

#define ZSTD_MAGIC 0xFD2FB528
#define LZ4_MAGIC 0x184D2204
#define SKIPPABLE_MAGIC 0x184D2A50 /* And the 15 that follow it. */
#define CHECKSUM_SIZE 4
#define HAS_CHECKSUM 0x04 /* The same flag in both. */
#define ZSTD_SINGLE_SEGMENT 0x20
#define ZSTD_RESERVED_FLAG 0x08
#define ZSTD_RUN_BLOCK 1
#define ZSTD_RESERVED_BLOCK 3
#define ZSTD_MAX_BLOCK (1 << 17)
/* From one block's header to the next, with a checksum and the next frame's headers between. */
#define ZSTD_MAX_STRIDE (ZSTD_MAX_BLOCK + 1024)
#define MAX_GUESSED_BLOCKS (1 << 22)
#define LZ4_HAS_DICTIONARY 0x01
#define LZ4_HAS_CONTENT_SIZE 0x08
#define LZ4_HAS_BLOCK_CHECKSUMS 0x10

static const unsigned field_sizes[] = {
    [FIELD_MAGIC] = 4,      [FIELD_SKIPPABLE_SIZE] = 4, [FIELD_ZSTD_FLAGS] = 1,
    [FIELD_ZSTD_BLOCK] = 3, [FIELD_LZ4_FLAGS] = 1,      [FIELD_LZ4_BLOCK] = 4};

bool frame_walk_applies(const char *compression)
{
    return compression && string_in(compression, "zstd zst lz4");
}

/* The window's size, the dictionary's id and the content's size. */
static unsigned zstd_header_rest(uint8_t flags)
{
    unsigned is_single = (flags & ZSTD_SINGLE_SEGMENT) != 0;
    const unsigned dictionary[] = {0, 1, 2, 4}, content[] = {is_single, 2, 4, 8};
    return 1 - is_single + dictionary[flags & 3] + content[flags >> 6];
}

/* A byte for the size of blocks, two optional fields and a byte of checksum. */
static unsigned lz4_header_rest(uint8_t flags)
{
    return 2U + (flags & LZ4_HAS_CONTENT_SIZE ? 8 : 0) + (flags & LZ4_HAS_DICTIONARY ? 4 : 0);
}

static enum frame_field end_frame(struct frame_walk *walk)
{
    walk->skip += walk->flags & HAS_CHECKSUM ? CHECKSUM_SIZE : 0;
    return FIELD_MAGIC;
}

/* Sets skip, and returns the field that follows. */
static enum frame_field read_field(struct frame_walk *walk, uint32_t value)
{
    switch (walk->field) {
    case FIELD_MAGIC:
        return value == ZSTD_MAGIC                  ? FIELD_ZSTD_FLAGS
               : value == LZ4_MAGIC                 ? FIELD_LZ4_FLAGS
               : value >> 4 == SKIPPABLE_MAGIC >> 4 ? FIELD_SKIPPABLE_SIZE
                                                    : FIELD_UNKNOWN;
    case FIELD_SKIPPABLE_SIZE:
        walk->skip = value;
        return FIELD_MAGIC;
    case FIELD_ZSTD_FLAGS:
        walk->flags = (uint8_t)value;
        walk->skip = zstd_header_rest(walk->flags);
        return FIELD_ZSTD_BLOCK;
    case FIELD_ZSTD_BLOCK: /* A bit for the last block, two for the kind, and the size. */
        walk->blocks++;
        if (walk->is_guess &&
            (value >> 3 > ZSTD_MAX_BLOCK || (value >> 1 & 3) == ZSTD_RESERVED_BLOCK))
            return FIELD_UNKNOWN;
        walk->skip = (value >> 1 & 3) == ZSTD_RUN_BLOCK ? 1 : value >> 3;
        return value & 1 ? end_frame(walk) : FIELD_ZSTD_BLOCK;
    case FIELD_LZ4_FLAGS:
        walk->flags = (uint8_t)value;
        walk->skip = lz4_header_rest(walk->flags);
        return FIELD_LZ4_BLOCK;
    case FIELD_LZ4_BLOCK: /* The top bit marks a block that is stored as it is. */
        if (!value)
            return end_frame(walk);
        walk->skip =
            (value & INT32_MAX) + (walk->flags & LZ4_HAS_BLOCK_CHECKSUMS ? CHECKSUM_SIZE : 0);
        return FIELD_LZ4_BLOCK;
    case FIELD_UNKNOWN:
        break;
    }
    return FIELD_UNKNOWN;
}

void frame_walk_feed(struct frame_walk *walk, struct span bytes)
{
    while (walk->skip < bytes.size && walk->field != FIELD_UNKNOWN) {
        walk->value |= (uint32_t)(unsigned char)bytes.data[walk->skip] << 8 * walk->filled;
        bytes = span_after(bytes, walk->skip + 1);
        walk->skip = 0;
        if (++walk->filled < field_sizes[walk->field])
            continue;
        walk->field = read_field(walk, walk->value);
        walk->value = walk->filled = 0;
    }
    walk->skip -= walk->field == FIELD_UNKNOWN ? 0 : bytes.size;
}

bool frame_walk_is_cut(const struct frame_walk *walk)
{
    return walk->field != FIELD_UNKNOWN &&
           (walk->field != FIELD_MAGIC || walk->filled || walk->skip);
}

enum status frame_walk_finish(const struct frame_walk *walk, const char *path, struct error *err)
{
    if (!frame_walk_is_cut(walk))
        return ST_OK;
    error_fill(err, CH_CANNOT_READ_ALL_DATA,
               "The file %s is cut short: its compressed data has no end", path);
    err->names_file = true;
    return ST_FAILED;
}

void zstd_frames_note(struct zstd_frames *frames, struct span bytes)
{
    const char *end = bytes.data + bytes.size;
    for (const char *at = bytes.data;
         (at = memmem(at, (size_t)(end - at), "\x28\xB5\x2F\xFD", 4));) {
        at += 4;
        if (at < end && !(*at & ZSTD_RESERVED_FLAG))
            *(*at & HAS_CHECKSUM ? &frames->some_have_checksum : &frames->some_have_none) = true;
    }
}

/* One of the first offsets is a block's header, so a walk starts from each. In a cut stream, the
 * true one runs past the end. The false ones meet an impossible header within a few blocks. */
bool zstd_tail_is_whole(struct span tail, struct zstd_frames frames)
{
    bool is_whole = false;
    uint64_t blocks = 0;
    for (uint8_t flags = 0; flags <= HAS_CHECKSUM; flags += HAS_CHECKSUM) {
        if (!(flags ? frames.some_have_checksum : frames.some_have_none))
            continue;
        for (uint64_t offset = 0; offset < ZSTD_MAX_STRIDE; offset++) {
            struct frame_walk walk = {
                .skip = offset, .field = FIELD_ZSTD_BLOCK, .flags = flags, .is_guess = true};
            frame_walk_feed(&walk, tail);
            blocks += walk.blocks;
            if (frame_walk_is_cut(&walk) || blocks > MAX_GUESSED_BLOCKS)
                return false;
            is_whole |= walk.field == FIELD_MAGIC;
        }
    }
    return is_whole;
}
