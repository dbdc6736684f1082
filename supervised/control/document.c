#include "control/document.h"

#include <setjmp.h>
#include <sys/param.h>

enum { BLOCK_SIZE = 4000 };

struct block {
    struct block *older;
    size_t size;
    size_t used;
    alignas(max_align_t) char bytes[];
};

/* jansson gives an allocator no context. */
static struct block *blocks;
static jmp_buf no_memory;

static void *allocate(size_t size)
{
    size = roundup(size, alignof(max_align_t));
    if (!blocks || blocks->size - blocks->used < size) {
        size_t room = MAX(size, (size_t)BLOCK_SIZE);
        struct block *block = malloc(sizeof *block + room);

        if (!block)
            longjmp(no_memory, 1);
        *block = (struct block){ .older = blocks, .size = room };
        blocks = block;
    }
    blocks->used += size;
    return blocks->bytes + blocks->used - size;
}

static void keep(void *)
{
}

static enum fault load(json_t **root, const char *text, size_t size, struct buf *why)
{
    json_error_t error;

    if (setjmp(no_memory))
        return buf_fail(why, FAULT_LIMIT, "out of memory");
    *root = json_loadb(text, size, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &error);
    if (!*root)
        return buf_fail(why, FAULT_PARSE, "not JSON, at byte %d: %s", error.position, error.text);
    return FAULT_NONE;
}

enum fault document_parse(struct document *document, const char *text, size_t size, struct buf *why)
{
    struct document parsed = {};

    json_set_alloc_funcs(allocate, keep);
    enum fault fault = load(&parsed.root, text, size, why);
    json_set_alloc_funcs(malloc, free);
    parsed.blocks = blocks;
    blocks = nullptr;

    if (fault)
        document_free(&parsed);
    else
        *document = parsed;
    return fault;
}

void document_free(struct document *document)
{
    for (struct block *block = document->blocks, *older; block; block = older) {
        older = block->older;
        free(block);
    }
    *document = (struct document){};
}
