/* jobs/export/pieces.h: divides the staged copy of the rows into folders and files. */
#ifndef JOBS_EXPORT_PIECES_H
#define JOBS_EXPORT_PIECES_H
#include "jobs/export/export.h"

/* The copy has the converted columns and keys, this, and HIDDEN_ROW. */
#define ROW_SIZE HIDDEN_PREFIX "size"

/* One file's rows. */
struct piece {
    const char *below; /* The folder, from the export's. */
    const char *filter;
    int64_t rows;
};

struct pieces {
    struct piece *items;
    size_t count;
};

const char *export_staged_table(const struct exporter *exporter);
/* The template for each key, each followed by ", ". */
const char *export_each_key(const struct exporter *exporter, const char *template);

/* The same at each attempt. It also makes their folders. */
MUST_CHECK enum status export_plan_pieces(struct exporter *exporter, struct pieces *pieces,
                                          struct error *err);
#endif
