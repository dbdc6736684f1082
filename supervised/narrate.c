#include "narrate.h"

#include "log.h"

static void add_exit(const struct node *node, const struct tree_event *event, struct buf *text)
{
    const struct spec *spec = node_spec(node);

    if (event->gave_up || event->outcome.reason == REASON_CANCELLED)
        return;
    if (spec->kind == KIND_GROUP) {
        if (event->detail)
            buf_printf(text, "has ended: %s", event->detail);
        return;
    }
    /* The daemon's own COMMAND speaks for itself, by its output and its exit code. */
    if (!spec->foreground || event->detail)
        tree_add_ending(text, event->outcome, event->detail);
}

static void add_news(const struct node *node, const struct tree_event *event, struct buf *text)
{
    switch (event->type) {
    case TREE_EXITED:
        add_exit(node, event, text);
        break;
    case TREE_RESTARTED:
        if (event->pid)
            buf_printf(text, "restarted, pid %d", event->pid);
        else if (node_spec(node)->kind == KIND_GROUP)
            buf_puts(text, "restarted");
        break;
    case TREE_STOP_IS_SLOW:
        buf_puts(text, "has not stopped yet; waiting for it");
        if (event->duration != NEVER) {
            buf_puts(text, " for up to ");
            clock_add_duration(text, event->duration);
        }
        break;
    case TREE_KILLED:
        buf_puts(text, "has not stopped in time; sending KILL");
        break;
    case TREE_ABANDONED:
        buf_puts(text, "has outlived its stop and is abandoned");
        break;
    case TREE_GAVE_UP:
        buf_puts(text, event->detail ? event->detail : "gave up");
        break;
    case TREE_STARTED:
    case TREE_READY:
    case TREE_STOPPING:
        break;
    }
}

void narrate_event(const struct node *node, const struct tree_event *event)
{
    AUTO_BUF struct buf text = {};

    add_news(node, event, &text);
    if (text.len)
        log_message("%s %s", node_parent(node) ? node_name(node) : "the root", buf_str(&text));
}

void narrate_change(enum tree_change change, const char *name, const char *key)
{
    static const char *const verbs[] = {
        [CHANGE_ADDED] = "adds",
        [CHANGE_REMOVED] = "removes",
        [CHANGE_RESTARTED] = "restarts",
        [CHANGE_UPDATED] = "updates",
    };

    if (key)
        log_message("reload %s %s (%s)", verbs[change], name, key);
    else
        log_message("reload %s %s", verbs[change], name);
}
