#include "rewriter/types/text_forms.h"

#include "base/text.h"
#include "rewriter/sql/template.h"
#include "rewriter/types/convert_scalar.h"

#include <regex.h>

#define INTEGER(type)                                                                 \
    {                                                                                 \
#type, "toString(to" #type "OrZero($x)) = $x", "to" #type "OrZero($x)", false \
    }

#define TIME_READ_0(text) TIME_OF(SECONDS_OF(text, "'UTC'"))
#define TIME_READ_3(text) "toDateTime64OrZero(" text ", 3, 'UTC')"
#define TIME_READ_6(text) "toDateTime64OrZero(" text ", 6, 'UTC')"
#define TIME(scale, text, also, naive)                                                         \
    {                                                                                          \
        "DateTime64(" #scale ", 'UTC')", "toString(" TIME_READ_##scale(text) ") = " text also, \
            TIME_READ_##scale(text), naive                                                     \
    }
#define SPACED(text) "replaceOne(" text ", 'T', ' ')"
#define WALL_TIME(scale) TIME(scale, SPACED("$x"), " AND $x > '0001'", true)
#define UTC_TIME(scale) \
    TIME(scale, SPACED("left($x, -1)"), " AND $x > '0001' AND endsWith($x, 'Z')", false)

#define DASHED "replaceAll($x, '/', '-')"
#define DATE_TEXT "replaceAll(substring($x, 1, 10), '/', '-')"
#define ANY_TIME(scale, years)                                                             \
    {                                                                                      \
        "DateTime64(" #scale ", 'UTC')",                                                   \
            "match($x, '" ISO_TIME_PATTERN(                                                \
                #scale) "') AND substring($x, 1, 4) BETWEEN " years                        \
                        " AND startsWith(toString(toDateTime64OrZero(concat(" DATE_TEXT    \
                        ", ' 00:00:00'), 3, 'UTC')), " DATE_TEXT                           \
                        ") AND NOT match(substring($x, 12, 8), '^(2[4-9]|[3-9])|:[6-9]')", \
            NULL, true                                                                     \
    }

/* The narrowest first. */
static const struct text_form forms[] = {
    INTEGER(Int64),
    INTEGER(UInt64),
    INTEGER(Int128),
    INTEGER(Int256),
    /* Only text that the double's shortest spelling equals. A double holds any 15 digits. */
    {"Float64",
     "toString(toFloat64OrZero($x)) = $x OR (match($x, '^-?((0|[1-9][0-9]*)([.][0-9]+)?"
     "([eE][+-]?0?[0-9]{1,2})?|Infinity)$|^NaN$') AND (length($x) <= 15 OR " SIGNIFICANT_DIGITS(
         "$x") " = " SIGNIFICANT_DIGITS("toString(toFloat64OrZero($x))") "))",
     "toFloat64OrZero($x)", false},
    {"Decimal(38, 18)", "match($x, '^-?(0|[1-9][0-9]{0,19})([.][0-9]{1,18})?$')",
     "toDecimal128OrZero($x, 18)", false},
    {"Decimal(76, 38)", "match($x, '^-?(0|[1-9][0-9]{0,37})([.][0-9]{1,38})?$')",
     "toDecimal256OrZero($x, 38)", false},
    {"Bool", "lower($x) IN ('true', 'false')", "toBool(lower($x) = 'true')", false},
    {"Date32", "toString(toDate32OrZero($x)) = $x", "toDate32OrZero($x)", false},
    {"Date32", "toString(toDate32OrZero(" DASHED ")) = " DASHED, "toDate32OrZero(" DASHED ")",
     false},
    WALL_TIME(0),
    UTC_TIME(0),
    WALL_TIME(3),
    UTC_TIME(3),
    WALL_TIME(6),
    UTC_TIME(6),
    ANY_TIME(3, "'0001' AND '9999'"),
    ANY_TIME(6, "'0001' AND '9999'"),
    ANY_TIME(9, "'1678' AND '2261'"),
};
enum { FIRST_WIDE_INTEGER = 1, FIRST_TEMPORAL = 8 };

static const struct text_form nothing = {"Nothing", "0", "NULL", false};

#define GROUPED(separator, point) \
    "match($x, '^-?(0|[1-9][0-9]*|[1-9][0-9]{0,2}(" separator "[0-9]{3})+)(" point "[0-9]+)?$')"
#define POINT_NUMBER GROUPED("(?:[, \\']|\\xC2\\xA0|\\xE2\\x80\\xAF|\\xE2\\x80\\x99)", "[.]")
#define COMMA_NUMBER GROUPED("(?:[. \\']|\\xC2\\xA0|\\xE2\\x80\\xAF|\\xE2\\x80\\x99)", ",")

#define DAY "(0?[1-9]|[12][0-9]|3[01])"
#define MONTH "(0?[1-9]|1[0-2])"
#define MONTH_NAME                                                                   \
    "(jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|" \
    "sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)[.]?"
#define YEAR "([0-9]{4})"
#define CLOCK                                                                                      \
    "(?:,?[ T]([0-9]{1,2})(:[0-9]{2}(?::[0-9]{2}(?:[.][0-9]+)?)?) ?([ap]m)?(z| ?[+-][0-9:]{2,5}| " \
    "?utc)?)?"
#define DATE_PATTERN(date) "'(?i)^" date CLOCK "$'"
#define DATE_TEST(date) "match($x, " DATE_PATTERN(date) ")"
#define DATE_REWRITE(date, year, month, day)                                                   \
    "arrayMap(g -> concat(g[" #year "], '-', leftPad(toString(toUInt8OrZero(g[" #month "]) + " \
    "indexOf(['jan', 'feb', 'mar', 'apr', 'may', 'jun', 'jul', 'aug', 'sep', 'oct', 'nov', "   \
    "'dec'], "                                                                                 \
    "lower(substring(g[" #month "], 1, 3)))), 2, '0'), '-', leftPad(g[" #day "], 2, '0'), "    \
    "if(empty(g[4]), '', concat(' ', leftPad(toString(toUInt8OrZero(g[4]) + "                  \
    "12 * (lower(g[6]) = 'pm') - 12 * (g[4] = '12' AND notEmpty(g[6]))), 2, '0'), g[5], "      \
    "if(length(g[5]) = 3, ':00', ''), upper(g[7])))), "                                        \
    "[extractGroups($x, " DATE_PATTERN(date) ")])[1]"
#define DATES(date, year, month, day, rival)                               \
    {                                                                      \
        DATE_TEST(date), DATE_REWRITE(date, year, month, day), true, rival \
    }
#define DAY_FIRST DAY "[-/.]" MONTH "[-/.]" YEAR
#define MONTH_FIRST MONTH "[-/]" DAY "[-/]" YEAR /* Nobody writes these with dots. */

static const struct locale_format locale_formats[] = {
    {POINT_NUMBER, "replaceRegexpAll($x, '[^-0-9.]', '')", false, COMMA_NUMBER},
    {COMMA_NUMBER, "replaceOne(replaceRegexpAll($x, '[^-0-9,]', ''), ',', '.')", false,
     POINT_NUMBER},
    DATES(DAY_FIRST, 3, 2, 1, DATE_TEST(MONTH_FIRST)),
    DATES(MONTH_FIRST, 3, 1, 2, DATE_TEST(DAY_FIRST)),
    DATES(YEAR "[-/.]" MONTH "[-/.]" DAY, 1, 2, 3, NULL),
    DATES(DAY "[- ]" MONTH_NAME "[-, ]+" YEAR, 3, 2, 1, NULL),
    DATES(MONTH_NAME " " DAY ",? " YEAR, 3, 1, 2, NULL),
};

#define LOCALE_FORMAT_BIT(index) (1ULL << (COUNT_OF(forms) + (index)))
/* Clear in a value with a comma or point, which the two locale formats of numbers read differently.
 */
#define NO_POINT_BIT LOCALE_FORMAT_BIT(COUNT_OF(locale_formats))
#define NO_COMMA_BIT (NO_POINT_BIT << 1)
#define LIST_BIT (NO_POINT_BIT << 2)    /* 12,15 may be two ids, which 0,5 and 3,05 are not. */
#define ADDRESS_BIT (NO_POINT_BIT << 3) /* 192.168.100.200 is no number. */

#define LIST_TEST "match($x, '^[1-9][0-9]*(,[1-9][0-9]*)*$')"

const char *text_traits_sql(struct arena *arena, const char *text)
{
    struct text bits = text_new(arena);
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        text_item(&bits, " + ", "%llu * (%s)", 1ULL << i, forms[i].test);
    for (size_t i = 0; i < COUNT_OF(locale_formats); i++)
        text_item(&bits, " + ", "%llu * %s", LOCALE_FORMAT_BIT(i), locale_formats[i].test);
    text_item(&bits, " + ", "%llu * match($x, '^-?[0-9][^,./-]*$')", NO_POINT_BIT);
    text_item(&bits, " + ", "%llu * (position($x, ',') = 0)", NO_COMMA_BIT);
    text_item(&bits, " + ", "%llu * " LIST_TEST, LIST_BIT);
    text_item(&bits, " + ", "%llu * isIPv4String($x)", ADDRESS_BIT);
    /* In a lambda, the tests are planned quickly also without FEATURE_LINEAR_PLANNING. */
    return arena_printf(arena, LET("tested", "%s", "toUInt64(%s)"),
                        sql_fill(arena, bits.data, "tested"), text);
}

text_traits text_traits_of_anything(void)
{
    return NO_POINT_BIT | NO_COMMA_BIT | LIST_BIT | ADDRESS_BIT;
}

#define POINT_BIT LOCALE_FORMAT_BIT(0)
#define COMMA_BIT LOCALE_FORMAT_BIT(1)
#define DAY_FIRST_BIT LOCALE_FORMAT_BIT(2)
#define MONTH_FIRST_BIT LOCALE_FORMAT_BIT(3)

char text_decimal_separator(const text_traits *columns, size_t count)
{
    text_traits shown = 0;
    for (size_t i = 0; i < count; i++) {
        text_traits fits = columns[i] & (POINT_BIT | COMMA_BIT);
        /* Without a comma, 1.100.200 may as well be a version or a phone number. */
        if (fits == POINT_BIT || (fits == COMMA_BIT && !(columns[i] & NO_COMMA_BIT)))
            shown |= fits;
    }
    return (char)(shown == POINT_BIT ? '.' : shown == COMMA_BIT ? ',' : 0);
}

static text_traits numbers_ruled_out(text_traits column, const struct text_locale *locale,
                                     bool is_for_number)
{
    const text_traits standard = POINT_BIT | ((1ULL << FIRST_TEMPORAL) - 1);
    bool reads_either_way =
        (column & (POINT_BIT | COMMA_BIT | NO_POINT_BIT)) == (POINT_BIT | COMMA_BIT);
    if ((column & ADDRESS_BIT) || locale->given_point == '.')
        return COMMA_BIT;
    if (locale->given_point)
        return reads_either_way ? standard : 0;
    if (!reads_either_way)
        return (column & LIST_BIT) && locale->delimiter == ',' && !is_for_number ? COMMA_BIT : 0;
    if (locale->shown_point)
        return locale->shown_point == '.' ? COMMA_BIT : standard;
    /* Semicolons hint at decimal commas. The file must then prove them, or it is refused. */
    return locale->delimiter == ';' && (column & NO_COMMA_BIT) ? standard : 0;
}

text_traits text_traits_ruled_out(text_traits column, const struct text_locale *locale,
                                  bool is_for_number)
{
    return numbers_ruled_out(column, locale, is_for_number) |
           (locale->given_first == 'd'   ? MONTH_FIRST_BIT
            : locale->given_first == 'm' ? DAY_FIRST_BIT
                                         : 0);
}

bool text_may_hold_lists(text_traits column, const struct text_locale *locale, bool is_for_number)
{
    return column & COMMA_BIT & numbers_ruled_out(column, locale, is_for_number) &
           ~numbers_ruled_out(column & ~LIST_BIT, locale, is_for_number);
}

const char *text_may_be_list_sql(struct arena *arena, const char *text)
{
    return sql_fill(arena, "match($x, '^[1-9][0-9]*(,[1-9][0-9]*)?$')", text);
}

const struct text_form *text_form_of_nothing(void)
{
    return &nothing;
}

const struct text_form *text_form_choose(text_traits shared, enum text_kinds kinds)
{
    if (shared == TRAITS_OF_NO_VALUE)
        return &nothing;
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        enum text_kinds needed = i < FIRST_WIDE_INTEGER ? TEXT_INTEGER
                                 : i < FIRST_TEMPORAL   ? TEXT_NUMBER
                                                        : TEXT_TIME;
        if ((shared >> i & 1) && (kinds & needed) == needed)
            return &forms[i];
    }
    return NULL;
}

