#include "tests/unit/sim.h"

#include <stdio.h>
#include <string.h>

enum { SHAPE_GROUP, SHAPE_OTHER_GROUP, SHAPE_INSTANCES, SHAPE_COUNT = 7 }; /* the rest: a child */

uint32_t sim_draw(uint64_t *random, uint32_t bound)
{
    *random = *random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)((*random >> 32) * bound >> 32);
}

#define PICK(random, ...)                                                                          \
    ((const char *[]){ __VA_ARGS__ })[sim_draw(random, COUNT_OF(((const char *[]){ __VA_ARGS__ })))]

static void write_group_keys(const struct sim *sim, uint64_t *random, bool root, struct buf *out)
{
    if (!(sim->features & WITH_SETS))
        return;
    buf_printf(out, "strategy = %s\n", PICK(random, "one-for-one", "one-for-all", "rest-for-one"));
    buf_printf(out, "max-restarts = %s\n",
               root ? PICK(random, "unlimited", "unlimited", "7")
                    : PICK(random, "unlimited", "0", "1", "3"));
    buf_printf(out, "window = %s\n", PICK(random, "20s", "1h"));
}

static void write_member_keys(const struct sim *sim, uint64_t *random, bool one_shot,
                              struct buf *out)
{
    bool essential = (sim->features & WITH_SETS) && !one_shot && sim_draw(random, 25) == 0;

    if (essential)
        buf_puts(out, "essential = yes\n");
    buf_printf(out, "restart = %s\n",
               essential || one_shot
                   ? PICK(random, "transient", "temporary")
                   : PICK(random, "permanent", "permanent", "permanent", "transient", "temporary"));
    if (sim_draw(random, 12) == 0)
        buf_puts(out, "autostart = no\n");
    buf_printf(out, "backoff = %s\n", PICK(random, "exp", "none"));
}

static void write_child(const struct sim *sim, const struct sim_slot *slot, struct buf *out)
{
    static const char *const gates[] = { "", "", "ready = notify\n", "", "ready = exit\n", "" };
    size_t gate = sim->features & WITH_GATES ? slot->version % COUNT_OF(gates) : 0;
    uint64_t random = slot->keys;

    buf_printf(out, "command = program %u\n%s", slot->version, gates[gate]);
    if (sim->features & WITH_GATES && !*gates[gate])
        buf_puts(out, PICK(&random, "", "", "", "ready = command a\n", "ready = command b\n"));
    write_member_keys(sim, &random, strstr(gates[gate], "exit"), out);
    buf_printf(out, "shutdown = %s\n", PICK(&random, "2s", "30s", "never"));
    buf_printf(out, "kill = %s\n", PICK(&random, "yes", "yes", "no"));
    if (*gates[gate])
        buf_printf(out, "ready-timeout = %s\n", PICK(&random, "never", "8s"));
    if (slot->shape == SHAPE_INSTANCES) {
        buf_printf(out, "instances = %u\n", 1 + sim_draw(&random, 3));
        write_group_keys(sim, &random, false, out);
    }
}

static void write_members(const struct sim *sim, size_t group, const char *path, unsigned depth,
                          struct buf *out)
{
    for (size_t i = 0; i < SIM_FANOUT; i++) {
        size_t number = (sim->slots[group].first + i) % SIM_FANOUT;
        size_t index = group * SIM_FANOUT + 1 + number;
        const struct sim_slot *slot = &sim->slots[index];
        uint64_t random = slot->keys;
        char name[16];

        if (!slot->present)
            continue;
        snprintf(name, sizeof name, "%s%s%c", path, *path ? "/" : "", (char)('a' + number));
        if (slot->shape > SHAPE_OTHER_GROUP || depth == SIM_DEPTH) {
            buf_printf(out, "[child %s]\n", name);
            write_child(sim, slot, out);
            continue;
        }
        buf_printf(out, "[group %s]\norder = %s\n", name,
                   PICK(&random, "sequential", "sequential", "parallel"));
        write_group_keys(sim, &random, false, out);
        write_member_keys(sim, &random, false, out);
        write_members(sim, index, name, depth + 1, out);
    }
}

static void change(struct sim *sim, struct sim_slot *slot, unsigned aspect)
{
    switch (aspect) {
    case 0:
        slot->present = sim_draw(&sim->random, 4) > 0;
        break;
    case 1:
        slot->shape = (uint8_t)sim_draw(&sim->random, SHAPE_COUNT);
        break;
    case 2:
        slot->first = (uint8_t)sim_draw(&sim->random, SIM_FANOUT);
        break;
    case 3:
        slot->version = (uint8_t)sim_draw(&sim->random, 6);
        break;
    default:
        slot->keys = (uint64_t)sim_draw(&sim->random, UINT32_MAX) * 0x9e3779b9;
    }
}

struct spec *sim_file(struct sim *sim, unsigned count)
{
    enum { ASPECTS = 5 };
    AUTO_BUF struct buf text = {};

    for (unsigned i = 0; count == 0 && i < SIM_SLOTS * ASPECTS; i++)
        change(sim, &sim->slots[i / ASPECTS], i % ASPECTS);
    /* Slots near the root are the likeliest to be in use. */
    for (unsigned i = 0; i < count; i++) {
        size_t slot = sim_draw(&sim->random, 1 + sim_draw(&sim->random, 30));

        change(sim, &sim->slots[slot], sim_draw(&sim->random, ASPECTS));
    }

    uint64_t random = sim->slots[0].keys;
    buf_printf(&text, "[supervisor]\norder = %s\n", PICK(&random, "sequential", "parallel"));
    write_group_keys(sim, &random, true, &text);
    write_members(sim, 0, "", 1, &text);
    /* A file must declare something. */
    buf_puts(&text, "[child z]\ncommand = program\n");
    if (getenv("SIM_SEED"))
        fputs(buf_str(&text), stderr);
    return fake_load(buf_str(&text), nullptr);
}

const struct spec *sim_spec_of(const struct spec *root, const char *name)
{
    if (root->kind == KIND_CHILD)
        return nullptr;
    if (root->instance) {
        char *end;
        unsigned long number = strtoul(name + strlen(root->name) + 1, &end, 10);

        return *end == '\0' && number < root->instances ? root->instance : nullptr;
    }
    for (uint32_t i = 0; i < root->member_count; i++) {
        const struct spec *member = root->members[i];
        size_t size = strlen(member->name);

        if (strncmp(name, member->name, size) == 0)
            return name[size] == '\0' ? member : sim_spec_of(member, name);
    }
    return nullptr;
}
