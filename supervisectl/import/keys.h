/* The keys of supervisord's sections, as ours. */
#pragma once

#include "supervisectl/import/expand.h"

/* Each returns 0, or -EINVAL with a cause in `why` for which the section's programs must not run.
 */

/* Writes the keys of one child. `scope` has no environment of the program's yet. */
int keys_of_program(struct scope scope, const struct section *section, bool fastcgi,
                    struct buf *why);

/* Writes the keys of [supervisor], and fills in what the programs' scopes share. `section` is
 * [supervisord], or nullptr. */
int keys_of_daemon(struct scope *scope, const struct section *section, struct buf *why);
