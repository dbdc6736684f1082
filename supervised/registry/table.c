#include "registry/target.h"

#include <string.h>

enum { FIRST_ROUND = 8 };

bool targets_init(struct table *table, uint64_t seed)
{
    *table = (struct table){ .seed = seed, .round = FIRST_ROUND };
    table->buckets = calloc(FIRST_ROUND, sizeof(struct target *));
    return table->buckets != nullptr;
}

void targets_free(struct table *table)
{
    for (size_t i = 0; i < table->round + table->split; i++) {
        for (struct target *target = table->buckets[i], *next; target; target = next) {
            next = target->next_in_bucket;
            free(target);
        }
    }
    free(table->buckets);
}

uint64_t targets_hash(const struct table *table, const char *name)
{
    uint64_t hash = table->seed;

    for (; *name; name++) {
        hash = (hash ^ (unsigned char)*name) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    return hash;
}

static struct target **bucket_of(const struct table *table, const char *name)
{
    uint64_t hash = targets_hash(table, name);
    size_t index = hash & (table->round - 1);

    return &table->buckets[index < table->split ? hash & (2 * table->round - 1) : index];
}

struct target *targets_find(const struct table *table, const char *name)
{
    struct target *target = *bucket_of(table, name);

    while (target && strcmp(target->name, name) != 0)
        target = target->next_in_bucket;
    return target;
}

static void link_target(struct table *table, struct target *target)
{
    struct target **bucket = bucket_of(table, target->name);

    target->next_in_bucket = *bucket;
    *bucket = target;
}

/* Without memory the chains just get longer. */
static void split_one(struct table *table)
{
    if (table->split == 0) {
        struct target **more =
            reallocarray(table->buckets, 2 * table->round, sizeof(struct target *));

        if (!more)
            return;
        table->buckets = more;
    }

    struct target *chain = table->buckets[table->split];
    table->buckets[table->split] = nullptr;
    table->buckets[table->round + table->split] = nullptr;
    if (++table->split == table->round) {
        table->round *= 2;
        table->split = 0;
    }
    for (struct target *next; chain; chain = next) {
        next = chain->next_in_bucket;
        link_target(table, chain);
    }
}

void targets_add(struct table *table, struct target *target)
{
    link_target(table, target);
    if (++table->count > table->round + table->split)
        split_one(table);
}

void targets_remove(struct table *table, struct target *target)
{
    struct target **link = bucket_of(table, target->name);

    while (*link != target)
        link = &(*link)->next_in_bucket;
    *link = target->next_in_bucket;
    table->count--;
}
