/* Two bytes pick the codec's state; the rest is turns, each a byte for side and size, then data. */
#include "tests/fuzz/fuzz.h"

#include "proxy/native/codec.h"

static bool drain(struct native_codec *codec, bool from_client, struct buffer *input)
{
    while (input->size) {
        struct native_step step = (from_client ? native_from_client : native_from_server)(
            codec, input->data, input->size);
        if (step.action == NATIVE_WAIT || step.action == NATIVE_REFUSE)
            return step.action == NATIVE_WAIT;
        require(step.size > 0 && step.size <= input->size);
        buffer_drop_front(input, step.size);
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    struct native_codec codec = {.mode = (enum native_mode)(data[0] % 8),
                                 .revision = MAX_REVISION - data[1] % 64U,
                                 .compressed = data[0] & 8,
                                 .text_left = 3,
                                 .watching = data[0] & 16};
    struct buffer sides[2] = {{0}};
    bool is_open = true;
    for (size_t at = 2, turn; at < size && is_open; at += turn) {
        bool from_client = data[at] & 128;
        turn = data[at++] % 128U;
        turn = turn < size - at ? turn : size - at;
        buffer_append(&sides[from_client], data + at, turn);
        struct wire_cursor cursor = {.start = sides[0].data, .size = sides[0].size};
        native_read_own_answer(&codec, &cursor, &(struct span){0});
        is_open = drain(&codec, from_client, &sides[from_client]);
    }
    native_codec_free(&codec);
    buffer_free(&sides[0]);
    buffer_free(&sides[1]);
    return 0;
}
