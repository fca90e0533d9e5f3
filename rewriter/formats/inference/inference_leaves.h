/* rewriter/formats/inference/inference_leaves.h: the guess for each scalar inside the columns.
 * Private. */
#ifndef REWRITER_FORMATS_INFERENCE_INFERENCE_LEAVES_H
#define REWRITER_FORMATS_INFERENCE_INFERENCE_LEAVES_H
#include "rewriter/formats/inference/inference.h"

/* Clear in a value that has padding, or is a word such as N/A. */
#define TIDY_BIT (1ULL << 63)

struct leaf {
    size_t column;
    const char *values; /* A template that yields an array of them, from the column. */
    const struct type *wanted;
    enum text_kinds kinds; /* 0 for a day number. */
    bool may_rewrite;

    text_traits shared;
    text_traits shared_by_known; /* Leaving out the values that are nothing we know. */
    text_traits ruled_out;       /* By how the other columns write numbers. */
    text_traits rewritten;
    bool has_far_date;
    int64_t numbers; /* Values that look like one, and others: the most that one query has seen. */
    int64_t non_numbers;

    const struct text_form *form;
    const struct locale_format *locale_format;
    const struct locale_format *tied; /* One of two that fit every value so far. */
    bool has_only_blanks; /* Such as N/A, which stay text unless numbers or dates come too. */
    bool may_hold_lists;  /* Such as 12,15, which stay text unless 0,5 or the like comes too. */
    bool tidies;
};

struct inference {
    struct arena *arena;
    const struct read_plan *read_plan;
    const struct destination *destination;
    const struct column_use *uses; /* One for each column. */
    struct {
        struct leaf *items;
        size_t count;
    } leaves;
    struct text_locale locale;
};

static inline bool is_day(const struct leaf *leaf)
{
    return !leaf->kinds && leaf->form;
}

/* It is read as text, which never fails, although a later value may give it a type. */
static inline bool awaits_evidence(const struct leaf *leaf)
{
    return !leaf->tidies && (leaf->tied || leaf->has_only_blanks || leaf->may_hold_lists);
}
#endif
