#include "supervisectl/region.h"

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

/* Only the pages that are used cost anything. */
static alignas(max_align_t) char block[16 << 20];
static size_t used;

static void *allocate(size_t size)
{
    void *start = block + used;

    if (size >= sizeof block - used)
        return malloc(size);
    used += (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    return start;
}

static void release(void *address)
{
    if ((uintptr_t)address - (uintptr_t)block >= sizeof block)
        free(address);
}

void region_use(void)
{
    json_set_alloc_funcs(allocate, release);
}
