#include "supervisectl/branches.h"

#include "supervisectl/view.h"

#include <string.h>
#include <sys/param.h>

enum { DEEPEST = 30 }; /* what `open` has bits for, and more than any tree has */

static uint32_t segments(const json_t *row)
{
    const char *name = view_row_name(row);
    uint32_t count = strcmp(name, "/") != 0;

    for (const char *at = name; *at; at++)
        count += *at == '/' && at != name;
    return count;
}

struct branch *branches_of(const json_t *nodes)
{
    size_t count = json_array_size(nodes);
    struct branch *branches = calloc(count + 1, sizeof *branches);
    uint32_t top = segments(json_array_get(nodes, 0));
    uint32_t open = 0;

    /* From the bottom up, it is known at each row which levels go on below it. */
    for (size_t i = count; branches && i-- > 0;) {
        uint32_t own = segments(json_array_get(nodes, i));
        uint32_t depth = own > top ? MIN(own - top, (uint32_t)DEEPEST) : 0;

        open &= (2U << depth) - 1;
        branches[i] = (struct branch){ depth, open };
        open |= 1U << depth;
    }
    return branches;
}

void branch_draw(struct buf *out, struct branch branch, enum branch_style style)
{
    /* By whether this is the row's own level, then by whether the level goes on. */
    static const char *const pieces[][2][2] = {
        [BRANCH_BLANK] = { { "   ", "   " }, { "   ", "   " } },
        [BRANCH_ASCII] = { { "   ", "|  " }, { "`- ", "|- " } },
        [BRANCH_UNICODE] = { { "   ", "│  " }, { "└─ ", "├─ " } },
    };

    for (uint32_t level = 1; level <= branch.depth; level++)
        buf_puts(out, pieces[style][level == branch.depth][branch.open >> level & 1]);
}
