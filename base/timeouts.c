#include "base/timeouts.h"

struct timeouts timeouts = {.silence_seconds = 30, .keepalive_seconds = 50};
