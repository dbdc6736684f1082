#include "tree/node.h"

#include "common/text.h"
#include "tree/request.h"
#include "tree/roll.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <string.h>

static int by_name(const void *a, const void *b)
{
    return strcmp(a, b);
}

const char *instance_name(const char *group, uint32_t number, char out[NAME_SIZE])
{
    snprintf(out, NAME_SIZE, "%s/%" PRIu32, group, number);
    return out;
}

static struct node *allocate(struct tree *tree, const char *name, enum kind kind)
{
    size_t size = strlen(name) + 1;
    struct node *node = calloc(1, sizeof *node + size);

    if (!node)
        return nullptr;
    if (kind == KIND_GROUP && !(node->group = calloc(1, sizeof *node->group))) {
        free(node);
        return nullptr;
    }
    memcpy(node->name, name, size);
    node->tree = tree;
    node->since = tree_now(tree);
    node->deadline = NEVER;
    return node;
}

static void deallocate(struct node *node)
{
    if (node->group) {
        members_free(&node->group->members);
        window_clear(&node->group->window);
    }
    free(node->group);
    free(node->detail);
    free(node);
}

static void unlink_node(struct node *node)
{
    tdelete(node->name, &node->tree->names, by_name);
    members_remove(&node->parent->group->members, node);
}

static bool link_node(struct node *node)
{
    struct tree *tree = node->tree;

    if (members_add(&node->parent->group->members, node) < 0)
        return false;
    if (!tsearch(node->name, &tree->names, by_name) ||
        tree->ops->attach(tree->context, node, &node->data, &node->epoch) < 0) {
        unlink_node(node);
        return false;
    }
    return true;
}

static enum fault populate(struct node *group, struct buf *why)
{
    const struct spec *spec = group->spec;
    enum fault fault = FAULT_NONE;
    struct node *member;

    group->group->instances = spec->instance ? spec->instances : 0;
    for (uint32_t i = 0; !fault && i < group->group->instances; i++)
        fault = node_new(group, spec->instance, (int32_t)i, &member, why);
    for (uint32_t i = 0; !fault && i < spec->member_count; i++)
        fault = node_new(group, spec->members[i], -1, &member, why);
    return fault;
}

enum fault node_new(struct node *parent, struct spec *spec, int32_t instance, struct node **made,
                    struct buf *why)
{
    struct tree *tree = parent->tree;
    char room[NAME_SIZE];
    const char *name =
        instance < 0 ? spec->name : instance_name(parent->name, (uint32_t)instance, room);

    if (tree->count > MAX_NODES) /* the root is not counted */
        return buf_fail(why, FAULT_LIMIT, "the tree is at its limit of %d nodes", MAX_NODES);
    if (strlen(name) > MAX_NAME)
        return buf_fail(why, FAULT_LIMIT, "%s is longer than %d bytes", name, MAX_NAME);

    struct node *node = allocate(tree, name, spec->kind);
    if (!node)
        return buf_fail(why, FAULT_LIMIT, "out of memory for %s", name);
    node->parent = parent;
    node->spec = spec;
    node->instance = instance;
    if (!link_node(node)) {
        deallocate(node);
        return buf_fail(why, FAULT_LIMIT, "out of memory for %s", name);
    }
    spec_ref(spec);
    tree->count++;
    tree->shifted = true;

    enum fault fault = node->group ? populate(node, why) : FAULT_NONE;
    if (fault)
        node_free(node);
    else
        *made = node;
    return fault;
}

void node_free(struct node *node)
{
    struct tree *tree = node->tree;
    struct node *member;

    if (node->group) {
        roll_drop(node);
        FOR_EACH_MEMBER(member, node)
            node_free(member);
    }
    if (node->parent->group->rolling == node)
        node->parent->group->rolling = nullptr;
    request_node_removed(node);
    node_set_deadline(node, NEVER);
    tree->ops->detach(tree->context, node);
    unlink_node(node);
    tree->count--;
    tree->shifted = true;
    if (node->launched)
        spec_unref(node->launched);
    spec_unref(node->spec);
    deallocate(node);
}

void node_set_spec(struct node *node, struct spec *spec, bool current)
{
    spec_replace(&node->spec, spec);
    if (current && node->launched)
        spec_replace(&node->launched, spec);
    node->tree->ops->configure(node->tree->context, node, current);
}

