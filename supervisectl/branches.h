/* The lines that join the names of a status into a tree. */
#pragma once

#include "common/json.h"

#include <stdint.h>

struct branch {
    uint32_t depth; /* below the first row */
    uint32_t open;  /* bit N: a later member follows at depth N */
};

enum branch_style { BRANCH_BLANK, BRANCH_ASCII, BRANCH_UNICODE };
enum { BRANCH_WIDTH = 3 }; /* columns for each level */

/* One branch for each of a status's `nodes`, for the caller to free. nullptr without memory. */
struct branch *branches_of(const json_t *nodes);

/* Adds what stands before the row's name. */
void branch_draw(struct buf *out, struct branch branch, enum branch_style style);
