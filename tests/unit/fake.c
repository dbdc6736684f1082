#include "tests/unit/fake.h"

#include "config/config.h"

#include <check.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

char fake_context[64];

void fake_fail(const char *condition, const char *format, ...)
{
    AUTO_BUF struct buf text = {};
    va_list args;

    va_start(args, format);
    buf_vprintf(&text, format, args);
    va_end(args);
    ck_abort_msg("%s%.2000s (%s)", fake_context, buf_str(&text), condition);
    abort();
}

struct spec *fake_load(const char *text, const char *const *command)
{
    AUTO_BUF struct buf report = {};
    int fd = memfd_create("tree.ini", 0);
    char path[32];
    struct config config;

    REQUIRE(write(fd, text, strlen(text)) == (ssize_t)strlen(text), "cannot write the file");
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    const struct config_source source = { .file = path, .command = command };
    REQUIRE(config_load(&source, &config, &report) == 0, "%s\n%s", buf_str(&report), text);
    close(fd);

    struct spec *root = spec_ref(config.root);
    config_free(&config);
    return root;
}

static nsec_t now(void *context)
{
    return ((struct fake *)context)->now;
}

static int attach(void *context, struct node *node, void **data, uint64_t *epoch)
{
    struct fake *fake = context;
    struct fake_node *made = calloc(1, sizeof *made);

    fake->nodes = reallocarray(fake->nodes, fake->count + 1, sizeof(struct fake_node *));
    REQUIRE(made && fake->nodes, "out of memory");
    *made = (struct fake_node){ .node = node, .deadline = NEVER };
    *data = fake->nodes[fake->count++] = made;
    if (fake->observer.attach)
        fake->observer.attach(made, epoch);
    return 0;
}

static void detach(void *context, struct node *node)
{
    struct fake *fake = context;
    struct fake_node *gone = fake_of(node);
    size_t at = 0;

    /* `tree` is nullptr while the whole of it is freed. */
    REQUIRE(!gone->launched || !fake->tree, "%s is forgotten while it runs", node_name(node));
    REQUIRE(gone->deadline == NEVER, "%s is freed with a deadline", node_name(node));
    if (fake->observer.detach)
        fake->observer.detach(gone);
    while (fake->nodes[at] != gone)
        at++;
    memmove(fake->nodes + at, fake->nodes + at + 1,
            (--fake->count - at) * sizeof(struct fake_node *));
    if (gone->launched)
        spec_unref(gone->launched);
    free(gone);
}

static void configure(void *, struct node *node, bool current)
{
    struct fake_node *child = fake_of(node);
    const char *key = nullptr;

    if (!current || !child->launched)
        return;
    REQUIRE(spec_compare(child->launched, node_spec(node), &key) != SPEC_RESTART,
            "%s is given a new `%s` while it runs", node_name(node), key);
    spec_unref(child->launched);
    child->launched = spec_ref(node_spec(node));
}

static pid_t spawn(void *context, struct node *node, struct buf *why)
{
    struct fake *fake = context;
    struct fake_node *child = fake_of(node);

    REQUIRE(!child->launched, "a second copy of %s", node_name(node));
    fake->now += fake->spawn_time;
    int error = fake->observer.spawn ? fake->observer.spawn(child) : 0;
    if (error)
        return buf_fail(why, error, "clone: %s", strerror(-error));
    child->launched = spec_ref(node_spec(node));
    child->asked = child->killed = child->lingers = false;
    return ++fake->last_pid;
}

static void stop(void *, struct node *node)
{
    struct fake_node *child = fake_of(node);

    REQUIRE(child->launched && !child->asked, "%s is stopped needlessly", node_name(node));
    child->asked = true;
}

static void kill_all(void *, struct node *node)
{
    struct fake_node *child = fake_of(node);

    REQUIRE(child->launched && child->launched->settings->kill, "%s is killed", node_name(node));
    child->killed = true;
}

static void set_deadline(void *, struct node *node, nsec_t when)
{
    fake_of(node)->deadline = when;
}

static void emit(void *context, struct node *node, const struct tree_event *event)
{
    struct fake *fake = context;

    if (fake->observer.event)
        fake->observer.event(fake_of(node), event);
}

static void release(void *context, struct spec *)
{
    ((struct fake *)context)->roots--;
}

static void finished(void *context, struct outcome outcome)
{
    struct fake *fake = context;

    fake->finishes++;
    fake->outcome = outcome;
}

void fake_start(struct fake *fake, struct spec *root)
{
    static const struct tree_ops ops = { now,      attach,       detach, configure, spawn,   stop,
                                         kill_all, set_deadline, emit,   release,   finished };

    fake->now = 1000 * SEC;
    fake->roots = 1;
    fake->tree = tree_new(root, &ops, fake);
    REQUIRE(fake->tree, "no tree");
    spec_unref(root);
    tree_boot(fake->tree);
}

void fake_free(struct fake *fake)
{
    struct tree *tree = fake->tree;

    fake->tree = nullptr;
    tree_free(tree);
    REQUIRE(fake->count == 0 && fake->roots == 0, "the tree has kept something");
    free(fake->nodes);
    *fake = (struct fake){};
}

enum fault fake_reload(struct fake *fake, struct spec *root, tree_change_fn *report, void *context,
                       struct tree_request *request)
{
    AUTO_BUF struct buf why = {};
    enum fault fault = tree_reload(fake->tree, root, report, context, request, &why);

    fake->roots += !fault;
    spec_unref(root);
    return fault;
}

void fake_exit(struct fake_node *child, int status)
{
    REQUIRE(child->launched, "%s has no process", node_name(child->node));
    spec_unref(child->launched);
    child->launched = nullptr;
    tree_exited(child->node,
                &(struct tree_exit){ .code = MAX(status, 0), .signal = MAX(-status, 0) });
}

struct fake_node *fake_next_deadline(const struct fake *fake)
{
    struct fake_node *next = nullptr;

    for (size_t i = 0; i < fake->count; i++)
        if (fake->nodes[i]->deadline < (next ? next->deadline : NEVER))
            next = fake->nodes[i];
    return next;
}

void fake_expire(struct fake *fake, struct fake_node *node)
{
    fake->now = MAX(fake->now, node->deadline);
    node->deadline = NEVER;
    tree_deadline(node->node);
}

enum state fake_state(const struct node *node)
{
    struct node_status status;

    node_status(node, &status);
    return status.state;
}

void fake_settle(struct fake *fake)
{
    for (bool moved = true; moved;) {
        moved = tree_work(fake->tree, NEVER);
        for (size_t i = 0; i < fake->count; i++) {
            struct fake_node *child = fake->nodes[i];

            if (!child->launched)
                continue;
            if ((child->asked || child->killed) && !child->stubborn)
                fake_exit(child, child->asked ? -SIGTERM : -SIGKILL);
            else if (!child->launched->ready && fake_state(child->node) == STATE_STARTING)
                tree_ready(child->node);
            else
                continue;
            moved = true;
        }
    }
}

void fake_advance(struct fake *fake, nsec_t duration)
{
    nsec_t end = fake->now + duration;

    for (struct fake_node *next; (next = fake_next_deadline(fake)) && next->deadline <= end;) {
        fake_expire(fake, next);
        fake_settle(fake);
    }
    fake->now = MAX(fake->now, end);
}
