/* Every kind of source. A connector's folder defines its table; this file only lists it. */
#include "connectors/connector.h"

#include "base/text.h"

#define CONNECTORS(X) X(s3) X(gcs) X(file) X(url) X(upload) X(hdfs) X(hive) X(bigquery) X(mongo)

#define X(kind) extern const struct connector kind##_connector;
CONNECTORS(X)
#undef X

const struct connector *connector_find(const char *kind)
{
#define X(name) &name##_connector,
    const struct connector *const connectors[] = {CONNECTORS(X)};
#undef X
    for (size_t i = 0; i < COUNT_OF(connectors); i++)
        if (string_equal_nocase(kind, connectors[i]->kind) ||
            string_equal_nocase(kind, connectors[i]->alias))
            return connectors[i];
    return NULL;
}
