/* JSON-RPC 2.0: requests, batches and answers. */
#include "common/json.h"
#include "control/connection.h"
#include "control/document.h"
#include "control/methods.h"

#include <string.h>

/* An id is kept for as long as its call lasts. */
enum { LONGEST_ID = 1024 };

struct batch {
    struct document requests; /* empty once all have been started */
    size_t next;
    size_t holds; /* one for each call in progress, and one for `requests` */
    struct buf answers;
    struct subscriptions held;
};

/* Returns the buffer, with the answer written up to the value of `member`. */
static struct buf *begin_answer(struct buf *out, const json_t *id, const char *member)
{
    buf_puts(out, "{\"jsonrpc\":\"2.0\",\"id\":");
    json_append(out, id);
    buf_puts(out, member);
    return out;
}

static struct buf *answer_buffer(struct call *call)
{
    if (!call->batch)
        return connection_output(call->connection);

    struct buf *answers = &call->batch->answers;
    call->connection->batched -= answers->len;
    buf_putc(answers, answers->len ? ',' : '[');
    return answers;
}

static void end_answer(struct call *call, struct buf *out)
{
    buf_puts(out, call->batch ? "}" : "}\n");
    if (call->batch)
        call->connection->batched += out->len;
}

void call_answer(struct call *call, json_t *result)
{
    if (!result) {
        call_fail(call, FAULT_LIMIT, "out of memory", nullptr);
    } else if (call->id) {
        struct buf *out = begin_answer(answer_buffer(call), call->id, ",\"result\":");

        json_append(out, result);
        end_answer(call, out);
    }
    json_decref(result);
}

void call_answer_text(struct call *call, const char *text, size_t size)
{
    AUTO_BUF struct buf why = {};

    if (!call->id)
        return;
    if (connection_may_hold(call->connection, size, &why)) {
        call_fail(call, FAULT_LIMIT, buf_str(&why), nullptr);
        return;
    }

    struct buf *out = begin_answer(answer_buffer(call), call->id, ",\"result\":");
    buf_add(out, text, size);
    end_answer(call, out);
}

static void add_error(struct buf *out, const json_t *id, enum fault fault, const char *message,
                      const char *node)
{
    size_t size = message ? strlen(message) : 0;

    while (size && message[size - 1] == '\n')
        size--;
    json_t *text = size ? json_text(message, size) : json_string(fault_name(fault));
    json_t *error = json_pack("{si so s{ss ss*}}", "code", fault, "message", text, "data", "name",
                              fault_name(fault), "node", node);
    json_append(begin_answer(out, id, ",\"error\":"), error);
    json_decref(error);
}

void call_fail(struct call *call, enum fault fault, const char *message, const char *node)
{
    if (!call->id)
        return;

    struct buf *out = answer_buffer(call);
    add_error(out, call->id, fault, message, node);
    end_answer(call, out);
}

void rpc_add_refusal(struct buf *out, enum fault fault, const char *message)
{
    add_error(out, json_null(), fault, message, nullptr);
    buf_puts(out, "}\n");
}

enum fault call_no_memory(struct buf *why)
{
    return buf_fail(why, FAULT_LIMIT, "out of memory");
}

static void release_batch(struct connection *connection, struct batch *batch)
{
    if (--batch->holds)
        return;

    struct buf *out = connection_output(connection);
    if (batch->answers.len) {
        buf_add(out, batch->answers.data, batch->answers.len);
        buf_puts(out, "]\n");
    }
    out->failed |= batch->answers.failed;
    connection->batched -= batch->answers.len;
    subscriptions_release(&batch->held);
    buf_free(&batch->answers);
    free(batch);
}

struct subscriptions *rpc_held_streams(const struct call *call)
{
    return call->batch ? &call->batch->held : nullptr;
}

void *pending_new(struct call *call, size_t size, void (*cancel)(struct pending *), struct buf *why)
{
    if (connection_may_open(call->connection, why))
        return nullptr;

    struct pending *pending = calloc(1, size);
    json_t *id = json_copy(call->id);
    if (!pending || (call->id && !id)) {
        free(pending);
        json_decref(id);
        call_no_memory(why);
        return nullptr;
    }
    pending->call = *call;
    pending->call.params = nullptr;
    pending->call.id = id;
    pending->cancel = cancel;
    if (call->batch)
        call->batch->holds++;
    call->connection->open_calls++;
    LIST_INSERT_HEAD(&call->connection->pending, pending, link);
    return pending;
}

