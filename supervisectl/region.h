/* Cheap memory for JSON, for a command that reads one large answer and exits. */
#pragma once

/* From now on jansson allocates from one block that is never reused, and from the heap once that
 * is full. Values that exist already stay valid; what json_dumps() gives must not be freed. */
void region_use(void);
