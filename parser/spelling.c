#include "parser/spelling.h"

#include "base/text.h"

#define LONGEST_NAME 48

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Letters added, dropped or changed, and neighbours swapped. */
static size_t slips_between(const char *a, const char *b)
{
    size_t a_size = strnlen(a, LONGEST_NAME), b_size = strnlen(b, LONGEST_NAME);
    size_t slips[LONGEST_NAME + 1][LONGEST_NAME + 1] = {{0}};
    for (size_t i = 0; i <= LONGEST_NAME; i++)
        slips[i][0] = slips[0][i] = i;
    for (size_t i = 1; i <= a_size; i++) {
        for (size_t j = 1; j <= b_size; j++) {
            size_t least = smaller(smaller(slips[i - 1][j], slips[i][j - 1]) + 1,
                                   slips[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
            bool swapped = i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1];
            slips[i][j] = swapped ? smaller(least, slips[i - 2][j - 2] + 1) : least;
        }
    }
    return slips[a_size][b_size];
}

/* As secret_key abbreviates secret_access_key. */
static bool abbreviates(struct strings words, const char *name)
{
    EACH (word, words)
        if (strlen(*word) < 2 || !strstr(name, *word))
            return false;
    return true;
}

const char *spelling_suggest(struct arena *arena, const char *typed, struct strings known)
{
    if (strlen(typed) > LONGEST_NAME)
        return NULL;
    struct strings words = string_split(arena, typed, '_');
    const char *nearest = NULL;
    size_t fewest = SIZE_MAX;
    EACH (name, known) {
        size_t slips = slips_between(typed, *name);
        bool is_close = slips <= 1 + strlen(typed) / 8 || abbreviates(words, *name) ||
                        string_ends_with(typed, arena_printf(arena, "_%s", *name));
        if (is_close && slips < fewest) {
            nearest = *name;
            fewest = slips;
        }
    }
    return nearest;
}

bool spelling_is_near(struct arena *arena, const char *a, const char *b)
{
    size_t a_size = strlen(a), b_size = strlen(b), size = smaller(a_size, b_size);
    size_t allowed = 1 + size / 12, excess = a_size + b_size - 2 * size;
    if (size < 3 || size + excess > LONGEST_NAME || excess > allowed)
        return string_equal_nocase(a, b);
    return slips_between(string_lower(arena, a), string_lower(arena, b)) <= allowed;
}

double seconds_in_unit(struct span unit)
{
    static const struct {
        const char *names;
        double seconds;
    } units[] = {{"ms", 0.001},          {"s sec second seconds", 1}, {"m min minute minutes", 60},
                 {"h hour hours", 3600}, {"d day days", 86400},       {"week weeks", 604800}};
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (word_in(unit, units[i].names))
            return units[i].seconds;
    return 0;
}
