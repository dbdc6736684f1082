/* How a session reports what its daemons say. */
#include "supervisectl/session.h"

#include "supervisectl/view.h"

#include <sys/param.h>

void peer_fail(struct peer *peer, enum exit_code code)
{
    peer->code = MAX(peer->code, code);
}

void peer_complain(struct peer *peer, const char *message)
{
    if (!view_print(&peer->session->out))
        peer_fail(peer, EXIT_REFUSED);
    view_complain(peer->host, "%s", message);
}

bool peer_refused(struct peer *peer, const struct answer *answer)
{
    if (!answer->error)
        return false;
    peer_complain(peer, view_string(answer->error, "message"));
    peer_fail(peer, link_error_code(answer->error));
    return true;
}

void peer_mark(const struct peer *peer, json_t *record)
{
    if (peer->host)
        json_object_set_new(record, "host", json_string(peer->host));
}

void peer_print_json(struct peer *peer, json_t *value)
{
    bool wrap = peer->session->peer_count > 1 && !json_is_object(value);
    json_t *record = wrap ? json_pack("{sO}", "result", value) : json_incref(value);

    peer_mark(peer, record);
    json_append_inert(&peer->session->out, record);
    buf_putc(&peer->session->out, '\n');
    json_decref(record);
}

struct buf *peer_line(struct peer *peer)
{
    if (peer->session->peer_count > 1)
        buf_printf(&peer->session->out, "%s: ", peer->host);
    return &peer->session->out;
}

bool peer_report(struct peer *peer, const struct answer *answer)
{
    bool json = peer->session->request->options.json;

    if (peer_refused(peer, answer))
        return false;
    if (json)
        peer_print_json(peer, answer->result);
    return !json;
}

void peer_print_row(struct peer *peer, const json_t *row)
{
    struct buf *out = peer_line(peer);
    const char *detail = view_string(view_notes(row), "detail");

    view_text(out, view_row_name(row), PLAIN);
    buf_puts(out, " is ");
    view_text(out, view_state(view_notes(row)), PLAIN);
    if (view_row_pid(row))
        buf_printf(out, ", pid %lld", view_row_pid(row));
    buf_puts(out, *detail ? ": " : "");
    view_text(out, detail, PLAIN);
    buf_putc(out, '\n');
}
