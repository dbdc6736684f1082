/* The supervisor's own publications: what happens in the tree, as lifecycle records. */
#pragma once

#include "registry/registry.h"

/* Publishes for the node that has claimed `target`, if the event is a step in its lifecycle. */
void mirror_event(struct registry *registry, struct target *target, uint64_t epoch, nsec_t time,
                  const struct tree_event *event);
