#include "parser/options.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/spelling.h"

#include <math.h>
#include <stdlib.h>

const struct option_definition *option_find_definition(struct option_tables known, const char *name)
{
    for (size_t i = 0; known.tables && known.tables[i]; i++)
        for (const struct option_definition *at = known.tables[i]; at->name; at++)
            if (strcasecmp(at->name, name) == 0)
                return at;
    return NULL;
}

bool option_has_trait(struct option_tables known, const char *name, enum option_trait trait)
{
    const struct option_definition *definition = option_find_definition(known, name);
    return definition && (definition->traits & trait) == trait;
}

static enum status refuse_unknown(struct arena *arena, const char *name,
                                  enum statement_kind statement, struct option_tables known,
                                  struct error *err)
{
    struct strings taken = {0};
    for (size_t i = 0; known.tables && known.tables[i]; i++)
        for (const struct option_definition *at = known.tables[i]; at->name; at++)
            if ((at->uses & (1U << statement)) && option_find_definition(known, at->name) == at)
                PUSH(arena, taken, at->name);
    const char *meant = spelling_suggest(arena, name, taken);
    if (meant)
        return error_set(err, CH_BAD_ARGUMENTS, "Unknown option '%s'. Did you mean '%s'?", name,
                         meant);
    return error_set(err, CH_BAD_ARGUMENTS,
                     "Unknown option '%s'. ClickHouse's own settings go in SETTINGS. "
                     "The options here are: %s",
                     name, taken.count ? strings_join(arena, taken, ", ") : "none");
}

/* A number of seconds, or text such as '200 ms' or '1 h'. Negative if it is neither. */
static double parse_seconds(const char *text)
{
    char *unit;
    double count = strtod(text, &unit);
    double seconds = *unit ? seconds_in_unit(span_trim(span_of(unit))) : 1;
    return unit != text && isfinite(count) && seconds > 0 ? count * seconds : -1;
}

/* Returns what the value should have been, or NULL if it is fine. */
static const char *normalize_value(struct arena *arena, const struct option_definition *definition,
                                   struct option *option)
{
    int64_t count;
    const char *text = option->text ? option->text : "";
    switch (definition->type) {
    case OPTION_TEXT:
        return option->type == VALUE_STRING ? NULL : "a string";
    case OPTION_CHOICE:
        option->text = string_lower(arena, text);
        if (string_in(text, definition->choices))
            return NULL;
        return arena_printf(arena, "one of '%s'",
                            string_replace(arena, definition->choices, " ", "', '"));
    case OPTION_FLAG:
        return string_in(text, "true false 1 0") ? NULL : "true or false";
    case OPTION_COUNT:
        return string_to_count(text, &count) ? NULL : "a whole number, 0 or more";
    case OPTION_POSITIVE_COUNT:
        return string_to_count(text, &count) && count ? NULL : "a whole number, 1 or more";
    case OPTION_SECONDS:
        return parse_seconds(text) >= 0 ? NULL : "seconds, or a duration such as '5 min'";
    case OPTION_LIST:
        if (option->type == VALUE_STRING) {
            PUSH(arena, option->list, text);
            *option = (struct option){option->name, VALUE_LIST, NULL, option->list};
        }
        return option->type == VALUE_LIST ? NULL : "a string or a list of strings";
    }
    return NULL;
}

enum status options_check(struct arena *arena, struct options *options,
                          enum statement_kind statement, struct option_tables known,
                          struct error *err)
{
    EACH (option, *options) {
        const char *name = option->name = string_lower(arena, option->name);
        const struct option_definition *definition = option_find_definition(known, name);
        if (!definition)
            return refuse_unknown(arena, name, statement, known, err);
        if (options_find(*options, name) != option)
            return error_set(err, CH_BAD_ARGUMENTS, "Option '%s' is given twice", name);
        if (!(definition->uses & (1U << statement)))
            return error_set(err, CH_BAD_ARGUMENTS, "Option '%s' does not apply to this statement",
                             name);
        const char *wanted = normalize_value(arena, definition, option);
        if (wanted)
            return error_set(err, CH_BAD_ARGUMENTS, "Option '%s' takes %s", name, wanted);
    }
    return ST_OK;
}

const struct option *options_find(struct options options, const char *name)
{
    EACH (option, options)
        if (strcmp(option->name, name) == 0)
            return option;
    return NULL;
}

const char *options_text(struct options options, const char *name, const char *absent)
{
    const struct option *option = options_find(options, name);
    return option && option->text ? option->text : absent;
}

bool options_is(struct options options, const char *name, const char *choice)
{
    return string_equal(options_text(options, name, NULL), choice);
}

bool options_flag(struct options options, const char *name, bool absent)
{
    return string_in(options_text(options, name, absent ? "1" : "0"), "true 1");
}

int64_t options_count(struct options options, const char *name, int64_t absent)
{
    int64_t count;
    return string_to_count(options_text(options, name, ""), &count) ? count : absent;
}

double options_seconds(struct options options, const char *name, double absent)
{
    const char *text = options_text(options, name, NULL);
    return text ? parse_seconds(text) : absent;
}

struct strings options_list(struct options options, const char *name)
{
    const struct option *option = options_find(options, name);
    return option ? option->list : (struct strings){0};
}

struct option option_of(const char *name, const char *text)
{
    return (struct option){.name = name, .type = VALUE_STRING, .text = text};
}

struct options options_merge(struct arena *arena, struct options base, struct options overrides)
{
    struct options merged = {0};
    EACH (option, base)
        if (!options_find(overrides, option->name))
            PUSH(arena, merged, *option);
    EACH (option, overrides)
        PUSH(arena, merged, *option);
    return merged;
}

struct options options_with(struct arena *arena, struct options base, const char *name,
                            const char *text)
{
    struct option option = option_of(name, text);
    return options_merge(arena, base, (struct options){&option, 1});
}
