#include "parser/lexer.h"

#include "base/text.h"

#include <ctype.h>

#define LEFT_SINGLE_QUOTE "\xE2\x80\x98"
#define RIGHT_SINGLE_QUOTE "\xE2\x80\x99"
#define LEFT_DOUBLE_QUOTE "\xE2\x80\x9C"
#define RIGHT_DOUBLE_QUOTE "\xE2\x80\x9D"
#define MINUS_SIGN "\xE2\x88\x92"
#define MAX_HEREDOC_TAG 64
#define UNCLOSED SIZE_MAX

static unsigned char byte_at(struct span text, size_t index)
{
    return index < text.size ? (unsigned char)text.data[index] : 0;
}

static bool begins(struct span text, const char *prefix)
{
    return text.size >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

static bool is_word_byte(unsigned char c)
{
    return isalnum(c) || c == '_' || c == '$';
}

static size_t space_size(struct span text)
{
    unsigned char a = byte_at(text, 0), b = byte_at(text, 1), c = byte_at(text, 2);
    if (a < 0x80)
        return isspace(a) ? 1 : 0;
    if (a == 0xC2)
        return b == 0x85 || b == 0xA0 ? 2 : 0;
    if ((a & 0xF0) != 0xE0 || (b & 0xC0) != 0x80 || (c & 0xC0) != 0x80)
        return 0;
    unsigned point = (a & 0x0FU) << 12 | (b & 0x3FU) << 6 | (c & 0x3FU);
    bool space = (point >= 0x2000 && point <= 0x200D) || point == 0x180E || point == 0x2028 ||
                 point == 0x2029 || point == 0x202F || point == 0x205F || point == 0x2060 ||
                 point == 0x3000 || point == 0xFEFF;
    return space ? 3 : 0;
}

static size_t comment_size(struct span text)
{
    if (begins(text, "--") || begins(text, "//") || begins(text, "# ") || begins(text, "#!")) {
        const char *end = memchr(text.data, '\n', text.size);
        return end ? (size_t)(end - text.data) : text.size;
    }
    if (!begins(text, "/*"))
        return 0;
    size_t depth = 1, at = 2;
    while (depth && at < text.size) {
        bool opens = begins(span_after(text, at), "/*");
        bool closes = begins(span_after(text, at), "*/");
        depth = depth + opens - closes;
        at += opens || closes ? 2 : 1;
    }
    return depth ? UNCLOSED : at;
}

static size_t quoted_size(struct span text, size_t opening)
{
    char quote = text.data[opening];
    for (size_t at = opening + 1; at < text.size; at++) {
        bool doubled = text.data[at] == quote && byte_at(text, at + 1) == (unsigned char)quote;
        if (text.data[at] == '\\' || doubled)
            at++;
        else if (text.data[at] == quote)
            return at + 1;
    }
    return UNCLOSED;
}

static size_t fenced_size(struct span text, size_t opening_size, struct span closing)
{
    const char *end =
        memmem(text.data + opening_size, text.size - opening_size, closing.data, closing.size);
    return end ? (size_t)(end - text.data) + closing.size : UNCLOSED;
}

/* The size of "$tag$" at the front, or 0. */
static size_t heredoc_tag_size(struct span text)
{
    size_t at = 1;
    while (at < MAX_HEREDOC_TAG && (isalnum(byte_at(text, at)) || byte_at(text, at) == '_'))
        at++;
    return byte_at(text, at) == '$' ? at + 1 : 0;
}

static size_t skip_digits(struct span text, size_t at, bool hex)
{
    while ((hex ? isxdigit(byte_at(text, at)) : isdigit(byte_at(text, at))) ||
           (byte_at(text, at) == '_' && isdigit(byte_at(text, at + 1))))
        at++;
    return at;
}

static size_t number_size(struct span text)
{
    bool hex = begins(text, "0x") || begins(text, "0X");
    size_t at = skip_digits(text, hex || begins(text, "0b") ? 2 : 0, hex);
    if (byte_at(text, at) == '.')
        at = skip_digits(text, at + 1, hex);
    if (tolower(byte_at(text, at)) != (hex ? 'p' : 'e'))
        return at;
    size_t digits = at + 1 + (byte_at(text, at + 1) == '+' || byte_at(text, at + 1) == '-');
    return isdigit(byte_at(text, digits)) ? skip_digits(text, digits, false) : at;
}

static size_t measure(struct span text, enum token_kind *kind)
{
    unsigned char first = byte_at(text, 0);
    *kind = TOKEN_STRING;
    if (first == '\'')
        return quoted_size(text, 0);
    if (first && strchr("xXbB", first) && byte_at(text, 1) == '\'')
        return quoted_size(text, 1);
    if (begins(text, LEFT_SINGLE_QUOTE))
        return fenced_size(text, 3, span_of(RIGHT_SINGLE_QUOTE));
    size_t tag = first == '$' ? heredoc_tag_size(text) : 0;
    if (tag) /* The server reads an unclosed one as a word, but no real query has that word. */
        return fenced_size(text, tag, (struct span){text.data, tag});

    *kind = TOKEN_QUOTED_NAME;
    if (first == '"' || first == '`')
        return quoted_size(text, 0);
    if (begins(text, LEFT_DOUBLE_QUOTE))
        return fenced_size(text, 3, span_of(RIGHT_DOUBLE_QUOTE));

    *kind = TOKEN_NUMBER;
    size_t size = isdigit(first) ? number_size(text) : 0;
    if (size && !is_word_byte(byte_at(text, size)))
        return size;

    *kind = TOKEN_WORD;
    for (size = 0; is_word_byte(byte_at(text, size));)
        size++;
    if (size)
        return size;

    *kind = TOKEN_SYMBOL;
    if (begins(text, MINUS_SIGN))
        return 3;
    if (!ispunct(first) || first == '#' || first == '\\')
        *kind = TOKEN_INVALID;
    return 1;
}

struct token lexer_next(struct span *rest)
{
    struct token token = {.kind = TOKEN_END};
    size_t size;
    while (((size = space_size(*rest)) || (size = comment_size(*rest))) && size != UNCLOSED) {
        *rest = span_after(*rest, size);
        token.spaced = true;
    }
    if (!size && rest->size)
        size = measure(*rest, &token.kind);
    if (size == UNCLOSED) {
        token.kind = TOKEN_UNCLOSED;
        size = rest->size;
    }
    token.text = (struct span){rest->data, size};
    *rest = span_after(*rest, size);
    return token;
}

struct token lexer_peek(struct span rest)
{
    return lexer_next(&rest);
}

bool token_is_symbol(struct token token, char symbol)
{
    return token.kind == TOKEN_SYMBOL && token.text.data[0] == symbol;
}

bool token_is_word(struct token token, const char *words)
{
    return token.kind == TOKEN_WORD && word_in(token.text, words);
}

bool token_is_name(struct token token)
{
    return token.kind == TOKEN_WORD || token.kind == TOKEN_QUOTED_NAME;
}

int token_nesting(struct token token)
{
    if (token.kind != TOKEN_SYMBOL)
        return 0;
    return (strchr("([{", token.text.data[0]) != NULL) -
           (strchr(")]}", token.text.data[0]) != NULL);
}

static struct span inner(struct span text, size_t front, size_t back)
{
    return (struct span){text.data + front, text.size - front - back};
}

/* Writes what the escape at the front of text stands for, and returns its size. */
static size_t unescape_one(struct span text, struct text *out)
{
    static const char letters[] = "abefnrtv0", meanings[] = "\a\b\x1B\f\n\r\t\v\0";
    char letter = text.data[1];
    int high = hex_digit_value((char)byte_at(text, 2));
    int low = hex_digit_value((char)byte_at(text, 3));
    if (letter == 'x' && high >= 0 && low >= 0) {
        text_append(out, &(char){(char)(high * 16 + low)}, 1);
        return 4;
    }
    const char *known = letter ? strchr(letters, letter) : NULL;
    if (known)
        text_append(out, &meanings[known - letters], 1);
    else if (strchr("\\'\"/=`", letter) || iscntrl((unsigned char)letter))
        text_append(out, &letter, 1);
    else if (letter != 'N')
        text_append(out, text.data, 2);
    return 2;
}

static void unescape(struct span text, char quote, struct text *out)
{
    while (text.size) {
        size_t used = text.data[0] == quote ? 2 : 1;
        if (text.data[0] == '\\')
            used = unescape_one(text, out);
        else
            text_append(out, text.data, 1);
        text = span_after(text, used);
    }
}

struct span span_unescaped(struct arena *arena, struct span text)
{
    struct text out = text_new(arena);
    while (text.size) {
        size_t used = 1;
        if (text.data[0] == '\\' && text.size > 1)
            used = unescape_one(text, &out);
        else
            text_append(&out, text.data, 1);
        text = span_after(text, used);
    }
    return (struct span){out.data, out.size};
}

/* x'4142' and b'01000001': a short first byte is padded on the left. */
static void unpack_digits(struct span digits, unsigned bits_each, struct text *out)
{
    unsigned byte = 0;
    for (size_t i = 0; i < digits.size; i++) {
        byte = byte << bits_each | ((unsigned)hex_digit_value(digits.data[i]) & 0xFU);
        if ((digits.size - 1 - i) * bits_each % 8 == 0)
            text_append(out, &(char){(char)byte}, 1);
    }
}

struct span token_value(struct arena *arena, struct token token)
{
    struct text out = text_new(arena);
    struct span text = token.text;
    bool quoted = token.kind == TOKEN_STRING || token.kind == TOKEN_QUOTED_NAME;
    unsigned char first = byte_at(text, 0);
    if (!quoted || first == '$' || first >= 0x80) {
        size_t fence = !quoted ? 0 : first == '$' ? heredoc_tag_size(text) : 3;
        text = inner(text, fence, fence);
        text_append(&out, text.data, text.size);
    } else if (isalpha(first)) {
        unpack_digits(inner(text, 2, 1), tolower(first) == 'x' ? 4 : 1, &out);
    } else {
        unescape(inner(text, 1, 1), (char)first, &out);
    }
    return (struct span){out.data, out.size};
}
