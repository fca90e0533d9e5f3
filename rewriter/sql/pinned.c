#include "rewriter/sql/pinned.h"

#include "base/text.h"
#include "parser/options.h"

enum use {
    IN_EVERY_QUERY, /* Also outside jobs. In a statement's SETTINGS it affects only the answer. */
    IN_JOBS,
    AS_DEFAULT, /* In jobs, unless the statement's SETTINGS say otherwise. */
    IN_PLACES,  /* The code that sends it gives the value. */
    NEVER,      /* Nor may a statement set it. */
};

static const struct group {
    enum use use;
    enum setting_need need;
    const char *reason;
    const char *words;
} groups[] = {
    /* The server ignores a pin that equals the current value, and compatibility would then override
       it. */
    {NEVER, SETTING_REQUIRED, "the other settings hold", "compatibility"},
    {IN_JOBS, SETTING_REQUIRED, "a NULL is told from text", "format_tsv_null_representation=\\N"},
    {IN_EVERY_QUERY, SETTING_REQUIRED, "an answer is whole, current and has only its rows",
     "limit=0 offset=0 extremes=0 use_query_cache=0 output_format_tsv_crlf_end_of_line=0 "
     "format_tsv_null_representation=\\N"},
    /* Otherwise a subquery that counts no rows is NULL, and a WHERE that uses it drops every row.
     */
    {IN_EVERY_QUERY, SETTING_REQUIRED, "a count of no rows is 0",
     "empty_result_for_aggregation_by_empty_set=0"},
    {IN_JOBS, SETTING_REQUIRED, "an acknowledged insert is stored whole, whatever came before",
     "async_insert=0 insert_deduplicate=0 distributed_foreground_insert=1 "
     "materialized_views_ignore_errors=0 skip_unavailable_shards=0"},
    /* Without them, insert_deduplicate decides alone. */
    {IN_JOBS, SETTING_MAY_BE_ABSENT, "equal rows are not taken for a repeated insert",
     "deduplicate_insert=disable deduplicate_insert_select=disable"},
    {IN_JOBS, SETTING_REQUIRED, "a limit is an error, never a shorter result",
     "read_overflow_mode=throw result_overflow_mode=throw set_overflow_mode=throw "
     "timeout_overflow_mode=throw distinct_overflow_mode=throw group_by_overflow_mode=throw "
     "sort_overflow_mode=throw"},
    {IN_JOBS, SETTING_REQUIRED, "files are read as planned, and no row or file is skipped",
     "use_structure_from_insertion_table_in_table_functions=0 use_hive_partitioning=0 "
     "input_format_allow_errors_num=0 input_format_allow_errors_ratio=0 "
     "s3_ignore_file_doesnt_exist=0 azure_ignore_file_doesnt_exist=0 "
     "hdfs_ignore_file_doesnt_exist=0 "
     "engine_file_empty_if_not_exists=0 http_skip_not_found_url_for_globs=0"},
    /* These caches go by a file's time in whole seconds. A server without one needs no pin. */
    {IN_JOBS, SETTING_MAY_BE_ABSENT, "a file that has just changed is read anew",
     "use_cache_for_count_from_files=0 schema_inference_use_cache_for_file=0 "
     "schema_inference_use_cache_for_s3=0 schema_inference_use_cache_for_hdfs=0 "
     "schema_inference_use_cache_for_url=0 schema_inference_use_cache_for_azure=0"},
    /* Compiled, which happens on their fourth use, some of our comparisons give wrong answers. */
    {IN_JOBS, SETTING_REQUIRED, "comparisons are right", "compile_expressions=0"},
    {IN_JOBS, SETTING_REQUIRED, "text in a JSON column that looks like a date stays text",
     "input_format_try_infer_dates=0 input_format_try_infer_datetimes=0"},
    {IN_JOBS, SETTING_REQUIRED, "the generated SQL means the same under any profile",
     "insert_null_as_default=1 cast_keep_nullable=0 precise_float_parsing=1 "
     "short_circuit_function_evaluation=enable date_time_output_format=simple "
     "date_time_overflow_behavior=ignore data_type_default_nullable=0 transform_null_in=0 "
     "aggregate_functions_null_for_empty=0 enable_positional_arguments=1 "
     "enable_named_columns_in_function_tuple=0 output_format_json_quote_denormals=1 "
     "output_format_json_quote_64bit_integers=0 output_format_json_escape_forward_slashes=0 "
     "cast_string_to_date_time_mode=best_effort date_time_input_format=best_effort "
     "use_variant_as_common_type=1 prefer_column_name_to_alias=0 join_use_nulls=0"},
    /* Each switches to a newer behaviour, and goes once that is the only one. */
    {IN_JOBS, SETTING_MAY_BE_ABSENT, "the generated SQL means the same under any compatibility",
     "enable_analyzer=1 enable_time_time64_type=1 least_greatest_legacy_null_behavior=0"},
    /* The other decoder, gone from later servers, lets far times wrap round. */
    {IN_JOBS, SETTING_MAY_BE_ABSENT, "times in ORC are checked",
     "input_format_orc_use_fast_decoder=1"},
    /* Without it, names match as the format's own setting says. */
    {IN_JOBS, SETTING_MAY_BE_ABSENT, "a file's columns are found under any compatibility",
     "input_format_column_name_matching_mode=auto"},
    /* Without it, a local time has no zone. */
    {IN_PLACES, SETTING_MAY_BE_ABSENT, "a time without a zone is not taken for one in UTC",
     "input_format_parquet_local_time_as_utc"},
    /* Without it, there is only the earlier reader, which this one asks for. */
    {IN_PLACES, SETTING_MAY_BE_ABSENT, "a NULL struct or list in Arrow is NULL",
     "input_format_arrow_use_native_reader"},
    /* Without it, that is always allowed. */
    {IN_PLACES, SETTING_MAY_BE_ABSENT, "a partition that is replaced by no rows is emptied",
     "allow_replace_partition_from_empty_source"},
    /* Without it, the server always lists. */
    {IN_PLACES, SETTING_MAY_BE_ABSENT, "many small files are read quickly", "s3_path_filter_limit"},
    {AS_DEFAULT, SETTING_TUNES, "a source that is away is noticed soon",
     "s3_retry_attempts=2 http_max_tries=2 azure_sdk_max_retries=2"},
    /* It copies and compares the operands of each AND, which takes longer than all other planning.
     */
    {AS_DEFAULT, SETTING_TUNES, "the checks are planned quickly", "optimize_and_compare_chain=0"},
    {AS_DEFAULT, SETTING_TUNES, "wide and finely partitioned tables load",
     "max_partitions_per_insert_block=0 max_ast_elements=5000000 "
     "max_expanded_ast_elements=50000000 allow_suspicious_variant_types=1 max_parts_to_move=1000"},
    {IN_PLACES, SETTING_TUNES, "the work is quick and takes little memory",
     "max_threads max_insert_threads max_download_threads remote_filesystem_read_prefetch "
     "min_insert_block_size_rows min_insert_block_size_bytes max_bytes_before_external_group_by "
     "parts_to_delay_insert parts_to_throw_insert max_parser_backtracks "
     "http_headers_progress_interval_ms max_table_size_to_drop max_partition_size_to_drop"},
};

