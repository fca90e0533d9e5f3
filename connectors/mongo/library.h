/* connectors/mongo/library.h: sets up libmongoc when it is first needed. */
#ifndef CONNECTORS_MONGO_LIBRARY_H
#define CONNECTORS_MONGO_LIBRARY_H

void mongo_start_library(void); /* Any thread, any number of times. */
#endif
