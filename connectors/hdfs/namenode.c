/* A packet is its size in 4 bytes, and then Protocol Buffers messages, each after its own size.
 * Field numbers are those of RpcHeader.proto, IpcConnectionContext.proto, ProtobufRpcEngine.proto
 * and ClientNamenodeProtocol.proto. */
#include "connectors/hdfs/namenode.h"

#include "base/error.h"
#include "base/text.h"
#include "connectors/hdfs/tcp.h"

#include <arpa/inet.h>

#define PROTOCOL "org.apache.hadoop.hdfs.protocol.ClientProtocol"
#define GREETING "hrpc\x09\0\0" /* Version 9, the default service class, no SASL. */
#define CONTEXT_CALL_ID 5       /* -3, zigzag-encoded. */
#define FOLDER_PERMISSIONS 0755
#define MAX_ANSWER_BYTES MIB

enum wire_type { WIRE_NUMBER = 0, WIRE_BYTES = 2 };

static void put_varint(struct text *out, uint64_t number)
{
    for (; number > 0x7F; number >>= 7)
        text_append(out, &(char){(char)(number | 0x80)}, 1);
    text_append(out, &(char){(char)number}, 1);
}

static void put_number(struct text *out, unsigned field, uint64_t number)
{
    put_varint(out, field << 3 | WIRE_NUMBER);
    put_varint(out, number);
}

static void put_sized(struct text *out, const char *data, size_t size)
{
    put_varint(out, size);
    text_append(out, data, size);
}

static void put_bytes(struct text *out, unsigned field, const char *data, size_t size)
{
    put_varint(out, field << 3 | WIRE_BYTES);
    put_sized(out, data, size);
}

static void put_string(struct text *out, unsigned field, const char *string)
{
    put_bytes(out, field, string, strlen(string));
}

static enum status send_packet(struct arena *arena, struct tcp *tcp, uint64_t call_id,
                               const struct text *messages, size_t count, struct error *err)
{
    struct text header = text_new(arena), packet = text_new(arena);
    put_number(&header, 1, 2); /* RPC_PROTOCOL_BUFFER */
    put_number(&header, 2, 0); /* RPC_FINAL_PACKET */
    put_number(&header, 3, call_id);
    put_string(&header, 4, ""); /* No client id, so the NameNode keeps no answer for a retry. */
    text_append(&packet, "size", sizeof(uint32_t));
    put_sized(&packet, header.data, header.size);
    for (size_t i = 0; i < count; i++)
        put_sized(&packet, messages[i].data, messages[i].size);
    uint32_t size = htonl((uint32_t)(packet.size - sizeof size));
    memcpy(packet.data, &size, sizeof size);
    return tcp_send(tcp, (struct span){packet.data, packet.size}, err);
}

static uint64_t take_varint(struct span *rest)
{
    uint64_t number = 0;
    for (unsigned shift = 0; rest->size && shift < 64; shift += 7) {
        unsigned char byte = (unsigned char)*rest->data;
        *rest = span_after(*rest, 1);
        number |= (uint64_t)(byte & 0x7F) << shift;
        if (byte < 0x80)
            break;
    }
    return number;
}

static struct span take_sized(struct span *rest)
{
    uint64_t size = take_varint(rest);
    struct span taken = {rest->data, size < rest->size ? size : rest->size};
    *rest = span_after(*rest, taken.size);
    return taken;
}

static enum status receive_answer(struct arena *arena, struct tcp *tcp, struct error *err)
{
    uint32_t size;
    TRY(tcp_receive(tcp, &size, sizeof size, err));
    size = ntohl(size);
    if (size > MAX_ANSWER_BYTES)
        return error_set(err, CH_NETWORK_ERROR, "That is not a NameNode's RPC port");
    char *packet = arena_alloc(arena, size + 1);
    TRY(tcp_receive(tcp, packet, size, err));
    struct span header = take_sized(&(struct span){packet, size});
    const char *exception = "", *message = "That is not a NameNode's RPC port";
    while (header.size) {
        uint64_t tag = take_varint(&header);
        if ((tag & 7) == WIRE_NUMBER) {
            if (take_varint(&header) == 0 && tag >> 3 == 2) /* The status is SUCCESS. */
                return ST_OK;
            continue;
        }
        struct span text = take_sized(&header);
        if (tag >> 3 == 4 || tag >> 3 == 5)
            *(tag >> 3 == 4 ? &exception : &message) = arena_copy(arena, text.data, text.size);
    }
    error_fill(err, strstr(exception, "AccessControl") ? CH_ACCESS_DENIED : CH_SYSTEM_ERROR, "%.*s",
               (int)strcspn(message, "\n"), message);
    return strstr(exception, "SafeMode") || strstr(exception, "Retriable") ? ST_RETRY : ST_FAILED;
}

static enum status make_folder(struct arena *arena, struct tcp *tcp, const char *path,
                               struct error *err)
{
    struct text messages[] = {text_new(arena), text_new(arena)}, permissions = text_new(arena);
    put_string(&messages[0], 1, "mkdirs");
    put_string(&messages[0], 2, PROTOCOL);
    put_number(&messages[0], 3, 1);
    put_number(&permissions, 1, FOLDER_PERMISSIONS);
    put_string(&messages[1], 1, arena_printf(arena, "/%s", path));
    put_bytes(&messages[1], 2, permissions.data, permissions.size);
    put_number(&messages[1], 3, true);
    TRY(send_packet(arena, tcp, 0, messages, COUNT_OF(messages), err));
    return receive_answer(arena, tcp, err);
}

enum status namenode_make_folders(struct arena *arena, const char *address, const char *user,
                                  struct strings paths, const struct stop *stop, struct error *err)
{
    struct tcp *tcp;
    struct text context = text_new(arena), identity = text_new(arena);
    put_string(&identity, 1, user);
    put_bytes(&context, 2, identity.data, identity.size);
    put_string(&context, 3, PROTOCOL);
    TRY(tcp_open(arena, "The NameNode", address, stop, &tcp, err));
    TRY(tcp_send(tcp, (struct span){GREETING, sizeof GREETING - 1}, err));
    TRY(send_packet(arena, tcp, CONTEXT_CALL_ID, &context, 1, err));
    struct arena *scratch = arena_child(arena);
    EACH (path, paths) {
        enum status st = make_folder(scratch, tcp, *path, err);
        if (st != ST_OK) {
            error_prefix(err, "Cannot make the folder /%s as %s: ", *path, user);
            return st;
        }
        arena_reset(scratch);
    }
    return ST_OK;
}
