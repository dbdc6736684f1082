/* A cache of name hashes. What it has to forget raises a floor for the names that share a set, so
 * an epoch may skip ahead, but is never used twice. */
#include "registry/target.h"

#include <sys/param.h>

enum { SETS = 4096, WAYS = 7 };

struct retired_name {
    uint64_t hash;
    uint64_t epoch;
};

struct retired_set {
    uint64_t floor;
    struct retired_name names[WAYS];
};

void retired_note(struct retired *retired, uint64_t hash, uint64_t epoch)
{
    if (epoch <= retired_recall(retired, hash))
        return;
    if (!retired->sets)
        retired->sets = calloc(SETS, sizeof *retired->sets);
    if (!retired->sets) {
        retired->floor = epoch;
        return;
    }

    struct retired_set *set = &retired->sets[hash % SETS];
    struct retired_name *lowest = set->names;
    for (struct retired_name *name = set->names; name < set->names + WAYS; name++) {
        if (name->hash == hash) {
            name->epoch = epoch;
            return;
        }
        if (name->epoch < lowest->epoch)
            lowest = name;
    }
    set->floor = MAX(set->floor, lowest->epoch);
    *lowest = (struct retired_name){ hash, epoch };
}

uint64_t retired_recall(const struct retired *retired, uint64_t hash)
{
    if (!retired->sets)
        return retired->floor;

    const struct retired_set *set = &retired->sets[hash % SETS];
    uint64_t epoch = MAX(retired->floor, set->floor);
    for (size_t i = 0; i < WAYS; i++)
        if (set->names[i].hash == hash)
            epoch = MAX(epoch, set->names[i].epoch);
    return epoch;
}
