/* libev aborts when an allocation fails, so its tables get a reserve to fall back on. */
#pragma once

/* Makes libev use the reserve whenever the heap refuses. Call it before any loop is made. */
void loop_memory_install(void);
