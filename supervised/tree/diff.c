#include "tree/diff.h"

#include <string.h>

uint32_t diff_wanted_count(const struct node *group, const struct spec *spec)
{
    if (!spec->instance)
        return spec->member_count;
    if (group && group->spec->instance && group->spec->instances == spec->instances)
        return group->group->instances;
    return spec->instances;
}

void diff_wanted(const struct node *group, const struct spec *spec, uint32_t i,
                 struct wanted *wanted)
{
    wanted->spec = spec->instance ? spec->instance : spec->members[i];
    wanted->instance = spec->instance ? (int32_t)i : -1;
    wanted->name = spec->instance ? instance_name(spec->name, i, wanted->room) : wanted->spec->name;
    wanted->node = nullptr;
    if (!group)
        return;

    /* Most members are where they were, which saves the search. */
    const struct members *members = &group->group->members;
    struct node *same_place = i < members->used ? members->nodes[i] : nullptr;
    wanted->node = same_place && strcmp(same_place->name, wanted->name) == 0
                       ? same_place
                       : tree_find(group->tree, wanted->name);
}

bool diff_matches(const struct wanted *wanted)
{
    const struct node *node = wanted->node;

    return node && !has(node, LEAVING) && node->spec->kind == wanted->spec->kind &&
           (!node->group || !node->spec->instance == !wanted->spec->instance);
}

static void tell(const struct diff *diff, enum tree_change change, const char *name,
                 const char *key)
{
    if (diff->report)
        diff->report(diff->context, change, name, key);
}

static void report_added(const struct diff *diff, const char *name, const struct spec *spec)
{
    uint32_t count =
        diff->report && spec->kind == KIND_GROUP ? diff_wanted_count(nullptr, spec) : 0;
    struct wanted wanted;

    tell(diff, CHANGE_ADDED, name, nullptr);
    for (uint32_t i = 0; i < count; i++) {
        diff_wanted(nullptr, spec, i, &wanted);
        report_added(diff, wanted.name, wanted.spec);
    }
}

static void diff_removed(const struct diff *diff, struct node *node)
{
    if (!has(node, LEAVING))
        for (const struct node *gone = node; gone; gone = tree_next(node, gone))
            tell(diff, CHANGE_REMOVED, gone->name, nullptr);
    if (diff->condemn)
        diff->condemn(node, FATE_REMOVE);
}

static void diff_child(const struct diff *diff, struct node *child, const struct spec *spec)
{
    const char *key = nullptr;
    /* A run that an earlier roll did not reach is still what it was launched as. */
    const struct spec *is = is_up(child) ? child->launched : child->spec;
    enum spec_change change = spec_compare(is, spec, &key);

    if (change == SPEC_SAME)
        return;
    if (change == SPEC_NEW_GATE && child->phase != PHASE_RUNNING)
        change = SPEC_RESTART;
    bool restarts = change == SPEC_RESTART && !is_dormant(child);
    tell(diff, restarts ? CHANGE_RESTARTED : CHANGE_UPDATED, child->name, key);
    if (change == SPEC_RESTART && diff->condemn)
        diff->condemn(child, FATE_RESTART);
}

static void diff_group(const struct diff *diff, struct node *group, const struct spec *spec)
{
    uint32_t count = diff_wanted_count(group, spec);
    const char *key = nullptr;
    const struct node *previous = nullptr;
    bool reordered = false;
    struct wanted wanted;
    struct node *member;

    for (uint32_t i = 0; i < count; i++) {
        diff_wanted(group, spec, i, &wanted);
        member = wanted.node;
        if (member)
            member->rank = 1;
        if (!member || !diff_matches(&wanted)) {
            if (member)
                diff_removed(diff, member);
            report_added(diff, wanted.name, wanted.spec);
            continue;
        }
        reordered |= previous && previous->index > member->index;
        previous = member;
        if (member->group)
            diff_group(diff, member, wanted.spec);
        else
            diff_child(diff, member, wanted.spec);
    }
    FOR_EACH_MEMBER(member, group) {
        if (!member->rank && !member->dynamic)
            diff_removed(diff, member);
        member->rank = 0;
    }

    if (spec_compare(group->spec, spec, &key) != SPEC_SAME)
        tell(diff, CHANGE_UPDATED, group->name, key);
    else if (spec->instance && spec->instances != group->spec->instances)
        tell(diff, CHANGE_UPDATED, group->name, "instances");
    else if (reordered)
        tell(diff, CHANGE_UPDATED, group->name, "order");
}

void diff_tree(const struct diff *diff, struct tree *tree, const struct spec *root)
{
    diff_group(diff, tree->root, root);
}

void tree_diff(struct tree *tree, const struct spec *root, tree_change_fn *report, void *context)
{
    diff_tree(&(struct diff){ .report = report, .context = context }, tree, root);
}
