#include "config/config.h"
#include "tests/unit/sim.h"

#include "tree/node.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static bool tracing;

static void trace(const char *what, const struct node *node)
{
    if (tracing)
        fprintf(stderr, "%s %s\n", what, node ? node_name(node) : "");
}

static bool chance(struct sim *sim, uint32_t one_in)
{
    return sim_draw(&sim->random, one_in) == 0;
}

static void on_answer(struct tree_request *request, enum fault fault, const char *message,
                      struct node *node)
{
    struct sim_request *asked = CONTAINER_OF(request, struct sim_request, request);

    if (tracing)
        fprintf(stderr, "    answer %td: %s\n", asked - asked->sim->requests, message);
    REQUIRE(asked->open, "a second answer");
    REQUIRE(!fault || *message, "a fault with no cause");
    REQUIRE(!node || fake_of(node)->node == node, "an answer about a node that is gone");
    asked->open = false;
    asked->fault = fault;
}

/* Any slot will do: a client that is still waiting there has gone away. */
static struct sim_request *new_request(struct sim *sim)
{
    struct sim_request *asked = &sim->requests[sim_draw(&sim->random, SIM_REQUESTS)];

    if (asked->open)
        tree_cancel(&asked->request);
    if (tracing)
        fprintf(stderr, "request %td: ", asked - sim->requests);
    *asked = (struct sim_request){ .request.answer = on_answer, .sim = sim };
    return asked;
}

static bool accepted(struct sim_request *asked, enum fault refusal)
{
    sim_forget_decisions(asked->sim);
    asked->fault = refusal;
    return asked->open = !refusal;
}

static void work(struct sim *sim, nsec_t slice)
{
    trace("work", nullptr);
    sim->working = true;
    tree_work(sim->fake.tree, slice == NEVER ? NEVER : sim->fake.now + slice);
    sim->working = false;
    sim_check_step(sim);
    if (sim->fake.finishes && !sim->closing) {
        trace("boot", nullptr);
        sim->fake.finishes = 0;
        sim_notes(tree_root(sim->fake.tree))->held = false;
        tree_boot(sim->fake.tree);
    }
}

/* What a well-behaved child does next. Returns false if that is nothing. */
static bool behave(struct fake_node *child)
{
    const struct check *gate = child->launched ? child->launched->ready : nullptr;
    bool starting = child->launched && sim_notes(child->node)->state == STATE_STARTING;

    if (child->launched && (child->asked || child->killed || child->lingers)) {
        trace("obeys", child->node);
        fake_exit(child, child->lingers ? 1 : -SIGTERM);
    } else if (starting && gate && gate->kind == CHECK_EXIT) {
        trace("finishes", child->node);
        fake_exit(child, 0);
    } else if (starting) {
        trace("gets ready", child->node);
        tree_ready(child->node);
    } else {
        return false;
    }
    return true;
}

static void misbehave(struct sim *sim, struct fake_node *child)
{
    struct sim_notes *notes = child->notes;

    if (!child->launched || child->lingers)
        return;
    if ((sim->features & WITH_WEDGES) && chance(sim, 5)) {
        trace("lingers", child->node);
        child->lingers = true;
        if (notes->state != STATE_ABANDONED)
            notes->state = STATE_STOPPING;
        tree_lingering(child->node, &(struct tree_exit){ .code = 1 });
    } else {
        int status = (int)sim_draw(&sim->random, 3) - 1;

        trace(status ? "crashes" : "exits 0", child->node);
        fake_exit(child, status);
    }
}

/* As the socket does it: the record first, and the tree only if that was applied. */
static void publish(struct sim *sim, struct fake_node *subject)
{
    AUTO_BUF struct buf why = {};
    struct sim_notes *notes = subject->notes;
    bool fails = !chance(sim, 3);
    uint64_t epoch = node_epoch(subject->node);
    bool stale = epoch > 0 && chance(sim, 4);
    struct published published;

    if (!node_parent(subject->node) ||
        registry_publish(sim->registry, node_name(subject->node),
                         fails ? LIFECYCLE_FAILED : LIFECYCLE_COMPLETED, epoch - stale,
                         sim->fake.now, &published, &why) ||
        published.result != PUBLICATION_APPLIED)
        return;
    trace("publish", subject->node);
    REQUIRE(!stale && !notes->fenced && notes->state != STATE_STOPPED && published.owner == subject,
            "a publication has reached the wrong run of %s", node_name(subject->node));
    notes->fenced = true;
    tree_condemn(subject->node, fails ? REASON_FAILED : REASON_DONE, "published");
}

