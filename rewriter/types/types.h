/* rewriter/types/types.h: ClickHouse types as trees. They live in an arena and never change. */
#ifndef REWRITER_TYPES_TYPES_H
#define REWRITER_TYPES_TYPES_H
#include "base/arena.h"

#define MAX_TYPE_DEPTH 64

enum type_kind {
    TYPE_NOTHING, /* Only NULL has been seen. */
    TYPE_BOOL,
    TYPE_INTEGER,
    TYPE_FLOAT,
    TYPE_DECIMAL,
    TYPE_STRING,
    TYPE_FIXED_STRING,
    TYPE_DATE,       /* Date (16 bits) or Date32. */
    TYPE_DAY_NUMBER, /* A date read as an Int32, since it may lie outside Date32. */
    TYPE_TIME,       /* DateTime (32 bits) or DateTime64. */
    TYPE_ARRAY,
    TYPE_TUPLE,
    TYPE_MAP,
    TYPE_OTHER, /* UUID, Enum, JSON and the rest, known by name. */
};

struct field {
    const char *name; /* NULL in an unnamed tuple. */
    const struct type *type;
};

struct fields {
    struct field *items;
    size_t count;
};

struct type {
    enum type_kind kind;
    bool nullable;
    bool low_cardinality;
    bool is_signed;
    int bits;
    int precision;    /* A decimal's digits, or a FixedString's bytes. */
    int scale;        /* Digits after the point, of a decimal or a time. */
    const char *zone; /* NULL if the type names none. */
    /* A time that is a wall-clock reading, held as if it were UTC. */
    bool naive;
    /* A float that was read from decimal text: it is exact, and must not be rounded. */
    bool from_text;
    /* A String that is text of a type yet to be told: the enum text_kinds that it may turn out. */
    int text_kinds;
    /* A String whose values are all expected to be spelled like this. See text_forms.h. */
    const struct text_form *form;
    const char *name;     /* TYPE_OTHER: the whole spelling. */
    struct fields fields; /* An array's element, a map's key and value, or a tuple's fields. */
};

/* Takes the server's own spelling, as DESCRIBE prints it. What it cannot take apart, or what nests
 * deeper than MAX_TYPE_DEPTH, is TYPE_OTHER. */
NEVER_NULL const struct type *type_parse(struct arena *arena, const char *spelling);
const char *type_print(struct arena *arena, const struct type *type);
/* "`a` Int64, `b` String" */
const char *fields_print(struct arena *arena, struct fields fields);

NEVER_NULL struct type *type_copy(struct arena *arena, const struct type *type);
const struct type *type_array(struct arena *arena, const struct type *element);
const struct type *type_tuple(struct arena *arena, struct fields fields);
const struct type *type_map(struct arena *arena, const struct type *key, const struct type *value);
const struct type *type_time(struct arena *arena, int scale, const char *zone);
/* Unchanged if ClickHouse has no Nullable of it. */
const struct type *type_nullable(struct arena *arena, const struct type *type);
/* Without the outer Nullable and LowCardinality. */
const struct type *type_plain(struct arena *arena, const struct type *type);

bool type_equal(struct arena *arena, const struct type *a, const struct type *b); /* As spelled. */
bool type_is_container(const struct type *type);
bool type_is_number(const struct type *type);
bool type_is_temporal(const struct type *type);
bool type_is_string(const struct type *type);
/* Whether it is TYPE_OTHER of one of these space-separated families, such as "Enum8 Enum16". */
bool type_is_family(const struct type *type, const char *families);
bool type_holds_null(const struct type *type);

/* The same containers with each leaf replaced, from left to right. */
typedef const struct type *leaf_fn(struct arena *arena, const struct type *leaf, void *context);
const struct type *type_map_leaves(struct arena *arena, const struct type *type, leaf_fn *replace,
                                   void *context);

/* A copy of a, in which each leaf is what `pair` makes of it and its counterpart in b. A part that
 * b lacks stays as it is. Containers of different kinds count as leaves. */
typedef const struct type *pair_fn(struct arena *arena, const struct type *a, const struct type *b,
                                   void *context);
const struct type *type_zip(struct arena *arena, const struct type *a, const struct type *b,
                            pair_fn *pair, void *context);
/* The type in `other` of a container's field: by name, or else by position. NULL if none. */
const struct type *type_counterpart(const struct type *container, const struct field *field,
                                    const struct type *other);

/* The field of exactly that name, else the only one that matches ignoring case, else NULL. */
const struct field *fields_find(struct fields fields, const char *name);
const struct field *fields_find_exact(struct fields fields, const char *name);

/* Nullable; or, since a tuple cannot be, with Nullable fields. */
const struct type *type_optional(struct arena *arena, const struct type *type);
/* The field in others that stands for one of own: an exact name is never matched otherwise. */
const struct field *fields_counterpart(struct fields own, const char *name, struct fields others);
/* Whether a name such as a.b is also that of a part of the field a. */
bool fields_have_part(struct arena *arena, struct fields fields, const char *name);
#endif