void node_set_detail(struct node *node, const char *format, ...)
{
    char *text;
    va_list args;

    va_start(args, format);
    if (vasprintf(&text, format, args) < 0)
        text = nullptr;
    va_end(args);
    free(node->detail);
    node->detail = text;
}

void node_clear_detail(struct node *node)
{
    free(node->detail);
    node->detail = nullptr;
}

void node_set_deadline(struct node *node, nsec_t when)
{
    if (node->deadline != when) {
        node->deadline = when;
        node->tree->ops->set_deadline(node->tree->context, node, when);
    }
}

struct tree *tree_new(struct spec *root, const struct tree_ops *ops, void *context)
{
    AUTO_BUF struct buf why = {};
    struct tree *tree = calloc(1, sizeof *tree);

    if (!tree)
        return nullptr;
    tree->ops = ops;
    tree->context = context;
    TAILQ_INIT(&tree->hopeful);
    TAILQ_INIT(&tree->settled);

    tree->top = allocate(tree, "", KIND_GROUP);
    if (!tree->top || node_new(tree->top, root, -1, &tree->root, &why)) {
        tree_free(tree);
        return nullptr;
    }
    tree->top->phase = PHASE_RUNNING;
    tree->file = spec_ref(root);
    return tree;
}

void tree_free(struct tree *tree)
{
    if (!tree)
        return;
    if (tree->root) {
        request_close_all(tree);
        node_free(tree->root);
        request_answer_settled(tree);
    }
    struct spec *roots[] = { tree->again ? nullptr : tree->next, tree->file };
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        if (roots[i]) {
            tree->ops->release(tree->context, roots[i]);
            spec_unref(roots[i]);
        }
    }
    if (tree->top)
        deallocate(tree->top);
    free(tree);
}

struct node *tree_root(const struct tree *tree)
{
    return tree->root;
}

struct node *tree_find(const struct tree *tree, const char *name)
{
    char trimmed[NAME_SIZE];

    if (strcmp(name, "/") == 0)
        return tree->root;
    name += name[0] == '/';
    size_t size = strlen(name);
    if (size > 1 && size < sizeof trimmed && name[size - 1] == '/') {
        *(char *)mempcpy(trimmed, name, size - 1) = '\0';
        name = trimmed;
    }
    char **found = tfind(name, &tree->names, by_name);
    return found ? CONTAINER_OF(*found, struct node, name) : nullptr;
}

enum fault tree_lookup(const struct tree *tree, const char *name, struct node **node,
                       struct buf *why)
{
    enum { HINT_NODES = 2000 }; /* a miss must not cost more the larger the tree is */
    struct node *found = tree_find(tree, name);

    if (found) {
        *node = found;
        return FAULT_NONE;
    }

    struct suggestion hint = { .word = name };
    const struct node *other = member_from(tree->root, 0);
    for (int i = 0; other && i < HINT_NODES; i++, other = tree_next(tree->root, other)) {
        const char *leaf = strrchr(other->name, '/');

        if (leaf && strcmp(leaf + 1, name) == 0) {
            hint.best = other->name;
            break;
        }
        text_suggest(&hint, other->name);
    }
    buf_printf(why, "no node is named `%.*s`", NAME_SIZE, name);
    if (hint.best)
        buf_printf(why, "; did you mean `%s`?", hint.best);
    return FAULT_UNKNOWN_NAME;
}

struct node *tree_next(const struct node *top, const struct node *node)
{
    struct node *next = node->group ? member_from(node, 0) : nullptr;

    for (; !next && node != top; node = node->parent)
        next = member_from(node->parent, node->index + 1);
    return next;
}

const char *node_name(const struct node *node)
{
    return node->name;
}

struct spec *node_spec(const struct node *node)
{
    return node->spec;
}

struct node *node_parent(const struct node *node)
{
    return node->parent == node->tree->top ? nullptr : node->parent;
}

void *node_data(const struct node *node)
{
    return node->data;
}

uint64_t node_epoch(const struct node *node)
{
    return node->epoch;
}

int32_t node_instance(const struct node *node)
{
    return node->instance;
}
