#include "common/fault.h"

#include "common/util.h"

const char *fault_name(enum fault fault)
{
    static const struct {
        enum fault fault;
        const char *name;
    } names[] = {
        { FAULT_PARSE, "parse-error" },
        { FAULT_INVALID_REQUEST, "invalid-request" },
        { FAULT_UNKNOWN_METHOD, "method-not-found" },
        { FAULT_INVALID_PARAMS, "invalid-params" },
        { FAULT_INVALID_SPEC, "invalid-spec" },
        { FAULT_DUPLICATE_CHILD, "duplicate-child" },
        { FAULT_UNKNOWN_NAME, "unknown-name" },
        { FAULT_CLOSED, "closed" },
        { FAULT_RESTART_INTENSITY, "restart-intensity" },
        { FAULT_START_FAILED, "start-failed" },
        { FAULT_DENIED, "denied" },
        { FAULT_LIMIT, "limit" },
        { FAULT_INVALID_TRANSITION, "invalid-transition" },
        { FAULT_EPOCH_SUPERSEDED, "epoch-superseded" },
        { FAULT_TIMEOUT, "timeout" },
        { FAULT_UNKNOWN_SUBSCRIPTION, "unknown-subscription" },
    };

    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (names[i].fault == fault)
            return names[i].name;
    return "unknown";
}
