/* proxy/decode.h: decompresses the front of a body, to see which statement it holds. The input may
 * be cut anywhere. Each function appends to out, stops at limit bytes, and returns false for input
 * that it cannot decode, which is then the server's to refuse. */
#ifndef PROXY_DECODE_H
#define PROXY_DECODE_H
#include "base/buffer.h"

bool decode_content(struct span encoding, struct span input, size_t limit, struct buffer *out);

/* ClickHouse's own compression frames. Checksums are left to the server. */
#define FRAME_HEADER_SIZE 25
struct frame {
    size_t size; /* With the header. */
    size_t decoded_size;
};
/* input holds at least FRAME_HEADER_SIZE bytes. */
bool frame_measure(struct span input, struct frame *frame);
/* input holds one whole frame. */
bool frame_decode(struct span input, struct buffer *out);
bool decode_frames(struct span input, size_t limit, struct buffer *out);
#endif
