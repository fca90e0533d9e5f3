/* connectors/upload/upload.h: where uploads wait in the state folder. */
#ifndef CONNECTORS_UPLOAD_UPLOAD_H
#define CONNECTORS_UPLOAD_UPLOAD_H
#include "base/arena.h"

/* Deletes the uploads that belong to none of these jobs. */
void upload_sweep(struct arena *arena, const char *state_dir, struct strings unfinished_jobs);
#endif