const struct type *text_form_type(struct arena *arena, const struct text_form *form)
{
    struct type *type = type_copy(arena, type_parse(arena, form->type));
    type->naive = form->naive;
    type->from_text = true;
    return type;
}

const struct locale_format *locale_format_choose(text_traits shared, enum text_kinds kinds,
                                                 const struct locale_format **tied)
{
    *tied = NULL;
    for (size_t i = 0; i < COUNT_OF(locale_formats) && shared != TRAITS_OF_NO_VALUE; i++) {
        enum text_kinds needed = locale_formats[i].temporal ? TEXT_TIME : TEXT_NUMBER;
        if (!(shared & LOCALE_FORMAT_BIT(i)) || (kinds & needed) != needed)
            continue;
        bool rival_fits = locale_formats[i].rival_test && (shared & LOCALE_FORMAT_BIT(i ^ 1));
        if (!rival_fits || (!locale_formats[i].temporal && (shared & NO_POINT_BIT)))
            return &locale_formats[i];
        *tied = &locale_formats[i];
        break;
    }
    return NULL;
}

bool locale_format_groups_by_points(const struct locale_format *locale_format)
{
    return locale_format == &locale_formats[1];
}

const char *text_tidy_sql(struct arena *arena, const char *text,
                          const struct locale_format *locale_format)
{
    const char *tidy = sql_fill(arena,
                                "if(trim($x) IN ('', 'NULL', 'null', 'Null', 'None', 'NA', 'N/A', "
                                "'n/a', '#N/A'), NULL, trim($x))",
                                text);
    if (!locale_format)
        return tidy;
    /* A 1.25 among decimal commas must fail, so that the guess is corrected. */
    const char *other = locale_format_groups_by_points(locale_format)
                            ? "if(match($x, '^[-+]?[0-9]*[.][0-9]+([eE]|$)'), '?', t)"
                            : "t";
    const char *rewritten = sql_fill(
        arena,
        arena_printf(arena, "if(%s, %s, %s)", locale_format->test, locale_format->rewrite, other),
        "assumeNotNull(t)");
    return arena_printf(arena, "arrayMap(t -> %s, [%s])[1]", rewritten, tidy);
}

