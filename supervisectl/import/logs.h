/* Where a supervisord program's output goes. */
#pragma once

#include "supervisectl/import/expand.h"

/* Writes `stdout`, `stderr` and the `log-` keys for a program's section. */
void logs_write(const struct scope *scope, const struct section *section);
