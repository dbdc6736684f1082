#include "output/author.h"

#include <string.h>

struct author *author_new(const char *name)
{
    size_t size = strlen(name) + 1;
    struct author *author = calloc(1, sizeof *author + size);

    if (!author)
        return nullptr;
    author->refs = 1;
    TAILQ_INIT(&author->records);
    memcpy(author->name, name, size);
    return author;
}

struct author *author_ref(struct author *author)
{
    author->refs++;
    return author;
}

void author_unref(struct author *author)
{
    if (author && --author->refs == 0)
        free(author);
}

const char *channel_name(enum channel channel)
{
    return channel == CHANNEL_ERR ? "stderr" : "stdout";
}
