/* The clock that bounds one call of tree_work(). */
#pragma once

#include "tree/node.h"

static inline bool work_has_time(const struct tree *tree)
{
    return tree_now(tree) <= tree->until;
}