static const struct group *group_of(const char *name)
{
    size_t size = strlen(name);
    for (size_t i = 0; size && i < COUNT_OF(groups); i++) {
        const char *words = groups[i].words;
        for (const char *at = words; (at = strstr(at, name)); at += size)
            if ((at == words || at[-1] == ' ') && strchr("= ", at[size]))
                return &groups[i];
    }
    return NULL;
}

struct setting_rule setting_rule(const char *name)
{
    const struct group *group = group_of(name);
    return group ? (struct setting_rule){group->need, group->reason}
                 : (struct setting_rule){SETTING_REQUIRED, NULL};
}

struct strings listed_settings(struct arena *arena)
{
    struct strings names = {0};
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        struct strings words = string_split(arena, groups[i].words, ' ');
        EACH (word, words)
            PUSH(arena, names, arena_copy(arena, *word, strcspn(*word, "=")));
    }
    return names;
}

bool setting_is_pinned(const char *name)
{
    const struct group *group = group_of(name);
    return group && (group->use == IN_JOBS || group->use == NEVER);
}

static void add_words(struct arena *arena, const char *words, struct options *settings)
{
    struct strings pairs = string_split(arena, words, ' ');
    EACH (pair, pairs) {
        const char *equals = strchr(*pair, '=');
        if (equals)
            PUSH(arena, *settings,
                 option_of(arena_copy(arena, *pair, (size_t)(equals - *pair)), equals + 1));
    }
}

struct options settings_of(struct arena *arena, const char *words)
{
    struct options settings = {0};
    add_words(arena, words, &settings);
    return settings;
}

static struct options settings_used(struct arena *arena, enum use use)
{
    struct options settings = {0};
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (groups[i].use == use)
            add_words(arena, groups[i].words, &settings);
    return settings;
}

struct options answer_settings(struct arena *arena)
{
    return settings_used(arena, IN_EVERY_QUERY);
}

struct options pinned_settings(struct arena *arena, struct options user_settings)
{
    struct options chosen = options_merge(arena, settings_used(arena, AS_DEFAULT), user_settings);
    return options_merge(arena, options_merge(arena, chosen, settings_used(arena, IN_JOBS)),
                         answer_settings(arena));
}
