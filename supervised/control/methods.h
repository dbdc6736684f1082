/* The methods of the protocol. Their one table, with their params, is in methods.c. */
#pragma once

#include "control/call.h"

struct node;

/* Checks the params, which may be nullptr, and the caller's rights, then runs the method. */
enum fault methods_run(struct call *call, const char *name, json_t *params, bool may_change,
                       struct buf *why);

/* methods_status.c */
method_fn method_status;

/* A node's row, as `status` gives it; nullptr without memory. */
json_t *status_row(const struct node *node);

/* methods_tree.c */
method_fn method_start, method_restart, method_stop, method_start_child, method_stop_child,
    method_signal, method_scale, method_reload, method_shutdown;

/* methods_events.c */
method_fn method_events;

/* methods_logs.c */
method_fn method_logs;

/* methods_registry.c */
method_fn method_publish, method_query, method_admission, method_remove_target, method_await,
    method_observe, method_observe_activity;
