#include "rewriter/sql/pinned.h"

#include "base/text.h"
#include "parser/options.h"

static const char tuning[] = "s3_retry_attempts=2 http_max_tries=2 "
                             "max_partitions_per_insert_block=0 max_ast_elements=5000000 "
                             "max_expanded_ast_elements=50000000 allow_suspicious_variant_types=1";

static const char pins[] =
    /* An acknowledged insert is stored, whole, whatever was inserted before. */
    "async_insert=0 insert_deduplicate=0 deduplicate_insert=disable "
    "deduplicate_insert_select=disable distributed_foreground_insert=1 "
    "materialized_views_ignore_errors=0 skip_unavailable_shards=0 "
    /* A limit is an error, never a shorter result. */
    "limit=0 offset=0 read_overflow_mode=throw result_overflow_mode=throw set_overflow_mode=throw "
    "timeout_overflow_mode=throw distinct_overflow_mode=throw group_by_overflow_mode=throw "
    "sort_overflow_mode=throw "
    /* Files are read with the types that we name, and no row or file is skipped. */
    "use_structure_from_insertion_table_in_table_functions=0 use_hive_partitioning=0 "
    "input_format_allow_errors_num=0 input_format_allow_errors_ratio=0 "
    "s3_ignore_file_doesnt_exist=0 hdfs_ignore_file_doesnt_exist=0 "
    "engine_file_empty_if_not_exists=0 http_skip_not_found_url_for_globs=0 "
    /* These caches go by a file's time in whole seconds. */
    "use_query_cache=0 use_cache_for_count_from_files=0 schema_inference_use_cache_for_file=0 "
    "schema_inference_use_cache_for_s3=0 schema_inference_use_cache_for_hdfs=0 "
    "schema_inference_use_cache_for_url=0 "
    /* Compiled, which happens on their fourth use, some of our comparisons give wrong answers. */
    "compile_expressions=0 "
    /* In a JSON column, text that looks like a date stays text. */
    "input_format_try_infer_dates=0 input_format_try_infer_datetimes=0 "
    /* What the generated conversions take for granted. */
    "insert_null_as_default=1 cast_keep_nullable=0 precise_float_parsing=1 "
    "short_circuit_function_evaluation=enable date_time_output_format=simple "
    "date_time_overflow_behavior=ignore data_type_default_nullable=0 transform_null_in=0 "
    "aggregate_functions_null_for_empty=0 enable_analyzer=1 "
    "enable_named_columns_in_function_tuple=0 output_format_json_quote_denormals=1 "
    "output_format_json_quote_64bit_integers=0 output_format_json_escape_forward_slashes=0 "
    "output_format_tsv_crlf_end_of_line=0 format_tsv_null_representation=\\N";

struct options settings_of(struct arena *arena, const char *words)
{
    struct options settings = {0};
    struct strings pairs = string_split(arena, words, ' ');
    EACH (pair, pairs) {
        const char *equals = strchr(*pair, '=');
        if (equals)
            PUSH(arena, settings,
                 option_of(arena_copy(arena, *pair, (size_t)(equals - *pair)), equals + 1));
    }
    return settings;
}

struct options pinned_settings(struct arena *arena, struct options user_settings)
{
    return options_merge(arena, options_merge(arena, settings_of(arena, tuning), user_settings),
                         settings_of(arena, pins));
}

bool setting_is_pinned(const char *name)
{
    struct arena *arena = arena_new();
    bool pinned = options_find(settings_of(arena, pins), name) != NULL;
    arena_free(arena);
    return pinned;
}
