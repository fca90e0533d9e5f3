#include "parser/options.h"

#include "base/error.h"
#include "base/text.h"
#include "parser/spelling.h"

#include <math.h>
#include <stdlib.h>

enum option_type { TEXT, CHOICE, FLAG, COUNT, POSITIVE_COUNT, SECONDS, LIST };

enum use {
    IMPORT = 1 << STATEMENT_IMPORT,
    SYNC = 1 << STATEMENT_SYNC,
    LINK = 1 << STATEMENT_LINK,
    EXPORT = 1 << STATEMENT_EXPORT,
    STORED = 1 << STATEMENT_CREATE_SOURCE,
    LOADS = IMPORT | SYNC,
    READS = LOADS | LINK | STORED,
    ANY = READS | EXPORT,
};

enum trait { PLAIN = 0, CONNECTION = 1, SECRET = 2 | CONNECTION, TUNING = 4 };

#define ALL_KINDS NULL
#define BUCKETS "s3 gcs bigquery hive"
#define FILES "s3 gcs file url upload hdfs"

static const struct definition {
    const char *name;
    enum option_type type;
    enum use uses;
    const char *kinds;
    enum trait traits;
    const char *choices;
} definitions[] = {
    {"access_key_id", TEXT, ANY, BUCKETS, CONNECTION, NULL},
    {"secret_access_key", TEXT, ANY, BUCKETS, SECRET, NULL},
    {"session_token", TEXT, ANY, "s3 hive", SECRET, NULL},
    {"endpoint", TEXT, ANY, BUCKETS, CONNECTION, NULL},
    {"named_collection", TEXT, ANY, BUCKETS, CONNECTION, NULL},
    {"url", TEXT, STORED, "s3 gcs file url hdfs", CONNECTION, NULL},
    {"grant_to", LIST, STORED, ALL_KINDS, PLAIN, NULL},

    {"mode", CHOICE, IMPORT | EXPORT, ALL_KINDS, PLAIN, "append replace replace_partitions"},
    {"label", TEXT, IMPORT | EXPORT, ALL_KINDS, PLAIN, NULL},
    {"allow_empty", FLAG, LOADS | LINK | EXPORT, ALL_KINDS, PLAIN, NULL},
    {"max_rows", POSITIVE_COUNT, IMPORT, ALL_KINDS, PLAIN, NULL},
    {"max_file_size", POSITIVE_COUNT, EXPORT, ALL_KINDS, PLAIN, NULL},
    {"table_settings", TEXT, LOADS, ALL_KINDS, PLAIN, NULL},
    {"format", TEXT, ANY, FILES, PLAIN, NULL},
    {"schema", TEXT, READS, FILES, PLAIN, NULL},
    {"cluster", TEXT, LOADS | STORED, "s3 gcs file url hdfs hive bigquery", PLAIN, NULL},
    {"nulls", CHOICE, LOADS, ALL_KINDS, PLAIN, "error default"},
    {"out_of_range", CHOICE, LOADS, ALL_KINDS, PLAIN, "error clamp null"},
    {"max_bad_records", COUNT, LOADS, FILES " hive bigquery", TUNING, NULL},
    {"ignore_unknown_values", FLAG, LOADS, FILES, PLAIN, NULL},
    {"date_order", CHOICE, READS, FILES, PLAIN, "dmy mdy"},
    {"decimal_separator", CHOICE, READS, FILES, PLAIN, ". ,"},
    {"timezone", TEXT, ANY, ALL_KINDS, PLAIN, NULL},
    {"interval", SECONDS, SYNC, ALL_KINDS, TUNING, NULL},
    {"parallelism", POSITIVE_COUNT, LOADS, ALL_KINDS, TUNING, NULL},
    {"table_names", CHOICE, LOADS, "mongo hive bigquery", PLAIN, "keep lower upper strip_digits"},
    {"optimize_every", SECONDS, SYNC, "mongo bigquery", TUNING, NULL},

    {"metastore", TEXT, READS, "hive", CONNECTION, NULL},

    {"credentials", TEXT, READS, "bigquery", SECRET, NULL},
    {"project", TEXT, READS, "bigquery", CONNECTION, NULL},
    {"staging", TEXT, READS, "bigquery", CONNECTION, NULL},
    {"storage_endpoint", TEXT, READS, "bigquery", CONNECTION, NULL},
    {"query", TEXT, LOADS, "bigquery", PLAIN, NULL},
    {"max_bytes_billed", POSITIVE_COUNT, READS, "bigquery", TUNING, NULL},
    {"cursor", TEXT, SYNC, "bigquery", PLAIN, NULL},
    {"lookback", SECONDS, SYNC, "bigquery", TUNING, NULL},
    {"key", LIST, SYNC, "bigquery", PLAIN, NULL},

    {"uri", TEXT, STORED, "mongo", CONNECTION, NULL},
    {"layout", CHOICE, LOADS, "mongo", PLAIN, "columns document"},
    {"exclude_fields", LIST, LOADS | LINK, "mongo", PLAIN, NULL},
    {"immutable", LIST, SYNC, "mongo bigquery", PLAIN, NULL},
    {"capture", CHOICE, SYNC, "mongo", PLAIN, "change_stream oplog"},
    {"oplog_collection", TEXT, SYNC, "mongo", PLAIN, NULL},
    {"batch_size", POSITIVE_COUNT, LOADS, "mongo", TUNING, NULL},
};

