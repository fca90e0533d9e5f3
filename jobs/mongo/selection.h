/* jobs/mongo/selection.h: what COLUMNS and WHERE do with each field of a document. Fields come and
 * go, so this is read from their text and not asked of the server. */
#ifndef JOBS_MONGO_SELECTION_H
#define JOBS_MONGO_SELECTION_H
#include "connectors/mongo/schema.h"
#include "rewriter/tables/table.h"

struct selection {
    bool has_wildcard;
    bool opaque;             /* The wildcard picks or changes fields by a pattern or a function. */
    struct strings kept;     /* Listed by themselves, perhaps under another name. */
    struct strings withheld; /* Taken from the wildcard by EXCEPT or REPLACE. */
    struct strings replaced; /* Those of them that REPLACE gives a new value. */
    struct strings shadowed; /* Aliases. In another item, such a name is not the field. */
    struct strings computed; /* The names in expressions. */
    struct strings tested;   /* The names in WHERE. */
    struct strings paths;    /* The same, with what follows their dots. */
    struct options defined;  /* For each "x AS name", x under that name. */
    /* The columns of a user's table. The wildcard brings only the fields that it has. */
    const struct columns *accepted;
};

struct selection selection_of(struct arena *arena, const struct table_clauses *clauses);

/* For schema_rules; context is the selection. */
enum field_role selection_role(const void *context, const char *name);

/* Whether the field is left out and REPLACE fills its column without reading it. */
bool selection_masks(const struct selection *selection, const char *name);

/* The names that an expression may read. Accepts NULL. */
struct strings names_in(struct arena *arena, const char *sql);
#endif
