/* One of supervisord's programs, as a child, its instances, or a group of numbered children. */
#pragma once

#include "supervisectl/import/expand.h"

/* Writes a [program:] or [fcgi-program:] section below `parent`, which is nullptr for the root.
 * `scope` names the program and its group. One that cannot run becomes comments. */
void program_write(struct scope scope, struct section *section, const char *parent);
