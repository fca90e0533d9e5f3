/* The queries that a profile learns from. */
#include "rewriter/formats/inference_leaves.h"

#include "base/text.h"

#define SAMPLE_ROWS 10000
#define VALUES_PER_LEAF 300

/* A condition on the value v that says the guess is wrong, or NULL if it cannot be. */
static const char *misfit(struct arena *arena, const struct leaf *leaf)
{
    if (is_day(leaf))
        return leaf->has_far_date ? NULL : "v NOT BETWEEN -25567 AND 120529";
    if (leaf->tied)
        return sql_fill(arena,
                        arena_printf(arena, "%s != %s", leaf->tied->test, leaf->tied->rival_test),
                        "trim(v)");
    if (!leaf->form)
        return NULL;
    const char *fails =
        sql_fill(arena, arena_printf(arena, "isNotNull(w) AND NOT (%s)", leaf->form->test),
                 "assumeNotNull(w)");
    return arena_printf(arena, "arrayExists(w -> %s, [%s])", fails,
                        leaf->tidies ? text_tidy_sql(arena, "v", leaf->locale_format) : "v");
}

/* Lists of values, and the slot of each. The server takes milliseconds to plan a lambda, so columns
 * whose values are picked alike share one. */
struct gathering {
    const char *picks; /* NULL if the items are lists already. */
    struct text slots;
    struct text items;
};

struct gatherings {
    struct gathering *items;
    size_t count;
};

static void gather(struct arena *arena, struct gatherings *all, const char *picks, size_t slot,
                   const char *item)
{
    struct gathering *found = NULL;
    EACH (gathering, *all)
        found = string_equal(gathering->picks, picks) ? gathering : found;
    if (!found) {
        PUSH(arena, *all, (struct gathering){picks, text_new(arena), text_new(arena)});
        found = &all->items[all->count - 1];
    }
    text_item(&found->slots, ", ", "%zu", slot);
    text_item(&found->items, ", ", "%s", item);
}

static const char *picked(struct arena *arena, const char *picks, const char *values)
{
    return arena_printf(
        arena,
        "CAST(arrayFilter(v -> ifNull(isNotNull(v) AND %s, 0), %s), 'Array(Nullable(String))')",
        picks, values);
}

/* Slot 2i is leaf i as it stands, and slot 2i + 1 the same in its locale format. */
static struct gatherings gather_leaves(struct arena *arena, const struct inference *inference,
                                       bool misfits)
{
    struct gatherings all = {0};
    for (size_t i = 0; i < inference->leaves.count; i++) {
        const struct leaf *leaf = &inference->leaves.items[i];
        const char *picks = misfits ? misfit(arena, leaf) : leaf->kinds ? "1" : NULL;
        if (!picks)
            continue;
        const char *column = raw_name(arena, leaf->column);
        const char *list = picked(arena, picks, sql_fill(arena, leaf->values, column));
        bool is_scalar = string_equal(leaf->values, "[$x]");
        gather(arena, &all, is_scalar ? picks : NULL, 2 * i, is_scalar ? column : list);
        if (leaf->locale_format)
            gather(arena, &all, NULL, 2 * i + 1,
                   arena_printf(arena, "arrayMap(v -> %s, %s)",
                                text_tidy_sql(arena, "v", leaf->locale_format), list));
    }
    return all;
}

/* Turns the leaves into rows of (slot, value), so that the server compiles the tests only once. */
static const char *traits_query(struct arena *arena, const struct inference *inference,
                                const char *relation, bool misfits)
{
    struct text slots = text_new(arena), lists = text_new(arena);
    struct gatherings all = gather_leaves(arena, inference, misfits);
    EACH (gathering, all) {
        text_item(&slots, ", ", "%s", gathering->slots.data);
        if (gathering->picks)
            text_item(&lists, ", ", "arrayMap(cell -> %s, [%s])",
                      picked(arena, gathering->picks, "[cell]"), gathering->items.data);
        else
            text_item(&lists, ", ", "[%s]", gathering->items.data);
    }
    if (!slots.size)
        return NULL;
    if (!misfits)
        relation = arena_printf(arena, "(SELECT * FROM %s LIMIT %d)", relation, SAMPLE_ROWS);
    const char *values = arena_printf(
        arena,
        "SELECT slot, assumeNotNull(value) AS given, ifNull(%s, '') AS tidy FROM (SELECT slot, "
        "arrayJoin(list) AS value FROM %s "
        "ARRAY JOIN [%s] AS slot, arrayConcat(%s) AS list) WHERE isNotNull(value) LIMIT %d BY slot",
        text_tidy_sql(arena, "given", NULL), relation, slots.data, lists.data, VALUES_PER_LEAF);
    return arena_printf(arena,
                        "SELECT slot, groupBitAnd(traits), groupBitAnd(if(bitAnd(traits, %llu) = "
                        "0, %llu, traits)) FROM "
                        "(SELECT slot, if(empty(tidy), toUInt64(%llu), bitOr(%s, if(tidy = given, "
                        "%llu, 0))) AS traits "
                        "FROM (%s)) GROUP BY slot",
                        ~TIDY_BIT & ~(unsigned long long)text_traits_of_anything(),
                        (unsigned long long)TRAITS_OF_NO_VALUE, ~TIDY_BIT,
                        text_traits_sql(arena, "tidy"), TIDY_BIT, values);
}

const char *inference_sample_sql(struct arena *arena, const struct inference *inference,
                                 const char *relation)
{
    return traits_query(arena, inference, relation, false);
}

const char *inference_misfits_sql(struct arena *arena, const struct inference *inference,
                                  const char *relation)
{
    return traits_query(arena, inference, relation, true);
}

const char *inference_unproven_points_sql(struct arena *arena, const struct inference *inference,
                                          const char *relation, bool is_one_file)
{
    struct text cells = text_new(arena);
    const struct locale_format *locale_format = NULL;
    EACH (leaf, inference->leaves) {
        if (!locale_format_groups_by_points(leaf->locale_format))
            continue;
        locale_format = leaf->locale_format;
        text_item(&cells, ", ", "trim(ifNull(%s, ''))", raw_name(arena, leaf->column));
    }
    /* Among commas that separate, "1,5" may be a list. It speaks for its own column alone. */
    bool is_among_commas = inference->locale.delimiter == ',';
    if (!locale_format || inference->locale.given_point ||
        (is_one_file && inference->locale.shown_point && !is_among_commas))
        return NULL;
    return arena_printf(
        arena,
        "SELECT file, anyIf(pointed, unproven AND notEmpty(pointed)) AS value FROM "
        "(SELECT " HIDDEN_FILE " AS file, anyIf(v, position(v, '.') > 0) AS pointed, "
        "min(%s) AS unproven, max(match(v, '[.].*,')) AS has_both FROM %s "
        "ARRAY JOIN [%s] AS v, arrayEnumerate([%s]) AS place WHERE %s GROUP BY file, place) "
        "GROUP BY file HAVING notEmpty(value) AND %s LIMIT 1",
        sql_fill(arena, locale_format->rival_test, "v"), relation, cells.data, cells.data,
        sql_fill(arena, locale_format->test, "v"),
        is_among_commas ? "NOT max(has_both)" : "min(unproven)");
}
