/* `status`. A large tree is described over several turns, so that supervision goes on meanwhile. */
#include "common/brief.h"
#include "control/connection.h"
#include "control/fields.h"
#include "control/methods.h"
#include "output/output.h"
#include "unit.h"

#include <string.h>

/* A row with `usage` reads files. */
enum { ROWS_PER_TURN = 2048, ROWS_PER_TURN_WITH_USAGE = 256 };

struct row_form {
    bool brief;
    bool usage;
};

struct row_writer {
    struct row_form form;
    json_t *cells; /* of a brief row */
    struct fields row;
    struct fields last_exit;
    struct buf detail;
};

static void row_writer_free(struct row_writer *writer)
{
    json_decref(writer->cells);
    fields_free(&writer->row);
    fields_free(&writer->last_exit);
    buf_free(&writer->detail);
}

#define AUTO_ROW_WRITER __attribute__((cleanup(row_writer_free)))

static void add_usage(struct fields *row, const struct node *node, const struct node_status *status)
{
    const struct unit *unit = unit_of(node);
    struct proc_usage usage = {};
    bool measured = status->pid && proc_usage(unit->proc, &usage) == 0;

    fields_integer(row, "restarts", true, status->restarts);
    fields_integer(row, "give_ups", true, status->give_ups);
    fields_integer(row, "cpu_ms", measured, usage.cpu / MSEC);
    fields_integer(row, "memory_bytes", measured, (int64_t)usage.memory);
    fields_integer(row, "lost_log_bytes", unit->source,
                   unit->source ? (int64_t)source_lost_bytes(unit->source) : 0);
}

/* The fields that only some rows have. */
static void fill_notes(struct row_writer *writer, const struct node *node,
                       const struct node_status *status)
{
    const struct spec *spec = node_spec(node);
    struct fields *row = &writer->row;
    bool is_group = spec->kind == KIND_GROUP;

    fields_string(row, "strategy", is_group ? spec_strategy_name(spec->strategy) : nullptr);
    fields_integer(row, "restarts_in_window", is_group, status->restarts_in_window);
    fields_flag(row, "held", status->held);

    if (status->last_exit.reason)
        fields_outcome(&writer->last_exit, status->last_exit);
    fields_record(row, "last_exit", status->last_exit.reason ? &writer->last_exit : nullptr);

    buf_clear(&writer->detail);
    if (status->state == STATE_STARTING && !unit_of(node)->daemon->may_spawn)
        buf_puts(&writer->detail, "waiting for what a killed daemon left running to stop");
    else
        node_detail(node, &writer->detail);
    fields_string(row, "detail", writer->detail.len ? buf_str(&writer->detail) : nullptr);

    if (writer->form.usage)
        add_usage(row, node, status);
}

static void fill_row(struct row_writer *writer, const struct node *node)
{
    struct fields *row = &writer->row;
    struct node_status status;

    node_status(node, &status);
    fields_string(row, "name", node_name(node));
    fields_string(row, "kind", spec_kind_name(node_spec(node)->kind));
    fields_string(row, "state", tree_state_name(status.state));
    fields_integer(row, "attempts", true, status.attempts);
    fields_integer(row, "epoch", true, (int64_t)node_epoch(node));
    fields_time(row, "since", clock_wall() - status.age);
    fields_integer(row, "age_ms", true, status.age / MSEC);
    fields_integer(row, "pid", status.pid, status.pid);
    fill_notes(writer, node, &status);
}

/* The row in `cells`, or nullptr without memory. */
static json_t *brief_row(struct row_writer *writer, const struct node *node)
{
    json_t *cells = writer->cells = writer->cells ?: json_pack("[sii]", "", 0, 0);
    struct fields *notes = &writer->row;
    struct node_status status;

    node_status(node, &status);
    fields_string(notes, "state",
                  status.state == STATE_RUNNING ? nullptr : tree_state_name(status.state));
    fields_integer(notes, "attempts", status.attempts, status.attempts);
    fill_notes(writer, node, &status);
    json_array_remove(cells, BRIEF_NOTES);
    bool failed = notes->failed ||
                  json_string_set_nocheck(json_array_get(cells, BRIEF_NAME), node_name(node)) ||
                  json_integer_set(json_array_get(cells, BRIEF_PID), status.pid) ||
                  json_integer_set(json_array_get(cells, BRIEF_AGE), status.age / MSEC) ||
                  (json_object_size(notes->object) && json_array_append(cells, notes->object));
    return failed ? nullptr : cells;
}

