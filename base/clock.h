/* base/clock.h: time in seconds. */
#ifndef BASE_CLOCK_H
#define BASE_CLOCK_H
#include <time.h>

double clock_steady(void); /* For durations and deadlines. */
double clock_wall(void);   /* Since 1970. */
void clock_sleep(double seconds);
struct timespec clock_timespec(double seconds);
#endif