/* By `stop-child`, or by a reload that has to wait for an abandoned child below it. */
static bool is_leaving(const struct node *node)
{
    return node && (has(node, LEAVING) || is_leaving(node_parent(node)));
}

static void operate(struct sim *sim, struct node *node)
{
    AUTO_BUF struct buf why = {};
    struct sim_request *asked = new_request(sim);
    uint32_t verb = sim_draw(&sim->random, 5);

    if (verb == 0) {
        trace("stop", node);
        sim_notes(node)->held |= accepted(asked, tree_stop(node, &asked->request, &why));
        return;
    }
    trace(verb == 1 ? "restart" : "start", node);
    if (!accepted(asked, (verb == 1 ? tree_restart : tree_start)(node, &asked->request, &why)))
        return;
    sim_notes(node)->held = false;
    for (struct node *below = node; verb != 1 && below; below = tree_next(node, below)) {
        struct node_status status;

        node_status(below, &status);
        REQUIRE(!status.held || !node_spec(below)->autostart || status.state == STATE_ABANDONED ||
                    is_leaving(below),
                "%s stays stopped in a group that is started", node_name(below));
        sim_notes(below)->held &= status.held;
    }
}

static void add_child(struct sim *sim, struct node *group, struct sim_request *asked)
{
    AUTO_BUF struct buf why = {};
    char name[32];

    snprintf(name, sizeof name, "%s%s%c", node_parent(group) ? node_name(group) : "",
             node_parent(group) ? "/" : "", (char)('x' + sim_draw(&sim->random, 2)));
    trace(name, nullptr);
    if (tree_parent_for(sim->fake.tree, name, &group, &why))
        return;

    json_auto_t *keys = json_pack("{ss}", "command", "program");
    if ((sim->features & WITH_GATES) && chance(sim, 3))
        json_object_set_new(keys, "ready", json_string("notify"));
    struct spec *spec = config_from_request(node_spec(group), name, KIND_CHILD, keys, &why);
    REQUIRE(spec, "%s", buf_str(&why));
    if (accepted(asked, tree_add(group, spec, &asked->request, &why)))
        sim_notes(tree_find(sim->fake.tree, name))->dynamic = true;
    spec_unref(spec);
}

static void scale(struct sim *sim, struct node *group, struct sim_request *asked)
{
    AUTO_BUF struct buf why = {};
    uint32_t count = sim_draw(&sim->random, 5);

    trace((const char *[]){ "scale 0", "scale 1", "scale 2", "scale 3", "scale 4" }[count], group);
    if (!accepted(asked, tree_scale(group, count, &asked->request, &why)))
        return;
    for (struct node *member = group; (member = tree_next(group, member));) {
        struct sim_notes *notes = sim_notes(member);
        bool stays = (uint32_t)node_instance(member) < count;

        notes->held &= !(notes->leaving && stays);
        notes->leaving = !stays;
    }
}

static void reshape(struct sim *sim, struct node *node)
{
    AUTO_BUF struct buf why = {};
    struct sim_request *asked = new_request(sim);
    const struct spec *spec = node_spec(node);

    if (chance(sim, 8)) {
        trace("remove", node);
        sim_notes(node)->leaving |= accepted(asked, tree_remove(node, &asked->request, &why));
    } else if (spec->kind == KIND_CHILD || chance(sim, 2)) {
        trace("roll", node);
        if (accepted(asked, tree_roll(node, &asked->request, &why)))
            sim_notes(node)->held = false;
    } else if (spec->instance) {
        scale(sim, node, asked);
    } else {
        add_child(sim, node, asked);
    }
}

static struct sim_request *reload(struct sim *sim, struct spec *root)
{
    struct sim_request *asked = new_request(sim);

    trace("reload", nullptr);
    sim_note_file(sim, root);
    accepted(asked, fake_reload(&sim->fake, root, nullptr, nullptr, &asked->request));
    return asked;
}

static void pass_time(struct sim *sim)
{
    struct fake_node *next = fake_next_deadline(&sim->fake);
    nsec_t end = sim->fake.now + sim_draw(&sim->random, chance(sim, 5) ? 40000 : 500) * MSEC;

    if (!next || next->deadline > end) {
        sim->fake.now = end;
    } else if (!(sim->features & WITH_WEDGES) && next->launched && next->asked) {
        behave(next); /* it stops before its time is up */
    } else {
        trace("deadline", next->node);
        fake_expire(&sim->fake, next);
    }
}

