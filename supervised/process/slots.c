#include "process/slots.h"

#include "process/raw.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <time.h>

/* From the kernel's headers, which not every libc brings. */
enum { RANGE_UNSHARE = 2, OP_FUTEX_WAIT = 0, WORD_OWNER = 0x3fffffff };
#define WORD_WAITERS 0x80000000U
#define INTO_CGROUP 0x200000000ULL

struct clone3_arguments {
    uint64_t flags, pidfd, child_tid, parent_tid, exit_signal, stack, stack_size, tls;
    uint64_t set_tid, set_tid_size, cgroup;
};

struct robust_head {
    struct robust_head *next;
    long offset;
    void *pending;
};

/* The steps need a few hundred bytes, and no signal handler ever runs here. */
enum { STACK_SIZE = 1968 };

/* In shared memory, so that a child with an address space of its own reports in the same way. */
struct slot {
    alignas(16) char stack[STACK_SIZE];
    uint32_t word; /* names no owner once the child has exec'd or died */
    struct progress progress;
    struct robust_head robust;
    struct plan *plan; /* nullptr while the slot is free */
    unsigned low_taken;
    int first_dropped; /* the child copies the descriptors below this; 0 if it has its own */
    bool own_memory;
};

IN_CHILD static void enter_child(void *argument)
{
    struct slot *slot = argument;

    if (slot->first_dropped) {
        long result = RAW(SYS_close_range, slot->first_dropped, ~0U, RANGE_UNSHARE);

        if (result < 0) {
            slot->progress.step = STEP_DESCRIPTORS;
            slot->progress.error = (int)-result;
            RAW(SYS_exit_group, 126);
        }
    }
    /* CLONE_CHILD_CLEARTID acts only on an address space that is shared. A robust futex that the
     * child appears to hold is released at the same moments. */
    if (slot->own_memory) {
        __atomic_store_n(&slot->word, RAW(SYS_getpid) | WORD_WAITERS, __ATOMIC_RELAXED);
        RAW(SYS_set_robust_list, &slot->robust, sizeof slot->robust);
    }
    plan_follow(slot->plan, &slot->progress);
}

static bool map_slots(struct slots *slots)
{
    if (!RAW_CAN_CLONE || RAW(SYS_set_robust_list, 0, 0) != -EINVAL) {
        slots->refused = true;
        return false;
    }
    void *all = mmap(nullptr, SLOT_COUNT * sizeof *slots->all, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED)
        return false;
    slots->all = all;
    return true;
}

static void reserve_low_fds(struct slots *slots, int null_fd)
{
    slots->null_fd = null_fd;
    while (slots->low_count < SLOT_DESCRIPTORS) {
        int lowest = slots->low_count ? slots->low_fds[slots->low_count - 1] : null_fd;
        int fd = fcntl(null_fd, F_DUPFD_CLOEXEC, lowest);

        if (fd < 0)
            return;
        slots->low_fds[slots->low_count++] = fd;
    }
}

/* The caller may close or reuse any descriptor as soon as we return, except these. */
static bool stays_open(const struct slots *slots, int fd)
{
    return fd <= STDERR_FILENO || fd == slots->null_fd;
}

static unsigned low_fds_needed(const struct slots *slots, const struct plan *plan)
{
    unsigned count = 0;

    for (size_t i = 0; i < plan->handover_count; i++) {
        int from = plan->handovers[i].from;

        count += !stays_open(slots, from) && (i == 0 || from != plan->handovers[i - 1].from);
    }
    return count;
}

bool slots_suit(struct slots *slots, const struct plan *plan, int null_fd)
{
    if (slots->refused || (!slots->all && !map_slots(slots)))
        return false;
    if (plan->foreground)
        return true;
    reserve_low_fds(slots, null_fd);
    return slots->low_count > 0 && low_fds_needed(slots, plan) <= slots->low_count;
}

static struct slot *free_slot(const struct slots *slots)
{
    for (struct slot *slot = slots->all; slot < slots->all + SLOT_COUNT; slot++)
        if (!slot->plan)
            return slot;
    return nullptr;
}

bool slots_have_room(const struct slots *slots, const struct plan *plan)
{
    unsigned taken = (unsigned)__builtin_popcount(slots->low_taken);

    return free_slot(slots) && taken + low_fds_needed(slots, plan) <= slots->low_count;
}

/* Points the plan at low copies of its descriptors. They stay until the slot is released. */
static int lower_descriptors(struct slots *slots, struct slot *slot)
{
    int original = -1;
    int copy = -1;

    for (size_t i = 0; i < slot->plan->handover_count; i++) {
        int *from = &slot->plan->handovers[i].from;

        if (stays_open(slots, *from))
            continue;
        if (*from != original) {
            int index = __builtin_ctz(~slots->low_taken);

            original = *from;
            copy = dup3(original, slots->low_fds[index], O_CLOEXEC);
            if (copy < 0)
                return -errno;
            slots->low_taken |= 1U << index;
            slot->low_taken |= 1U << index;
        }
        *from = copy;
    }
    slot->first_dropped = slots->low_fds[slots->low_count - 1] + 1;
    return 0;
}

