/* parser/lexer.h: splits SQL the way ClickHouse does. Allocates nothing; tokens borrow the text. */
#ifndef PARSER_LEXER_H
#define PARSER_LEXER_H
#include "base/arena.h"

enum token_kind {
    TOKEN_END,
    TOKEN_WORD,
    TOKEN_QUOTED_NAME,
    TOKEN_STRING,
    TOKEN_NUMBER,
    TOKEN_SYMBOL,   /* One character; "<=" is two tokens with no space between them. */
    TOKEN_UNCLOSED, /* A quote or comment that runs to the end of the text. */
    TOKEN_INVALID,
};

struct token {
    enum token_kind kind;
    struct span text;
    bool spaced; /* White space or a comment comes before it. */
};

/* Takes the next token off the front of rest. */
struct token lexer_next(struct span *rest);
struct token lexer_peek(struct span rest);

bool token_is_symbol(struct token token, char symbol);
bool token_is_word(struct token token, const char *words); /* Any of these, ignoring case. */
bool token_is_name(struct token token);
/* +1 for an opening bracket of any clauses, -1 for a closing one. */
int token_nesting(struct token token);

/* What a name or string stands for, with quotes and escapes undone. Terminated. */
struct span token_value(struct arena *arena, struct token token);
/* Undoes the backslash escapes of text that has no quotes around it. Terminated. */
struct span span_unescaped(struct arena *arena, struct span text);
#endif
