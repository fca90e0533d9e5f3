/* rewriter/types/text_forms.h: what a column of text holds, told from its values.
 *
 * A form is one exact spelling of a type: 7 is an Int64, and 007 is not. A locale format is a local
 * way to write numbers or dates, with SQL that rewrites it to the standard one. The server tests
 * each value against all of them; the bits that every value shares decide for the column. */
#ifndef REWRITER_TYPES_TEXT_FORMS_H
#define REWRITER_TYPES_TEXT_FORMS_H
#include "rewriter/types/types.h"

#define ISO_TIME_PATTERN(fraction_digits)                       \
    "^[0-9]{4}[-/][0-9]{2}[-/][0-9]{2}([Tt "                    \
    "][0-9]{2}:[0-9]{2}(:[0-9]{2}([.,][0-9]{1," fraction_digits \
    "}0*)?)? ?([Zz]|UTC|GMT|[+-](0[0-9]|1[0-4])(:?[0-5][0-9])?)?)?$"

#define JSON_STRING_PATTERN "\"(?:[^\"\\\\\\\\]|\\\\\\\\.)*\""
#define JSON_NUMBER_PATTERN "-?[0-9][0-9.eE+-]*"

/* A postal code or a phone number: as a number it would lose its first character. */
#define CODE_PATTERN "^ *[+0][0-9]+ *$"

/* Seconds since 1970 of 'YYYY-MM-DD hh:mm:ss' in a zone, or 0. At scale 0 the server would parse it
 * as a DateTime, which ends in 2106. */
#define SECONDS_OF(text, zone) \
    "intDiv(reinterpret(toDateTime64OrZero(" text ", 3, " zone "), 'Int64'), 1000)"
#define TIME_OF(seconds) "reinterpret(" seconds ", 'DateTime64(0, \\'UTC\\')')"

#define SIGNIFICANT_DIGITS(text) \
    "trimBoth(replaceAll(extract(" text ", '^[+-]?([0-9.]*)'), '.', ''), '0')"

/* Templates take the text as $x. */
struct text_form {
    const char *type;
    const char *test;
    const char *read; /* NULL: the general conversion from text. */
    bool naive;
};

struct locale_format {
    const char *test;
    const char *rewrite;
    bool temporal;
    const char *rival_test; /* Of the locale format that reads the same text otherwise. */
};

typedef uint64_t text_traits; /* A bit for each form and locale format. */
#define TRAITS_OF_NO_VALUE UINT64_MAX

/* Which forms a column may take. */
enum text_kinds { TEXT_INTEGER = 1, TEXT_NUMBER = 2 | TEXT_INTEGER, TEXT_TIME = 4, TEXT_ANY = 7 };

/* SQL for one value's traits. */
const char *text_traits_sql(struct arena *arena, const char *text);

/* The bits that even a value of no form or locale format may have. */
text_traits text_traits_of_anything(void);

/* A file writes all its numbers one way: '.', ',' or 0 if its columns' traits do not show which. */
char text_decimal_separator(const text_traits *columns, size_t count);

/* What is known of how a file writes its values. Each is 0 if it is not. */
struct text_locale {
    char given_point; /* The options: '.' or ',', and 'd' or 'm' for what starts a date. */
    char given_first;
    char shown_point;
    char delimiter;
};

/* The traits that they rule out for a column, such as one with only 1,200 or 03/04/2020. */
text_traits text_traits_ruled_out(text_traits column, const struct text_locale *locale,
                                  bool is_for_number);

/* Whether the column is text only because cells such as 12,15 may be lists. */
bool text_may_hold_lists(text_traits column, const struct text_locale *locale, bool is_for_number);
/* Whether a tidy value may be either a list or a number with a decimal comma. */
const char *text_may_be_list_sql(struct arena *arena, const char *text);

/* The narrowest form, or NULL if the column is just text. */
const struct text_form *text_form_choose(text_traits shared, enum text_kinds kinds);
const struct text_form *text_form_of_nothing(void);
const struct type *text_form_type(struct arena *arena, const struct text_form *form);

/* NULL if none fits. Then *tied is set if two fit, as for 03/04/2020 or 1,234. */
const struct locale_format *locale_format_choose(text_traits shared, enum text_kinds kinds,
                                                 const struct locale_format **tied);
bool locale_format_groups_by_points(const struct locale_format *locale_format);
/* The text without padding, NULL for words such as N/A, and then in the locale format, if any. */
const char *text_tidy_sql(struct arena *arena, const char *text,
                          const struct locale_format *locale_format);

/* Why a value that did not convert is ambiguous, or NULL. */
const char *text_ambiguity(const char *value, bool refuses_codes);
#endif
