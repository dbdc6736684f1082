/* The methods that change the tree. */
#include "common/json.h"
#include "common/value.h"
#include "control/methods.h"
#include "daemon.h"
#include "unit.h"

#include <errno.h>
#include <string.h>

/* A call that the tree will answer. */
struct verb {
    struct pending pending;
    struct tree_request request;
    json_t *result; /* for success; nullptr for the node's row */
};

static void verb_free(struct verb *verb)
{
    json_decref(verb->result);
    pending_free(&verb->pending);
}

static void on_answer(struct tree_request *request, enum fault fault, const char *message,
                      struct node *node)
{
    struct verb *verb = CONTAINER_OF(request, struct verb, request);
    /* NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): it misreads CONTAINER_OF */
    struct call *call = &verb->pending.call;

    if (fault)
        call_fail(call, fault, message, node ? node_name(node) : nullptr);
    else if (verb->result)
        call_answer(call, json_incref(verb->result));
    else if (node)
        call_answer(call, status_row(node));
    else
        call_fail(call, FAULT_START_FAILED, "it was removed before it could start", nullptr);
    verb_free(verb);
}

static void cancel_verb(struct pending *pending)
{
    struct verb *verb = (struct verb *)pending;

    tree_cancel(&verb->request);
    json_decref(verb->result);
}

/* nullptr stands for FAULT_LIMIT. */
static struct verb *verb_new(struct call *call, json_t *result, struct buf *why)
{
    struct verb *verb = pending_new(call, sizeof *verb, cancel_verb, why);

    if (verb) {
        verb->request.answer = on_answer;
        verb->result = json_incref(result);
        daemon_wake(call->daemon);
    }
    return verb;
}

/* Passes on what the tree said to the verb; after a fault, no answer will come. */
static enum fault verb_sent(struct verb *verb, enum fault fault)
{
    if (fault)
        verb_free(verb);
    return fault;
}

static enum fault named_node(const struct call *call, struct node **node, struct buf *why)
{
    return tree_lookup(call->daemon->tree, call_string(call, "name"), node, why);
}

typedef enum fault tree_verb_fn(struct node *node, struct tree_request *request, struct buf *why);

static enum fault ask_tree(struct call *call, tree_verb_fn *ask, json_t *result, struct buf *why)
{
    struct node *node;
    enum fault fault = named_node(call, &node, why);
    if (fault)
        return fault;

    struct verb *verb = verb_new(call, result, why);
    return verb ? verb_sent(verb, ask(node, &verb->request, why)) : FAULT_LIMIT;
}

/* A start replaces nothing, so `rolling` makes no difference to it. */
enum fault method_start(struct call *call, struct buf *why)
{
    return ask_tree(call, tree_start, json_null(), why);
}

enum fault method_restart(struct call *call, struct buf *why)
{
    return ask_tree(call, call_bool(call, "rolling", false) ? tree_roll : tree_restart, json_null(),
                    why);
}

enum fault method_stop(struct call *call, struct buf *why)
{
    return ask_tree(call, tree_stop, json_null(), why);
}

enum fault method_stop_child(struct call *call, struct buf *why)
{
    if (tree_find(call->daemon->tree, call_string(call, "name")))
        return ask_tree(call, tree_remove, json_true(), why);
    call_answer(call, json_false());
    return FAULT_NONE;
}

enum fault method_start_child(struct call *call, struct buf *why)
{
    static const char *const kinds[] = { [KIND_CHILD] = "child", [KIND_GROUP] = "group", nullptr };
    int kind = KIND_CHILD;
    enum fault fault = call_keyword(call, "kind", kinds, &kind, why);
    if (fault)
        return fault;

    json_t *given = json_object_get(call->params, "spec");
    json_auto_t *keys = json_is_object(given) ? json_incref(given) : json_object();
    if (!keys)
        return call_no_memory(why);

    struct verb *verb = verb_new(call, nullptr, why);
    if (!verb)
        return FAULT_LIMIT;
    return verb_sent(
        verb, daemon_add(call->daemon, call_string(call, "name"), kind, keys, &verb->request, why));
}

enum fault method_scale(struct call *call, struct buf *why)
{
    uint64_t instances = call_integer(call, "instances", 0);
    struct node *node;
    enum fault fault = named_node(call, &node, why);

    if (fault)
        return fault;
    if (instances > MAX_NODES)
        return buf_fail(why, FAULT_LIMIT, "too many instances: the limit is %d nodes", MAX_NODES);

    struct verb *verb = verb_new(call, json_null(), why);
    if (!verb)
        return FAULT_LIMIT;
    return verb_sent(verb, tree_scale(node, (uint32_t)instances, &verb->request, why));
}

