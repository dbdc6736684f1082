#include "host/loop_memory.h"

#include <ev.h>
#include <malloc.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* A block's size is in the cell before it. */
union cell {
    size_t size;
    max_align_t alignment;
};

/* The pages cost nothing until they are used. A table that has to grow again tries the heap first,
 * and once the last one has left, the reserve is whole again. */
static union cell reserve[(8 << 20) / sizeof(union cell)];
static size_t cells_used;
static size_t blocks_held;

static bool is_in_reserve(const void *block)
{
    return (uintptr_t)block - (uintptr_t)reserve < sizeof reserve;
}

static void *take_from_reserve(size_t size)
{
    size_t cells = 1 + (size + sizeof *reserve - 1) / sizeof *reserve;

    if (cells > sizeof reserve / sizeof *reserve - cells_used)
        return nullptr;

    union cell *header = &reserve[cells_used];
    header->size = size;
    cells_used += cells;
    blocks_held++;
    return header + 1;
}

static void release(void *block)
{
    if (!is_in_reserve(block))
        free(block);
    else if (--blocks_held == 0)
        cells_used = 0;
}

static void *reallocate(void *block, long wanted)
{
    size_t size = (size_t)wanted;

    if (size == 0) {
        release(block);
        return nullptr;
    }

    bool reserved = is_in_reserve(block);
    size_t old_size = reserved ? ((union cell *)block)[-1].size : malloc_usable_size(block);
    void *moved = reserved ? malloc(size) : realloc(block, size);

    if (moved && !reserved)
        return moved;
    if (!moved)
        moved = take_from_reserve(size);
    if (moved && block) {
        memcpy(moved, block, old_size < size ? old_size : size);
        release(block);
    }
    return moved;
}

void loop_memory_install(void)
{
    ev_set_allocator(reallocate);
}
