/* The fast way to make a process: a clone that copies neither the descriptor table nor, where that
 * is safe, the address space, and whose exec nobody waits for.
 *
 * Until its exec such a child occupies a slot: a stack, a word that the kernel clears when it lets
 * go, and some of a few low descriptors. The child keeps only those low ones when it unshares the
 * table, so a spawn costs the same however many the daemon has open. */
#pragma once

#include "process/plan.h"

enum { SLOT_COUNT = 4, SLOT_DESCRIPTORS = 8 };

struct slot;

/* All zeroes to begin with. */
struct slots {
    struct slot *all; /* nullptr until needed */
    int low_fds[SLOT_DESCRIPTORS];
    unsigned low_count;
    unsigned low_taken; /* a bit for each of `low_fds` */
    int null_fd;
    bool no_clone3;
    bool refused; /* by this kernel or sandbox */
};

/* Whether the plan could take a slot if all were free. `null_fd` stays open from now on, and may be
 * -1 for a plan that passes no descriptors. */
bool slots_suit(struct slots *slots, const struct plan *plan, int null_fd);

/* Whether it can take one now. */
bool slots_have_room(const struct slots *slots, const struct plan *plan);

/* Starts a child on the plan, with all signals blocked. Returns its pid, or -errno: -ENOSYS if fork
 * must do it instead. */
pid_t slots_launch(struct slots *slots, struct plan *plan, struct slot **taken);

/* Whether the child has exec'd or died. Makes no system call. */
bool slot_is_vacated(const struct slot *slot);

/* Sleeps until it has, for at most `patience`. */
void slot_wait(struct slot *slot, nsec_t patience);

/* Frees a slot whose child has exec'd or died, and tells how far that came. */
struct progress slots_release(struct slots *slots, struct slot *slot);

void slots_close(struct slots *slots);
