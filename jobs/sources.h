/* jobs/sources.h: stored sources, and turning a statement's source into a whole one. */
#ifndef JOBS_SOURCES_H
#define JOBS_SOURCES_H
#include "connectors/connector.h"
#include "jobs/request.h"

MUST_CHECK enum status sources_create(struct request *request, struct error *err);
MUST_CHECK enum status sources_drop(struct request *request, struct error *err);
MUST_CHECK enum status sources_show(struct request *request, struct error *err);

/* Checks the statement's options and that user may use a stored source that it names. Opens no
 * connection. Jobs call it at each attempt, so that rotated passwords and withdrawn grants count.
 */
MUST_CHECK enum status sources_resolve(struct gateway *gateway, struct arena *arena,
                                       const char *user, struct statement *statement,
                                       struct source *source, struct error *err);

/* The same for a statement that has been resolved before. It does not change the statement. */
MUST_CHECK enum status sources_refresh(struct gateway *gateway, struct arena *arena,
                                       const char *user, const struct statement *statement,
                                       struct source *source, struct error *err);

/* Takes the source's secrets out of text that is about to be shown or stored. */
const char *source_mask(struct arena *arena, const struct source *source, const char *text);
void source_mask_error(struct arena *arena, const struct source *source, struct error *err);
#endif