static bool is_refusal(long result)
{
    return result == -ENOSYS || result == -EPERM || result == -EINVAL || result == -E2BIG;
}

/* Joining a cgroup later takes a lock that stalls every fork on the machine for milliseconds. */
static long clone_into_cgroup(struct slot *slot, unsigned long flags)
{
    int folder = open(slot->plan->cgroup, O_PATH | O_DIRECTORY | O_CLOEXEC);

    if (folder < 0)
        return -errno;
    struct clone3_arguments arguments = {
        .flags = flags | INTO_CGROUP,
        .child_tid = (uintptr_t)&slot->word,
        .exit_signal = SIGCHLD,
        .stack = (uintptr_t)slot->stack,
        .stack_size = sizeof slot->stack,
        .cgroup = (uint64_t)folder,
    };
    long result =
        raw_clone(SYS_clone3, (long)&arguments, sizeof arguments, nullptr, enter_child, slot);
    close(folder);
    return result;
}

static long clone_child(struct slots *slots, struct slot *slot)
{
    struct plan *plan = slot->plan;
    unsigned long flags = slot->own_memory ? 0 : CLONE_VM | CLONE_CHILD_CLEARTID;

    if (slot->first_dropped)
        flags |= CLONE_FILES;
    if (plan->cgroup && !slots->no_clone3) {
        plan->born_in_cgroup = true;
        long result = clone_into_cgroup(slot, flags);
        if (!is_refusal(result))
            return result;
        plan->born_in_cgroup = false;
        slots->no_clone3 = true;
    }
    return raw_clone(SYS_clone, (long)(flags | SIGCHLD), (long)(slot->stack + sizeof slot->stack),
                     &slot->word, enter_child, slot);
}

/* Whether clone takes our flags is known only by trying, when the plan already points at copies. */
static void restore_descriptors(struct plan *plan, const struct handover *originals, size_t count)
{
    for (size_t i = 0; i < count; i++)
        plan->handovers[i] = originals[i];
}

pid_t slots_launch(struct slots *slots, struct plan *plan, struct slot **taken)
{
    struct handover originals[STDERR_FILENO + 1 + SLOT_DESCRIPTORS];
    size_t count = plan->handover_count;
    struct slot *slot = free_slot(slots);

    if (count > COUNT_OF(originals))
        return -ENOSYS;
    for (size_t i = 0; i < count; i++)
        originals[i] = plan->handovers[i];
    slot->plan = plan;
    slot->word = WORD_OWNER;
    slot->progress = (struct progress){ .step = STEP_BORN };
    slot->robust = (struct robust_head){ .next = &slot->robust, .pending = &slot->word };
    slot->own_memory = plan_needs_own_memory(plan);
    slot->first_dropped = 0;

    long result = plan->foreground ? 0 : lower_descriptors(slots, slot);
    if (result == 0)
        result = clone_child(slots, slot);
    if (result > 0) {
        *taken = slot;
        return (pid_t)result;
    }
    slots_release(slots, slot);
    restore_descriptors(plan, originals, count);
    if (!is_refusal(result))
        return (pid_t)result;
    slots->refused = true;
    return -ENOSYS;
}

bool slot_is_vacated(const struct slot *slot)
{
    return (__atomic_load_n(&slot->word, __ATOMIC_ACQUIRE) & WORD_OWNER) == 0;
}

void slot_wait(struct slot *slot, nsec_t patience)
{
    struct timespec timeout = { .tv_sec = patience / SEC, .tv_nsec = patience % SEC };
    uint32_t word = __atomic_load_n(&slot->word, __ATOMIC_ACQUIRE);

    if (word & WORD_OWNER)
        RAW(SYS_futex, &slot->word, OP_FUTEX_WAIT, word, &timeout);
}

struct progress slots_release(struct slots *slots, struct slot *slot)
{
    for (unsigned i = 0; i < slots->low_count; i++)
        if (slot->low_taken >> i & 1)
            dup3(slots->null_fd, slots->low_fds[i], O_CLOEXEC);
    slots->low_taken &= ~slot->low_taken;
    slot->low_taken = 0;
    slot->plan = nullptr;
    return slot->progress;
}

void slots_close(struct slots *slots)
{
    for (unsigned i = 0; i < slots->low_count; i++)
        close(slots->low_fds[i]);
    if (slots->all)
        munmap(slots->all, SLOT_COUNT * sizeof *slots->all);
}