static bool matches(const char *pattern, const char *value)
{
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        return false;
    bool found = regexec(&compiled, value, 0, NULL, 0) == 0;
    regfree(&compiled);
    return found;
}

const char *text_ambiguity(const char *value, bool refuses_codes)
{
    if (refuses_codes && matches(CODE_PATTERN, value))
        return "It would lose its first character, in a column whose type came from earlier files. "
               "ALTER the column to String, or convert the value in COLUMNS";
    if (matches("^[0-9]{1,2}[-/.][0-9]{1,2}[-/.][0-9]{2}([^0-9]|$)", value))
        return "A year of two digits is ambiguous. Say what it means in COLUMNS, with "
               "parseDateTime";
    if (matches("^" MONTH "[-/]" MONTH "[-/]" YEAR, value))
        return "It is ambiguous: the column does not show whether the day or the month comes "
               "first. Choose date_order = 'dmy' or 'mdy'";
    if (matches("^(19|20)[0-9]{2}[01][0-9][0-3][0-9]$", value))
        return "If it is a day, say so in COLUMNS, as in YYYYMMDDToDate32(d) AS d";
    if (matches("^-?[1-9][0-9]{0,2},[0-9]{3}$", value))
        return "It is ambiguous: the column does not show whether the comma groups thousands or "
               "starts a fraction. Choose decimal_separator = '.' or ','";
    return NULL;
}
