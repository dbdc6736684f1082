/* Each tests/unit/test_*.c is one program: it defines add_tests(), and main.c runs them. */
#pragma once

#include <check.h>

void add_tests(TCase *tests);