static void act(struct sim *sim)
{
    struct fake_node *subject = sim->fake.nodes[sim_draw(&sim->random, (uint32_t)sim->fake.count)];
    uint32_t what = sim_draw(&sim->random, 100);
    unsigned features = sim->features;

    if (what < 55) {
        for (size_t i = 0; i < sim->fake.count; i++)
            if (chance(sim, 3))
                behave(sim->fake.nodes[i]);
    } else if (what < 70) {
        pass_time(sim);
    } else if (what < 82) {
        misbehave(sim, subject);
    } else if (what < 85 && (features & WITH_PUBLICATIONS)) {
        publish(sim, subject);
    } else if (what >= 85 && what < 93 && (features & WITH_VERBS)) {
        operate(sim, subject->node);
    } else if (what >= 93 && what < 98 && (features & WITH_SHAPES)) {
        reshape(sim, subject->node);
    } else if (what >= 98 && (features & WITH_RELOADS) && !sim->closing) {
        reload(sim, sim_file(sim, sim_draw(&sim->random, 12)));
    }
    sim_check_step(sim);
    if (!chance(sim, 4))
        work(sim, features & WITH_SLICES ? sim_draw(&sim->random, 3) * MSEC : NEVER);
}

static void come_to_rest(struct sim *sim)
{
    enum { PATIENCE = 2000 };

    trace("faults cease", nullptr);
    sim->calm = true;
    for (int round = 0, quiet = 0; quiet < 2; round++) {
        struct fake_node *next;

        REQUIRE(round < PATIENCE, "the tree does not come to rest");
        work(sim, NEVER);
        quiet++;
        for (size_t i = 0; i < sim->fake.count; i++)
            if (behave(sim->fake.nodes[i]))
                quiet = 0;
        if (quiet && (next = fake_next_deadline(&sim->fake))) {
            fake_expire(&sim->fake, next);
            quiet = 0;
        }
    }
    sim_check_rest(sim);
    sim->calm = false;
}

static void shut_down(struct sim *sim)
{
    sim->closing = true;
    sim->fake.finishes = 0;
    trace("shutdown", nullptr);
    sim_notes(tree_root(sim->fake.tree))->held = true;
    tree_shutdown(sim->fake.tree, false);
    for (uint32_t steps = sim_draw(&sim->random, 30); steps > 0; steps--)
        act(sim);
    if ((sim->hurried = chance(sim, 4)))
        tree_shutdown(sim->fake.tree, true);
    come_to_rest(sim);
    REQUIRE(sim->fake.finishes == 1, "the end is told %d times", sim->fake.finishes);
    for (size_t i = 0; i < sim->fake.count; i++)
        REQUIRE(!sim->fake.nodes[i]->launched, "a child has outlived the shutdown");
}

void sim_run(uint64_t seed, unsigned features, unsigned steps)
{
    struct sim sim = { .random = seed * 0x9e3779b97f4a7c15, .features = features };

    snprintf(fake_context, sizeof fake_context, "SIM_SEED=%" PRIu64 ": ", seed);
    tracing = getenv("SIM_SEED");
    if (tracing)
        fprintf(stderr, "history with features %#x\n", features);
    sim.registry = registry_new(seed);
    sim.fake.observer = sim_observe(&sim);
    sim.fake.spawn_time = MSEC;
    struct spec *root = sim_file(&sim, 0);
    sim_note_file(&sim, root);
    fake_start(&sim.fake, root);

    for (unsigned i = 0; i < steps; i++)
        act(&sim);
    /* Half of the histories are shut down in full swing. */
    if (chance(&sim, 2)) {
        come_to_rest(&sim);
        if (!(features & WITH_SHAPES))
            sim_check_shape(&sim, false);
        /* The same file again brings back what operators removed, and resumes failed rolls. */
        const struct sim_request *again = reload(&sim, spec_ref(sim.file));
        come_to_rest(&sim);
        sim_check_shape(&sim, again->fault == FAULT_NONE);
    }
    shut_down(&sim);

    fake_free(&sim.fake);
    registry_free(sim.registry);
    spec_unref(sim.file);
}
