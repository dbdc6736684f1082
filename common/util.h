/* Small macros that every part uses. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

static inline void free_pointer(void *address)
{
    free(*(void **)address);
}

/* Frees a local pointer when it leaves its scope. */
#define AUTO_FREE __attribute__((cleanup(free_pointer)))
