/* The one table of methods, and the checks that its rows drive. */
#include "control/methods.h"

#include "common/text.h"
#include "common/value.h"
#include "control/subscription.h"
#include "spec/spec.h"

#include <string.h>

/* Leaves a node room to count on from any epoch that a client has given its name. */
#define LARGEST_INTEGER 9000000000000000000

enum type { TYPE_NAME, TYPE_STRING, TYPE_INTEGER, TYPE_BOOL, TYPE_OBJECT, TYPE_SIGNAL };
enum need { OPTIONAL, REQUIRED };
enum effect { READS, CHANGES };
enum { MAX_PARAMS = 4 };

struct param {
    const char *name;
    enum type type;
    enum need need;
};

struct method {
    const char *name;
    method_fn *run;
    enum effect effect;
    struct param params[MAX_PARAMS + 1];
};

static enum fault method_unsubscribe(struct call *call, struct buf *why)
{
    return subscription_cancel(call, STREAM_KINDS, why);
}

static enum fault method_unobserve(struct call *call, struct buf *why)
{
    return subscription_cancel(call, STREAM_LIFECYCLE, why);
}

static enum fault method_unobserve_activity(struct call *call, struct buf *why)
{
    return subscription_cancel(call, STREAM_ACTIVITY, why);
}

/* clang-format off */
#define NAME        { "name", TYPE_NAME, REQUIRED }
#define ANY_NAME    { "name", TYPE_NAME, OPTIONAL }
#define EPOCH       { "epoch", TYPE_INTEGER, OPTIONAL }
#define HANDLE      { "subscription", TYPE_INTEGER, REQUIRED }
#define FLAG(name)  { name, TYPE_BOOL, OPTIONAL }
#define COUNT(name) { name, TYPE_INTEGER, OPTIONAL }

static const struct method methods[] = {
    { "publish", method_publish, CHANGES, { NAME, { "event", TYPE_STRING, REQUIRED }, EPOCH } },
    { "admission", method_admission, READS, { NAME, EPOCH } },
    { "query", method_query, READS, { NAME } },
    { "await", method_await, READS, { NAME, EPOCH, COUNT("timeout_ms") } },
    { "observe", method_observe, READS, { NAME, EPOCH } },
    { "unobserve", method_unobserve, READS, { HANDLE } },
    { "observe-activity", method_observe_activity, READS, { EPOCH } },
    { "unobserve-activity", method_unobserve_activity, READS, { HANDLE } },
    { "remove-target", method_remove_target, CHANGES, { NAME } },

    { "status", method_status, READS, { ANY_NAME, FLAG("usage"), FLAG("brief") } },
    { "start", method_start, CHANGES, { NAME, FLAG("rolling") } },
    { "restart", method_restart, CHANGES, { NAME, FLAG("rolling") } },
    { "stop", method_stop, CHANGES, { NAME } },
    { "start-child", method_start_child, CHANGES,
      { NAME, { "kind", TYPE_STRING, OPTIONAL }, { "spec", TYPE_OBJECT, OPTIONAL } } },
    { "stop-child", method_stop_child, CHANGES, { NAME } },
    { "signal", method_signal, CHANGES, { NAME, { "signal", TYPE_SIGNAL, REQUIRED } } },
    { "scale", method_scale, CHANGES, { NAME, { "instances", TYPE_INTEGER, REQUIRED } } },
    { "reload", method_reload, CHANGES, { FLAG("dry_run") } },
    { "shutdown", method_shutdown, CHANGES, { { "action", TYPE_STRING, OPTIONAL } } },

    { "events", method_events, READS, { ANY_NAME, COUNT("since"), FLAG("follow") } },
    { "logs", method_logs, READS, { ANY_NAME, COUNT("lines"), FLAG("follow"), COUNT("from") } },
    { "unsubscribe", method_unsubscribe, READS, { HANDLE } },
};
/* clang-format on */

const char *call_string(const struct call *call, const char *name)
{
    return json_string_value(json_object_get(call->params, name));
}

uint64_t call_integer(const struct call *call, const char *name, uint64_t absent)
{
    const json_t *value = json_object_get(call->params, name);

    return json_is_integer(value) ? (uint64_t)json_integer_value(value) : absent;
}

bool call_bool(const struct call *call, const char *name, bool absent)
{
    const json_t *value = json_object_get(call->params, name);

    return json_is_boolean(value) ? json_is_true(value) : absent;
}

enum fault call_keyword(const struct call *call, const char *name, const char *const *keywords,
                        int *index, struct buf *why)
{
    const char *text = call_string(call, name);
    AUTO_BUF struct buf cause = {};

    if (text && value_keyword(text, keywords, index, &cause) < 0)
        return buf_fail(why, FAULT_INVALID_PARAMS, "%s: %s", name, buf_str(&cause));
    return FAULT_NONE;
}

