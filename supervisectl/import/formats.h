/* The importers. Each returns 0, or -errno with the cause among the writer's notes. */
#pragma once

#include "supervisectl/import/source.h"

int supervisord_import(struct writer *writer, struct source *source);
int procfile_import(struct writer *writer, struct source *source);