static enum fault signal_number(const struct call *call, int *number, struct buf *why)
{
    const json_t *value = json_object_get(call->params, "signal");
    AUTO_BUF struct buf text = {};

    if (json_is_string(value))
        buf_puts(&text, json_string_value(value));
    else
        json_append(&text, value);
    if (text.failed)
        return call_no_memory(why);
    return value_signal(buf_str(&text), number, why) < 0 ? FAULT_INVALID_PARAMS : FAULT_NONE;
}

/* For a group, every process below it is signalled. */
enum fault method_signal(struct call *call, struct buf *why)
{
    struct node *top;
    int number = 0;
    bool reached = false;
    enum fault fault = signal_number(call, &number, why);

    if (fault || (fault = named_node(call, &top, why)))
        return fault;
    for (const struct node *node = top; node; node = tree_next(top, node)) {
        struct node_status status;

        node_status(node, &status);
        int error = status.pid ? proc_signal(unit_of(node)->proc, number) : -ESRCH;
        reached |= !error;
        if (error && error != -ESRCH && !fault)
            fault = buf_fail(why, FAULT_DENIED, "cannot signal %s: %s", node_name(node),
                             strerror(-error));
    }
    if (!fault && !reached)
        fault = buf_fail(why, FAULT_CLOSED, "%s has no process to signal", node_name(top));
    if (!fault)
        call_answer(call, json_null());
    return fault;
}

struct changes {
    json_t *result;
    bool failed;
};

static void note_change(void *context, enum tree_change change, const char *name, const char *key)
{
    static const char *const lists[] = {
        [CHANGE_ADDED] = "added",
        [CHANGE_REMOVED] = "removed",
        [CHANGE_RESTARTED] = "restarted",
        [CHANGE_UPDATED] = "updated",
    };
    struct changes *changes = context;
    json_t *list = json_object_get(changes->result, lists[change]);
    json_t *keys = json_object_get(changes->result, "keys");

    if (json_array_append_new(list, json_string(name)) < 0 ||
        (key && json_object_set_new(keys, name, json_string(key)) < 0))
        changes->failed = true;
}

static void note_warnings(struct changes *changes, const char *report)
{
    json_t *warnings = json_object_get(changes->result, "warnings");

    for (const char *line = report; *line;) {
        size_t length = strcspn(line, "\n");

        if (length && json_array_append_new(warnings, json_text(line, length)) < 0)
            changes->failed = true;
        line += length + (line[length] == '\n');
    }
}

enum fault method_reload(struct call *call, struct buf *why)
{
    json_auto_t *result = json_pack("{s[] s[] s[] s[] s{} s[]}", "added", "removed", "restarted",
                                    "updated", "keys", "warnings");
    struct changes changes = { .result = result };
    struct reload_call reload = { .dry_run = call_bool(call, "dry_run", false),
                                  .change = note_change,
                                  .context = &changes };

    if (!result)
        return call_no_memory(why);
    struct verb *verb = verb_new(call, result, why);
    if (!verb)
        return FAULT_LIMIT;

    reload.request = reload.dry_run ? nullptr : &verb->request;
    enum fault fault = verb_sent(verb, daemon_reload(call->daemon, &reload, why));
    if (fault)
        return fault;
    note_warnings(&changes, buf_str(why));

    if (changes.failed) {
        if (reload.request)
            tree_cancel(reload.request);
        on_answer(&verb->request, FAULT_LIMIT,
                  reload.dry_run ? "out of memory"
                                 : "reloaded, but there was no memory to list the changes",
                  nullptr);
    } else if (reload.dry_run) {
        on_answer(&verb->request, FAULT_NONE, nullptr, nullptr);
    }
    return FAULT_NONE;
}

enum fault method_shutdown(struct call *call, struct buf *why)
{
    static const char *const names[] = { "poweroff", "reboot", "halt", nullptr };
    static const enum power_action actions[] = { POWER_OFF, POWER_REBOOT, POWER_HALT };
    int index = -1;
    enum fault fault = call_keyword(call, "action", names, &index, why);

    if (fault)
        return fault;
    if (index >= 0 && !call->daemon->options.machine)
        return buf_fail(why, FAULT_DENIED,
                        "only the init of a machine can %s it; leave out `action` to stop this "
                        "daemon",
                        names[index]);
    if (index >= 0)
        call->daemon->action = actions[index];
    daemon_shutdown(call->daemon, false);
    call_answer(call, json_null());
    return FAULT_NONE;
}
