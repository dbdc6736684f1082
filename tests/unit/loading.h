/* Loading configuration text in a scratch folder, which is the working directory meanwhile. */
#pragma once

#include "config/config.h"
#include "tests/unit/unit.h"

#include <string.h>

#define ck_assert_holds(text, part)                                                                \
    do {                                                                                           \
        const char *whole_ = (text);                                                               \
        ck_assert_msg(strstr(whole_, part), "no `%s` in: %.2000s", part, whole_);                  \
    } while (0)

/* Gives each test its folder, and frees what the functions below returned. */
void loading_fixture(TCase *tests);

void write_file(const char *name, const char *text);

/* The whole path of a name in the folder. */
const char *in_folder(const char *name);

/* The root of text that must load. */
struct spec *loaded(const char *text);

/* The errors of text that must not load. */
const char *refused(const char *text);

/* What the last load reported. */
const char *last_report(void);

/* The child `c`, with `command = x` unless `keys` has one. */
struct spec *child_with(const char *keys);

/* The spec of that name at or below `top`; it must exist. */
struct spec *named(struct spec *top, const char *name);
