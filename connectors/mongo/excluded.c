#include "connectors/mongo/excluded.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/spelling.h"

#define MAX_SEARCHED_DEPTH 32
#define SEARCHED_IN_OTHERS 1000

struct search {
    struct arena *arena;
    const char *path;
    bool is_out_of_reach; /* The path is right, but no projection can leave the field out. */
};

static const struct node *known_child(const struct node *known, struct span name)
{
    if (!known || known->kind == NODE_TUPLE)
        return known ? node_child(known, name) : NULL;
    return known->children.count ? known->children.items[0] : known;
}

/* The path of a new field that rest may have been meant for, or NULL. */
static const char *find_meant(struct search *search, const struct element *parent,
                              const struct node *known, const char *rest, int depth)
{
    bool is_array = parent->type == BSON_TYPE_ARRAY;
    if ((!is_array && parent->type != BSON_TYPE_DOCUMENT) || depth > MAX_SEARCHED_DEPTH)
        return NULL;
    size_t size = strcspn(rest, ".");
    const char *step = arena_copy(search->arena, rest, size);
    struct element member;
    for (struct walk walk = walk_of(parent->value); walk_next(&walk, &member);) {
        const char *name = member.name.data, *inner = NULL;
        const struct node *child = known_child(known, member.name);
        if (!child && (is_array ? depth > 0 && rest != search->path && string_equal(name, step)
                                : rest[size] && string_equal(name, rest))) {
            search->is_out_of_reach = true;
            return name;
        }
        if (!is_array && spelling_is_near(search->arena, name, step)) {
            if (!rest[size] && !child)
                return name;
            if (rest[size])
                inner = find_meant(search, &member, child, rest + size + 1, depth + 1);
        }
        if (!inner && (is_array || rest == search->path)) /* It may lack its first steps. */
            inner = find_meant(search, &member, child, rest, depth + 1);
        if (inner)
            return is_array ? inner : arena_printf(search->arena, "%s.%s", name, inner);
    }
    return NULL;
}

/* A statement on a database has one list for all of its collections. */
static enum status find_elsewhere(struct mongo *mongo, struct arena *arena, const char *path,
                                  bool *found, struct error *err)
{
    struct strings names;
    TRY(collection_list(mongo, arena, false, &names, err));
    for (size_t i = 0; i < names.count && !*found; i++) {
        enum status st =
            collection_has_path(mongo, arena, names.items[i], path, SEARCHED_IN_OTHERS, found, err);
        if (st != ST_FAILED || err->code != CH_ACCESS_DENIED)
            TRY(st);
    }
    return ST_OK;
}

enum status excluded_check(struct mongo *mongo, struct arena *arena, const char *collection,
                           struct documents documents, const struct node *known, struct error *err)
{
    EACH (path, mongo->excluded) {
        struct search search = {arena_child(arena), *path, false};
        const char *meant = NULL;
        bool exists = false;
        for (size_t i = 0; i < documents.count && !meant; i++) {
            struct element whole = {.type = BSON_TYPE_DOCUMENT, .value = documents.items[i]};
            arena_reset(search.arena);
            meant = find_meant(&search, &whole, known, *path, 0);
        }
        if (!meant)
            continue;
        if (search.is_out_of_reach)
            return error_set(err, CH_BAD_ARGUMENTS,
                             "exclude_fields names %s, but MongoDB cannot leave out one element of "
                             "an array, or a field with a dot in its name. Exclude its parent, or "
                             "use EXCEPT for a top-level field",
                             *path);
        TRY(collection_has_path(mongo, arena, collection, *path, 0, &exists, err));
        if (!exists && !string_equal_nocase(meant, *path))
            TRY(find_elsewhere(mongo, arena, *path, &exists, err));
        if (!exists)
            return error_set(err, CH_BAD_ARGUMENTS,
                             "exclude_fields names %s, which no document has. In %s, a field is "
                             "spelled %s",
                             *path, collection, meant);
    }
    return ST_OK;
}
