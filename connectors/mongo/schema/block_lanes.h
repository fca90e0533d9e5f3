/* connectors/mongo/schema/block_lanes.h: what block.c and block_values.c share. Private. */
#ifndef CONNECTORS_MONGO_SCHEMA_BLOCK_LANES_H
#define CONNECTORS_MONGO_SCHEMA_BLOCK_LANES_H
#include "connectors/mongo/schema/block.h"
#include "connectors/native.h"

/* One node's values, in their Native layout. */
struct lane {
    struct buffer values; /* For an array or a map, the offsets. */
    struct buffer nulls;  /* For a map, the keys. */
    size_t rows;
};

struct block {
    struct arena *arena; /* Reset for each conversion. */
    const struct schema *schema;
    struct findings *findings;
    struct lane *lanes; /* By node number. */
    size_t lane_count;
    struct buffer keys, documents, rest;
    struct buffer text; /* A value whose length is not known yet. */
    struct buffer misfits;
    struct buffer *native; /* The caller's. */

    /* Of the document or the top-level field being converted. */
    size_t cells;
    bool misfit;
    bool lost;      /* A misfit other than null or {}. */
    bool misjudged; /* WHERE reads what was lost. */
    bool needs_widening;
    bool broken;
};

/* Adds one row to the node's lanes. Where the value does not fit, the row has what does. */
void lane_put(struct block *block, const struct node *node, const struct element *value);
/* Adds a blank row to each field of the tuple that has no more than that many rows. */
void lane_fill(struct block *block, const struct node *tuple, size_t rows);

void lane_serialize(struct block *block, const struct node *node);

/* Documents mostly list their fields in one order, so next is tried first. */
static inline const struct node *node_find(const struct node *tuple, struct span name, size_t *next)
{
    const struct node *child = *next < tuple->children.count ? tuple->children.items[*next] : NULL;
    if (!child || !spans_equal(child->name, name))
        child = node_child(tuple, name);
    if (child)
        *next = child->position + 1;
    return child;
}
#endif