static const struct definition *find_definition(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(definitions); i++)
        if (strcasecmp(definitions[i].name, name) == 0)
            return &definitions[i];
    return NULL;
}

static bool serves_kind(const struct definition *definition, const char *kind)
{
    return !definition->kinds || string_in(kind, definition->kinds);
}

static enum status refuse_unknown(struct arena *arena, const char *name,
                                  enum statement_kind statement, const char *kind,
                                  struct error *err)
{
    struct strings taken = {0};
    for (size_t i = 0; i < COUNT_OF(definitions); i++)
        if (serves_kind(&definitions[i], kind) && (definitions[i].uses & (1U << statement)))
            PUSH(arena, taken, definitions[i].name);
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
static const char *mend_value(struct arena *arena, const struct definition *definition,
                              struct option *option)
{
    int64_t count;
    const char *text = option->text ? option->text : "";
    switch (definition->type) {
    case TEXT:
        return option->type == VALUE_STRING ? NULL : "a string";
    case CHOICE:
        option->text = string_lower(arena, text);
        if (string_in(text, definition->choices))
            return NULL;
        return arena_printf(arena, "one of '%s'",
                            string_replace(arena, definition->choices, " ", "', '"));
    case FLAG:
        return string_in(text, "true false 1 0") ? NULL : "true or false";
    case COUNT:
        return string_to_count(text, &count) ? NULL : "a whole number, 0 or more";
    case POSITIVE_COUNT:
        return string_to_count(text, &count) && count ? NULL : "a whole number, 1 or more";
    case SECONDS:
        return parse_seconds(text) >= 0 ? NULL : "seconds, or a duration such as '5 min'";
    case LIST:
        if (option->type == VALUE_STRING) {
            PUSH(arena, option->list, text);
            *option = (struct option){option->name, VALUE_LIST, NULL, option->list};
        }
        return option->type == VALUE_LIST ? NULL : "a string or a list of strings";
    }
    return NULL;
}

enum status options_check(struct arena *arena, struct options *options,
                          enum statement_kind statement, const char *source_kind, struct error *err)
{
    EACH (option, *options) {
        const char *name = option->name = string_lower(arena, option->name);
        const struct definition *definition = find_definition(name);
        if (!definition)
            return refuse_unknown(arena, name, statement, source_kind, err);
        if (options_find(*options, name) != option)
            return error_set(err, CH_BAD_ARGUMENTS, "Option '%s' is given twice", name);
        if (!serves_kind(definition, source_kind))
            return error_set(err, CH_BAD_ARGUMENTS, "Option '%s' does not apply to %s sources",
                             name, source_kind);
        if (!(definition->uses & (1U << statement)))
            return error_set(err, CH_BAD_ARGUMENTS, "Option '%s' does not apply to this statement",
                             name);
        const char *wanted = mend_value(arena, definition, option);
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

static bool has_trait(const char *name, enum trait trait)
{
    const struct definition *definition = find_definition(name);
    return definition && (definition->traits & trait) == trait;
}

bool option_is_secret(const char *name)
{
    return has_trait(name, SECRET);
}

bool option_is_connection(const char *name)
{
    return has_trait(name, CONNECTION);
}

bool option_is_tuning(const char *name)
{
    return has_trait(name, TUNING);
}
