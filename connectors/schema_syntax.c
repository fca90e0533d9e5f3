#include "connectors/schema_syntax.h"

extern const struct schema_syntax bigquery_schema_syntax;

const struct schema_syntax *schema_syntax_of(const char *text)
{
    return bigquery_schema_syntax.recognizes(text) ? &bigquery_schema_syntax : NULL;
}