json_t *status_row(const struct node *node)
{
    AUTO_ROW_WRITER struct row_writer writer = {};

    fill_row(&writer, node);
    return fields_take(&writer.row);
}

static void add_row(struct row_writer *writer, const struct node *node, struct buf *text)
{
    if (writer->form.brief) {
        json_append(text, brief_row(writer, node));
    } else {
        fill_row(writer, node);
        fields_dump(&writer->row, text);
    }
    buf_putc(text, ',');
}

static size_t rows_per_turn(struct row_form form)
{
    return form.usage ? ROWS_PER_TURN_WITH_USAGE : ROWS_PER_TURN;
}

/* `text` has at least one row, and ends in the comma after the last. */
static void answer(struct call *call, struct buf *text)
{
    if (!text->failed) {
        text->len--;
        buf_puts(text, "]}");
    }
    if (text->failed)
        call_answer(call, nullptr);
    else
        call_answer_text(call, text->data, text->len);
}

/* Any of the nodes that are still to come may go in the meantime, so the job's `rest` holds their
 * names, each with its NUL. */
struct status_job {
    struct job job;
    struct row_form form;
    size_t next;
};

static void cancel_job(struct pending *pending)
{
    struct job *job = (struct job *)pending;

    pending->call.connection->job = nullptr;
    buf_free(&job->done);
    buf_free(&job->rest);
}

/* Ends the job if it is done, or has become too costly. */
static void review_job(struct status_job *status)
{
    struct job *job = &status->job;
    struct call *call = &job->pending.call;
    AUTO_BUF struct buf why = {};

    job->done.failed |= job->rest.failed;
    if (job->done.failed || status->next == job->rest.len)
        answer(call, &job->done);
    else if (connection_may_gather(call->connection, &why))
        call_fail(call, FAULT_LIMIT, buf_str(&why), nullptr);
    else
        return;
    cancel_job(&job->pending);
    pending_free(&job->pending);
}

static void resume_job(struct job *job)
{
    struct status_job *status = (struct status_job *)job;
    AUTO_ROW_WRITER struct row_writer writer = { .form = status->form };

    for (size_t rows = rows_per_turn(status->form); rows && status->next < job->rest.len; rows--) {
        const char *name = job->rest.data + status->next;
        const struct node *node = tree_find(job->pending.call.daemon->tree, name);

        status->next += strlen(name) + 1;
        if (node)
            add_row(&writer, node, &job->done);
    }
    review_job(status);
}

enum fault method_status(struct call *call, struct buf *why)
{
    AUTO_ROW_WRITER struct row_writer writer = { .form = { call_bool(call, "brief", false),
                                                           call_bool(call, "usage", false) } };
    AUTO_BUF struct buf text = {};
    const char *name = call_string(call, "name");
    struct node *top;

    enum fault fault = tree_lookup(call->daemon->tree, name ? name : "/", &top, why);
    if (fault)
        return fault;

    const struct node *node = top;
    buf_printf(&text, "{\"instance\":\"%s\",\"nodes\":[", call->connection->control->instance);
    for (size_t rows = rows_per_turn(writer.form); rows && node; rows--) {
        add_row(&writer, node, &text);
        node = tree_next(top, node);
    }
    if (!node) {
        answer(call, &text);
        return FAULT_NONE;
    }

    struct status_job *status = pending_new(call, sizeof *status, cancel_job, why);
    if (!status)
        return FAULT_LIMIT;
    for (; node; node = tree_next(top, node))
        buf_add(&status->job.rest, node_name(node), strlen(node_name(node)) + 1);
    status->form = writer.form;
    status->job.resume = resume_job;
    status->job.done = text;
    text = (struct buf){};
    call->connection->job = &status->job;
    review_job(status);
    return FAULT_NONE;
}