void pending_free(struct pending *pending)
{
    struct connection *connection = pending->call.connection;

    LIST_REMOVE(pending, link);
    connection->open_calls--;
    json_decref(pending->call.id);
    if (pending->call.batch)
        release_batch(connection, pending->call.batch);
    control_schedule(connection);
    free(pending);
}

static bool is_id(const json_t *id)
{
    return json_is_string(id) ? json_string_length(id) <= LONGEST_ID
                              : json_is_number(id) || json_is_null(id);
}

/* What keeps a JSON value from being a request, or nullptr. */
static const char *malformation(json_t *request, const json_t *id, const char *method,
                                const json_t *params)
{
    const char *version = json_string_value(json_object_get(request, "jsonrpc"));

    if (!json_is_object(request))
        return "a request must be an object";
    if (!version || strcmp(version, "2.0") != 0)
        return "a request needs \"jsonrpc\": \"2.0\"";
    if (!method)
        return "a request needs a `method`, as a string";
    if (id && !is_id(id))
        return "`id` must be a number, null, or a string of at most 1024 bytes";
    if (params && !json_is_object(params) && !json_is_array(params) && !json_is_null(params))
        return "`params` must be an object or an array";
    /* Otherwise `"param": {"name": ...}` would act on everything. */
    if (json_object_size(request) > 2U + (id != nullptr) + (params != nullptr))
        return "a request may have only `jsonrpc`, `method`, `params` and `id`";
    return nullptr;
}

static void run(struct connection *connection, struct batch *batch, json_t *request)
{
    AUTO_BUF struct buf why = {};
    const char *method = json_string_value(json_object_get(request, "method"));
    json_t *params = json_object_get(request, "params");
    struct call call = {
        .daemon = connection->control->daemon,
        .connection = connection,
        .batch = batch,
        .id = json_object_get(request, "id"),
    };

    const char *flaw = malformation(request, call.id, method, params);
    if (flaw) {
        if (!is_id(call.id))
            call.id = json_null();
        call_fail(&call, FAULT_INVALID_REQUEST, flaw, nullptr);
        return;
    }

    enum fault fault = batch ? connection_may_gather(connection, &why) : FAULT_NONE;
    if (!fault)
        fault = methods_run(&call, method, params, connection->access == ACCESS_FULL, &why);
    if (fault)
        call_fail(&call, fault, buf_str(&why), nullptr);
}

/* Takes over the document, unless it returns a fault. */
static enum fault begin_batch(struct connection *connection, struct document *requests,
                              struct buf *why)
{
    size_t limit = access_allowance(connection->access)->open_calls;

    if (!json_array_size(requests->root))
        return buf_fail(why, FAULT_INVALID_REQUEST, "a batch must not be empty");
    /* Even a refusal is a hundred times the size of the shortest request. */
    if (json_array_size(requests->root) > limit)
        return buf_fail(why, FAULT_LIMIT, "the batch is too long: the limit is %zu calls", limit);
    if (connection_may_gather(connection, why))
        return FAULT_LIMIT;
    if (!(connection->batch = malloc(sizeof *connection->batch)))
        return call_no_memory(why);
    *connection->batch = (struct batch){ .requests = *requests, .holds = 1 };
    TAILQ_INIT(&connection->batch->held);
    *requests = (struct document){};
    return FAULT_NONE;
}

static void end_batch(struct connection *connection)
{
    struct batch *batch = connection->batch;

    connection->batch = nullptr;
    document_free(&batch->requests);
    release_batch(connection, batch);
}

void rpc_continue(struct connection *connection)
{
    struct batch *batch = connection->batch;

    run(connection, batch, json_array_get(batch->requests.root, batch->next++));
    if (batch->next == json_array_size(batch->requests.root))
        end_batch(connection);
}

void rpc_receive(struct connection *connection, const char *line, size_t size)
{
    AUTO_BUF struct buf why = {};
    struct document document = {};
    enum fault fault = document_parse(&document, line, size, &why);

    if (json_is_array(document.root))
        fault = begin_batch(connection, &document, &why);
    else if (!fault)
        run(connection, nullptr, document.root);
    if (fault)
        rpc_add_refusal(connection_output(connection), fault, buf_str(&why));
    document_free(&document);
}

void rpc_abort(struct connection *connection)
{
    for (struct pending *pending = LIST_FIRST(&connection->pending), *next; pending;
         pending = next) {
        next = LIST_NEXT(pending, link);
        pending->cancel(pending);
        if (!connection->deaf)
            call_fail(&pending->call, FAULT_CLOSED, "the daemon is shutting down", nullptr);
        pending_free(pending);
    }
    if (connection->batch)
        end_batch(connection);
}
