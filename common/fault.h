/* The protocol's errors. A function that can refuse a request returns one, or FAULT_NONE. */
#pragma once

enum fault {
    FAULT_NONE = 0,

    FAULT_PARSE = -32700,
    FAULT_INVALID_REQUEST = -32600,
    FAULT_UNKNOWN_METHOD = -32601,
    FAULT_INVALID_PARAMS = -32602,

    FAULT_INVALID_SPEC = 5090,
    FAULT_DUPLICATE_CHILD = 5091,
    FAULT_UNKNOWN_NAME = 5092,
    FAULT_CLOSED = 5093,
    FAULT_RESTART_INTENSITY = 5094,
    FAULT_START_FAILED = 5100,
    FAULT_DENIED = 5101,
    FAULT_LIMIT = 5102, /* also: out of memory or descriptors */
    FAULT_INVALID_TRANSITION = 5103,
    FAULT_EPOCH_SUPERSEDED = 5104,
    FAULT_TIMEOUT = 5105,
    FAULT_UNKNOWN_SUBSCRIPTION = 5106,
};

/* The error's `data.name`, such as "unknown-name". */
const char *fault_name(enum fault fault);
