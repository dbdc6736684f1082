/* A client's JSON text, parsed into memory of its own.
 *
 * jansson's lexer does not check that its buffer has grown, and overruns it or aborts when an
 * allocation fails. Here a failure leaves the parser at once, and nothing leaks because all that it
 * has allocated goes together. That also spares a request its dozens of calls to free(). */
#pragma once

#include "common/buf.h"
#include "common/fault.h"

#include <jansson.h>

struct document {
    json_t *root; /* read only; whatever is to outlive the document must be copied */
    struct block *blocks;
};

/* Returns FAULT_PARSE or FAULT_LIMIT with the cause in `why`. No other thread may be in jansson. */
enum fault document_parse(struct document *document, const char *text, size_t size,
                          struct buf *why);

void document_free(struct document *document);
