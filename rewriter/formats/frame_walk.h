/* rewriter/formats/frame_walk.h: follows the frames of a zstd or lz4 stream, to find one that was
 * cut short. The server takes the end of such a file for the end of its data, wherever that comes.
 * Only headers are read; nothing is decompressed. No I/O. */
#ifndef REWRITER_FORMATS_FRAME_WALK_H
#define REWRITER_FORMATS_FRAME_WALK_H
#include "base/base.h"

#define ZSTD_TAIL_BYTES (1 << 20)

enum frame_field {
    FIELD_MAGIC,
    FIELD_SKIPPABLE_SIZE,
    FIELD_ZSTD_FLAGS,
    FIELD_ZSTD_BLOCK,
    FIELD_LZ4_FLAGS,
    FIELD_LZ4_BLOCK,
    FIELD_UNKNOWN, /* Not a frame, which is for the server to refuse. */
};

/* Starts zeroed. */
struct frame_walk {
    uint64_t skip;          /* Bytes before the next field. */
    enum frame_field field; /* The next field, */
    unsigned filled;        /* how many of its bytes have come, */
    uint32_t value;         /* and what they say. */
    uint8_t flags;          /* Of the current frame. */
    bool is_guess;          /* It may be amid data, so an impossible header ends it. */
    uint64_t blocks;
};

/* Starts zeroed. */
struct zstd_frames {
    bool some_have_checksum, some_have_none;
};

/* compression is a name such as "zstd", or NULL. */
bool frame_walk_applies(const char *compression);
void frame_walk_feed(struct frame_walk *walk, struct span bytes);
bool frame_walk_is_cut(const struct frame_walk *walk);
/* Fails if the stream is cut, naming the file. */
MUST_CHECK enum status frame_walk_finish(const struct frame_walk *walk, const char *path,
                                         struct error *err);

/* Notes whatever may be the start of a frame. */
void zstd_frames_note(struct zstd_frames *frames, struct span bytes);
/* Whether a stream's last ZSTD_TAIL_BYTES show that it is whole. False says nothing: then only a
 * walk from the start can tell. frames must have seen the start of each frame. */
bool zstd_tail_is_whole(struct span tail, struct zstd_frames frames);
#endif
