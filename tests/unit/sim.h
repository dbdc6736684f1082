/* A deterministic simulation of the tree and the registry: one seed, one history.
 *
 * sim_file.c makes random files, sim_act.c makes things happen, and sim_check.c holds the tree to
 * its promises with a model of its own, fed by events alone. */
#pragma once

#include "registry/registry.h"
#include "tests/unit/fake.h"

/* Each history draws some of these, so that rare paths are not drowned by common ones, and so
 * that stricter promises can be checked where nothing excuses the tree from them. */
enum feature {
    WITH_SETS = 1 << 0, /* strategies, budgets and essential members */
    WITH_GATES = 1 << 1,
    WITH_VERBS = 1 << 2,
    WITH_SHAPES = 1 << 3, /* start-child, stop-child, scale and rolls */
    WITH_RELOADS = 1 << 4,
    WITH_WEDGES = 1 << 5, /* children that do not stop, and leftovers */
    WITH_SCARCITY = 1 << 6,
    WITH_PUBLICATIONS = 1 << 7,
    WITH_SLICES = 1 << 8, /* work that is cut short */
    ALL_FEATURES = (1 << 9) - 1,
};

enum { SIM_FANOUT = 4, SIM_DEPTH = 3, SIM_SLOTS = 1 + 4 + 16 + 64, SIM_REQUESTS = 32 };

/* A possible node of the file. Slot n has slots 4n+1 to 4n+4 as possible members. */
struct sim_slot {
    bool present;
    uint8_t shape;
    uint8_t first; /* members are listed from this one, round */
    uint8_t version;
    uint64_t keys; /* seeds all other keys */
};

struct sim_request {
    struct tree_request request;
    struct sim *sim;
    bool open;
    enum fault fault;
};

struct sim {
    struct fake fake;
    struct registry *registry;
    uint64_t random;
    unsigned features;
    struct sim_slot slots[SIM_SLOTS];
    struct spec *file; /* the last one that the tree has taken */
    struct sim_request requests[SIM_REQUESTS];
    bool working; /* inside tree_work() */
    bool calm;    /* faults have ceased */
    bool closing;
    bool hurried;
};

/* What the model knows of a node. */
struct sim_notes {
    struct target *target;
    enum state state; /* stopped, starting, running, stopping or abandoned */
    uint64_t epoch;
    nsec_t ended;
    bool held;
    bool leaving;
    bool dynamic;
    bool touched; /* some file has differed from what its run was started as */
    bool fenced;  /* a client has published the end of its run */
    uint32_t attempts;
    nsec_t decisions[8]; /* a group's latest restart decisions, newest first */
    size_t decision_count;
};

static inline struct sim_notes *sim_notes(const struct node *node)
{
    return fake_of(node)->notes;
}

/* A number below `bound`. */
uint32_t sim_draw(uint64_t *random, uint32_t bound);

/* Changes `count` slots at random, or all of them for 0, and loads the file that they make. */
struct spec *sim_file(struct sim *sim, unsigned count);

/* The spec that a root spec has for a name, or nullptr. */
const struct spec *sim_spec_of(const struct spec *root, const char *name);

/* Runs one history of about `steps` steps, then lets faults cease and checks the tree at rest. */
void sim_run(uint64_t seed, unsigned features, unsigned steps);

/* The model. */
struct fake_observer sim_observe(struct sim *sim);
void sim_note_file(struct sim *sim, struct spec *root);
void sim_forget_decisions(struct sim *sim);
void sim_check_step(struct sim *sim);
void sim_check_rest(struct sim *sim);
void sim_check_shape(struct sim *sim, bool rolled);
