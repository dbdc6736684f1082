#include "tree/members.h"

#include "tree/node.h"

#include <errno.h>
#include <string.h>

enum { WORD = 64 };

static uint32_t words_for(uint32_t count)
{
    return (count + WORD - 1) / WORD;
}

static void flip(struct members *members, uint32_t index, unsigned marks, int change)
{
    for (; marks; marks &= marks - 1) {
        int which = __builtin_ctz(marks);

        members->map[index / WORD][which] ^= UINT64_C(1) << index % WORD;
        members->marked[which] += (uint32_t)change;
    }
}

void mark(struct node *node, unsigned marks)
{
    if (node->parent)
        flip(&node->parent->group->members, node->index, marks & ~node->marks, 1);
    node->marks |= marks;
}

void unmark(struct node *node, unsigned marks)
{
    if (node->parent)
        flip(&node->parent->group->members, node->index, marks & node->marks, -1);
    node->marks &= ~marks;
}

void mark_upward(struct node *node, enum mark one)
{
    for (; node; node = node->parent)
        mark(node, one);
}

/* Closes the holes, and makes numbers and map agree with the order of the array. */
static void renumber(struct members *members)
{
    uint32_t count = 0;

    memset(members->map, 0, words_for(members->used) * sizeof *members->map);
    memset(members->marked, 0, sizeof members->marked);
    for (uint32_t i = 0; i < members->used; i++) {
        struct node *node = members->nodes[i];

        if (node) {
            node->index = count;
            members->nodes[count++] = node;
            flip(members, node->index, node->marks, 1);
        }
    }
    members->used = count;
    members->holes = 0;
}

static int grow(struct members *members)
{
    uint32_t capacity = members->capacity ? members->capacity * 2 : 4;
    uint32_t had = words_for(members->capacity);
    uint32_t words = words_for(capacity);

    struct node **nodes = reallocarray(members->nodes, capacity, sizeof(struct node *));
    if (!nodes)
        return -ENOMEM;
    members->nodes = nodes;

    uint64_t (*map)[MARK_COUNT] = reallocarray(members->map, words, sizeof *map);
    if (!map)
        return -ENOMEM;
    memset(map + had, 0, (words - had) * sizeof *map);
    members->map = map;
    members->capacity = capacity;
    return 0;
}

int members_add(struct members *members, struct node *node)
{
    if (members->holes > members->used / 2)
        renumber(members);
    if (members->used == members->capacity && grow(members) < 0)
        return -ENOMEM;
    node->index = members->used++;
    members->nodes[node->index] = node;
    return 0;
}

void members_remove(struct members *members, struct node *node)
{
    unmark(node, node->marks);
    members->nodes[node->index] = nullptr;
    members->holes++;
}

static uint64_t place(const struct node *node)
{
    return (uint64_t)(node->rank ? node->rank : UINT32_MAX) << 32 | node->index;
}

static int by_place(const void *a, const void *b)
{
    uint64_t left = place(*(struct node *const *)a);
    uint64_t right = place(*(struct node *const *)b);

    return (left > right) - (left < right);
}

void members_arrange(struct members *members)
{
    bool sorted = true;

    if (members->holes)
        renumber(members);
    for (uint32_t i = 1; sorted && i < members->used; i++)
        sorted = place(members->nodes[i - 1]) < place(members->nodes[i]);
    if (!sorted) {
        qsort(members->nodes, members->used, sizeof(struct node *), by_place);
        renumber(members);
    }
    for (uint32_t i = 0; i < members->used; i++)
        members->nodes[i]->rank = 0;
}

void members_free(struct members *members)
{
    free(members->nodes);
    free(members->map);
}

bool any_marked(const struct node *group, unsigned marks)
{
    for (; marks; marks &= marks - 1)
        if (group->group->members.marked[__builtin_ctz(marks)])
            return true;
    return false;
}

struct node *member_from(const struct node *group, uint32_t from)
{
    const struct members *members = &group->group->members;

    for (; from < members->used; from++)
        if (members->nodes[from])
            return members->nodes[from];
    return nullptr;
}

static uint64_t bearers(const uint64_t word[MARK_COUNT], unsigned marks)
{
    uint64_t bits = 0;

    for (; marks; marks &= marks - 1)
        bits |= word[__builtin_ctz(marks)];
    return bits;
}

struct node *marked_from(const struct node *group, uint32_t from, unsigned any, unsigned none)
{
    const struct members *members = &group->group->members;
    uint32_t words = any_marked(group, any) ? words_for(members->used) : 0;
    uint64_t range = UINT64_MAX << from % WORD;

    for (uint32_t i = from / WORD; i < words; i++, range = UINT64_MAX) {
        uint64_t bits = range & bearers(members->map[i], any);

        if (bits && (bits &= ~bearers(members->map[i], none)))
            return members->nodes[i * WORD + (uint32_t)__builtin_ctzll(bits)];
    }
    return nullptr;
}

struct node *last_marked(const struct node *group, unsigned any, unsigned none)
{
    const struct members *members = &group->group->members;

    for (uint32_t i = any_marked(group, any) ? words_for(members->used) : 0; i-- > 0;) {
        uint64_t bits = bearers(members->map[i], any);

        if (bits && (bits &= ~bearers(members->map[i], none)))
            return members->nodes[i * WORD + WORD - 1 - (uint32_t)__builtin_clzll(bits)];
    }
    return nullptr;
}
