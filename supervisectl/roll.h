/* A rolling restart, with a line for each step that its events tell of. */
#pragma once

#include "supervisectl/session.h"

/* All zeroes at first. It must be the first member of its peer's state. */
struct roll {
    json_t *arguments; /* of the restart */
    answer_fn *on_answer;
    json_t *members; /* by name: its status row from before the roll, with its `place` */
    json_t *error;   /* that the restart ended with */
    json_int_t subscription;
};

/* Follows the group's events, then calls `restart`. Takes over `arguments`. */
void roll_begin(struct peer *peer, json_t *arguments, answer_fn *on_answer);

/* Prints an event if it is a step of the roll. */
void roll_show(struct peer *peer, const json_t *event);

void roll_free(struct roll *roll);
