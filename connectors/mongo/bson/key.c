#include "connectors/mongo/bson/key.h"

#include "base/text.h"
#include "connectors/mongo/bson/extended_json.h"

static unsigned form_of(const struct element *id)
{
    int64_t number;
    if (id->type == BSON_TYPE_OID)
        return KEY_BARE_OBJECT_ID;
    if (element_is_uuid(id))
        return KEY_BARE_UUID;
    return element_whole_number(id, &number) ? KEY_BARE_INTEGER : KEY_TEXT;
}

unsigned key_as_text(unsigned form)
{
    return form == KEY_INT64 ? KEY_TEXT | KEY_BARE_INTEGER : form;
}

/* In the pattern, x stands for a lower-case hexadecimal digit. */
static bool matches(struct span text, const char *pattern)
{
    if (text.size != strlen(pattern))
        return false;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        bool digit = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'f');
        if (pattern[i] == 'x' ? !digit : c != pattern[i])
            return false;
    }
    return true;
}

static bool looks_like_integer(struct span text)
{
    if (text.size && *text.data == '-')
        text = span_after(text, 1);
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] < '0' || text.data[i] > '9')
            return false;
    return text.size > 0 && text.size < 20;
}

/* The bare type that this text would be read as, else 0. */
static unsigned lookalike(unsigned form, struct span text)
{
    if (matches(text, "xxxxxxxxxxxxxxxxxxxxxxxx"))
        return form & KEY_BARE_OBJECT_ID;
    if (matches(text, "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"))
        return form & KEY_BARE_UUID;
    return looks_like_integer(text) ? form & KEY_BARE_INTEGER : 0;
}

static bool looks_like_json(struct span text)
{
    return text.size && (*text.data == '{' || *text.data == '"');
}

unsigned key_choose(struct documents sample, bool optional)
{
    unsigned form = 0;
    bool has_strings = false, has_hex_strings = false;
    EACH (document, sample) {
        struct element id = member_of(*document, "_id");
        form |= form_of(&id);
        has_strings |= id.type == BSON_TYPE_UTF8;
        has_hex_strings |=
            id.type == BSON_TYPE_UTF8 && lookalike(KEY_BARE_OBJECT_ID, element_string(&id));
    }
    if (form == KEY_BARE_INTEGER)
        return KEY_INT64;
    if (optional && form == KEY_TEXT && !has_strings)
        return KEY_NONE;
    /* Any collection may get an ObjectId, which is what a document without an _id is given. */
    return KEY_TEXT | form | (has_hex_strings ? 0 : KEY_BARE_OBJECT_ID);
}

bool key_write(struct buffer *out, unsigned form, const struct element *id)
{
    int64_t number;
    unsigned own = form_of(id);
    if (own == KEY_BARE_INTEGER && (key_as_text(form) & own) && element_whole_number(id, &number)) {
        integer_write(out, number);
        return true;
    }
    if (form == KEY_INT64)
        return false;
    if (own != KEY_TEXT && (form & own))
        return text_write(out, id);
    if (id->type == BSON_TYPE_UTF8) {
        struct span text = element_string(id);
        if (!lookalike(form, text) && !looks_like_json(text) && !memchr(text.data, 0, text.size))
            return text_write(out, id);
    }
    /* Their JSON is a bare word, which would be taken for a string. */
    bool word = id->type == BSON_TYPE_BOOL || id->type == BSON_TYPE_NULL;
    buffer_append_string(out, word ? "{\"$literal\":" : "");
    bool written = json_write(out, id, JSON_KEY);
    buffer_append_string(out, word ? "}" : "");
    return written;
}

static const char *key_as_json(struct arena *arena, unsigned form, const char *text)
{
    static const char literal[] = "{\"$literal\":";
    if (string_starts_with(text, literal) && string_ends_with(text, "}"))
        return arena_copy(arena, text + strlen(literal), strlen(text) - sizeof literal);
    switch (lookalike(key_as_text(form), span_of(text))) {
    case KEY_BARE_INTEGER:
        return arena_printf(arena, "{\"$numberLong\":\"%s\"}", text);
    case KEY_BARE_OBJECT_ID:
        return arena_printf(arena, "{\"$oid\":\"%s\"}", text);
    case KEY_BARE_UUID:
        return arena_printf(arena, "{\"$uuid\":\"%s\"}", text);
    default:
        return looks_like_json(span_of(text)) ? text : NULL;
    }
}

struct span key_parse(struct arena *arena, unsigned form, const char *text)
{
    const char *json = key_as_json(arena, form, text);
    bson_t *document =
        json ? bson_new_from_json((const uint8_t *)arena_printf(arena, "{\"_id\":%s}", json), -1,
                                  NULL)
             : BCON_NEW("_id", BCON_UTF8(text));
    if (!document)
        return (struct span){0};
    struct span kept = document_copy(arena, document_span(document));
    bson_destroy(document);
    return kept;
}

bool key_is_shared(struct span a, struct span b)
{
    struct element ids[] = {member_of(a, "_id"), member_of(b, "_id")};
    if (ids[0].type == ids[1].type && ids[0].type != BSON_TYPE_DOCUMENT &&
        ids[0].type != BSON_TYPE_DECIMAL128 && ids[0].type != BSON_TYPE_DOUBLE)
        return spans_equal(ids[0].value, ids[1].value);
    struct buffer keys[2] = {{0}};
    bool shared = key_write(&keys[0], KEY_TEXT, &ids[0]) &&
                  key_write(&keys[1], KEY_TEXT, &ids[1]) &&
                  spans_equal(buffer_span(&keys[0]), buffer_span(&keys[1]));
    buffer_free(&keys[0]);
    buffer_free(&keys[1]);
    return shared;
}
