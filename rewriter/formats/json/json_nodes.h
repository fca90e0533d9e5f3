/* rewriter/formats/json/json_nodes.h: what has been seen of JSON rows, as a tree. Private. */
#ifndef REWRITER_FORMATS_JSON_JSON_NODES_H
#define REWRITER_FORMATS_JSON_JSON_NODES_H
#include "rewriter/formats/json/json_structure.h"

#define AS_STRING_ADVICE "To load each row as one String, use format = 'JSONAsString'"

enum seen { SEEN_STRING = 1, SEEN_NUMBER = 2, SEEN_ARRAY = 4, SEEN_OBJECT = 8, SEEN_TOO_MUCH = 16 };

struct node {
    const char *key;
    unsigned seen;
    struct node *element;
    struct {
        struct node **items;
        size_t count;
    } members;
};

struct json_structure {
    struct arena *arena;
    struct node root;
    bool changed;
    bool reader_minds_case;
    /* The server's reader would miss a key or fail, so JSON functions take the rows apart. */
    bool defeats_reader;
    struct strings repeating_patterns; /* Of the rows that have a key twice. */
};

/* SQL for the pattern of a row. */
const char *json_pattern_sql(struct arena *arena, const char *row);
#endif
