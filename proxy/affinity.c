#include "proxy/affinity.h"

#include "base/clock.h"

#include <pthread.h>

#define SLOTS 65536
#define PROBES 8
#define DEFAULT_SESSION_SECONDS 60

struct affinity {
    pthread_mutex_t mutex;
    struct slot {
        uint64_t hash;
        double expires;
        const char *url;
    } slots[SLOTS];
};

struct affinity *affinity_new(struct arena *arena)
{
    struct affinity *affinity = ARENA_NEW(arena, struct affinity);
    pthread_mutex_init(&affinity->mutex, NULL);
    return affinity;
}

static uint64_t hash_of(struct span text)
{
    uint64_t hash = 14695981039346656037ULL; /* FNV-1a */
    for (size_t i = 0; i < text.size; i++)
        hash = (hash ^ (unsigned char)text.data[i]) * 1099511628211ULL;
    return hash;
}

/* The hash's own slot, or else the one to give up for it. */
static struct slot *slot_of(struct affinity *affinity, uint64_t hash)
{
    struct slot *slot = &affinity->slots[hash % SLOTS];
    for (uint64_t i = 1; i < PROBES && slot->hash != hash; i++) {
        struct slot *next = &affinity->slots[(hash + i) % SLOTS];
        if (next->hash == hash || next->expires < slot->expires)
            slot = next;
    }
    return slot;
}

const char *affinity_find(struct affinity *affinity, struct span session_id)
{
    uint64_t hash = hash_of(session_id);
    pthread_mutex_lock(&affinity->mutex);
    struct slot slot = *slot_of(affinity, hash);
    pthread_mutex_unlock(&affinity->mutex);
    return slot.hash == hash && clock_steady() < slot.expires ? slot.url : NULL;
}

void affinity_keep(struct affinity *affinity, struct span session_id, const char *url,
                   double timeout_seconds)
{
    double seconds = timeout_seconds > 0 ? timeout_seconds : DEFAULT_SESSION_SECONDS;
    struct slot kept = {hash_of(session_id), clock_steady() + seconds, url};
    pthread_mutex_lock(&affinity->mutex);
    *slot_of(affinity, kept.hash) = kept;
    pthread_mutex_unlock(&affinity->mutex);
}
