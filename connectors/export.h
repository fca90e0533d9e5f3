/* connectors/export.h: a source that EXPORT can write to. ClickHouse writes the files, through the
 * table function that the source's function_for gives. */
#ifndef CONNECTORS_EXPORT_H
#define CONNECTORS_EXPORT_H
#include "connectors/files.h"

struct exported_table {
    const char *name;
    struct fields columns; /* Of the files. */
    struct fields keys;    /* Of the folders. */
    const char *format;    /* ClickHouse's name. */
    const char *url;
};

/* The names, types and folders that the readers of exported files expect. No I/O. */
struct export_dialect {
    const char *name;
    const char *(*column_name)(struct arena *arena, const char *name);
    /* The nearest type that they have. Only nanoseconds may not fit it, and only without
     * has_nanoseconds. Times are put in that zone. */
    const struct type *(*type_holding)(struct arena *arena, const struct type *type,
                                       const char *zone, bool has_nanoseconds);
    const char *(*folder_name)(struct arena *arena, const char *key, struct span value);
    const char *(*create_table)(struct arena *arena, const struct exported_table *table);
};

struct export_ops {
    const struct export_dialect *dialect;
    /* name=value words: a write replaces its file, and a listing shows empty files and may find
     * none. */
    const char *settings;
    bool may_lose_ends; /* Of files, on a server without FEATURE_WHOLE_WRITES. */
    /* The location, written as paths are. */
    enum status (*path_of)(struct file_session *session, const char **path, struct error *err);
    /* That path as the readers write it. */
    const char *(*url_of)(struct file_session *session, const char *path);
    /* Optional: makes folders, where the server writes only into ones that exist. */
    enum status (*make_folders)(struct file_session *session, struct strings paths,
                                struct error *err);
};

extern const struct export_dialect hive_dialect;
#endif