/* What the value should have been, or nullptr if it is that. */
static const char *mismatch(enum type type, const json_t *value)
{
    switch (type) {
    case TYPE_NAME:
        return json_string_length(value) ? nullptr : "a string that is not empty";
    case TYPE_STRING:
        return json_is_string(value) ? nullptr : "a string";
    case TYPE_INTEGER:
        return json_is_integer(value) && json_integer_value(value) >= 0 &&
                       json_integer_value(value) <= LARGEST_INTEGER
                   ? nullptr
                   : "a whole number from 0 to 9e18";
    case TYPE_BOOL:
        return json_is_boolean(value) ? nullptr : "true or false";
    case TYPE_OBJECT:
        return json_is_object(value) ? nullptr : "an object";
    case TYPE_SIGNAL:
        return json_is_string(value) || json_is_integer(value) ? nullptr : "a name or a number";
    }
    return nullptr;
}

static enum fault unknown_param(const struct method *method, const char *name, struct buf *why)
{
    struct suggestion suggestion = { .word = name };

    buf_printf(why, "`%s` has no param `%.64s`; ", method->name, name);
    for (const struct param *param = method->params; param->name; param++)
        text_suggest(&suggestion, param->name);
    if (suggestion.best)
        return buf_fail(why, FAULT_INVALID_PARAMS, "did you mean `%s`?", suggestion.best);
    for (const struct param *param = method->params; param->name; param++)
        buf_printf(why, "%s `%s`", param == method->params ? "it takes" : ",", param->name);
    return FAULT_INVALID_PARAMS;
}

/* A param that is null counts as not given. */
static enum fault check_params(const struct method *method, json_t *params, struct buf *why)
{
    bool given[MAX_PARAMS] = {};
    const char *name;
    json_t *value;

    json_object_foreach(params, name, value) {
        const struct param *param = method->params;

        while (param->name && strcmp(param->name, name) != 0)
            param++;
        if (!param->name)
            return unknown_param(method, name, why);
        if (json_is_null(value))
            continue;

        const char *wanted = mismatch(param->type, value);
        if (wanted)
            return buf_fail(why, FAULT_INVALID_PARAMS, "`%s` must be %s", name, wanted);
        if (param->type == TYPE_NAME && json_string_length(value) > MAX_NAME)
            return buf_fail(why, FAULT_LIMIT, "the name is too long: the limit is %d bytes",
                            MAX_NAME);
        given[param - method->params] = true;
    }
    for (size_t i = 0; i < MAX_PARAMS; i++)
        if (method->params[i].need == REQUIRED && !given[i])
            return buf_fail(why, FAULT_INVALID_PARAMS, "`%s` needs the param `%s`", method->name,
                            method->params[i].name);
    return FAULT_NONE;
}

/* Params by position come in the order of the method's row. */
static enum fault name_params(const struct method *method, const json_t *list, json_t *named,
                              struct buf *why)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!method->params[i].name)
            return buf_fail(why, FAULT_INVALID_PARAMS, "too many params: `%s` takes %zu",
                            method->name, i);
        if (json_object_set(named, method->params[i].name, json_array_get(list, i)) < 0)
            return call_no_memory(why);
    }
    return FAULT_NONE;
}

static const struct method *find_method(const char *name, struct buf *why)
{
    struct suggestion suggestion = { .word = name };

    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (strcmp(methods[i].name, name) == 0)
            return &methods[i];

    for (size_t i = 0; i < COUNT_OF(methods); i++)
        text_suggest(&suggestion, methods[i].name);
    buf_printf(why, "there is no method `%.64s`", name);
    if (suggestion.best)
        buf_printf(why, "; did you mean `%s`?", suggestion.best);
    return nullptr;
}

enum fault methods_run(struct call *call, const char *name, json_t *params, bool may_change,
                       struct buf *why)
{
    const struct method *method = find_method(name, why);
    json_auto_t *named = nullptr;
    enum fault fault = FAULT_NONE;

    if (!method)
        return FAULT_UNKNOWN_METHOD;
    if (method->effect == CHANGES && !may_change)
        return buf_fail(why, FAULT_DENIED, "a member of the viewer-group may not call `%s`", name);

    if (json_is_array(params)) {
        named = json_object();
        fault = name_params(method, params, named, why);
    }
    call->params = named ? named : params;
    if (!fault)
        fault = check_params(method, call->params, why);
    return fault ? fault : method->run(call, why);
}
