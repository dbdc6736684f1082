/* Making specs. Functions that allocate return nullptr without memory. */
#pragma once

#include "spec/spec.h"

enum { SUCCESS_CODES_SIZE = 256 / 8 };

extern const struct settings default_settings;

/* A node with every key at its default. It takes a reference to `settings`. */
struct spec *spec_new(const char *name, enum kind kind, const struct settings *settings);

/* A copy of `parent` to change, which keeps `parent` alive. */
struct settings *settings_derive(const struct settings *parent);

const struct settings *settings_ref(const struct settings *settings);
void settings_unref(const struct settings *settings);

/* Whether they would hand the same down. */
bool settings_equal(const struct settings *a, const struct settings *b);

/* Zeroed memory that lasts as long as the spec or settings whose `pieces` this is. */
void *piece_new(struct piece **pieces, size_t size);
char *piece_text(struct piece **pieces, const char *text);
void pieces_free(struct piece *pieces);
