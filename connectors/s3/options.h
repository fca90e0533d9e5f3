/* connectors/s3/options.h: the options of sources that read a bucket. */
#ifndef CONNECTORS_S3_OPTIONS_H
#define CONNECTORS_S3_OPTIONS_H
#include "connectors/options.h"

extern const struct option_definition bucket_options[];
extern const struct option_definition aws_options[]; /* Those that only AWS knows. */
#endif
