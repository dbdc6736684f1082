/* System calls for a new process that may share the daemon's memory, and so must leave libc's
 * state alone, errno included. Each returns a result or -errno. */
#pragma once

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* These have one number on every architecture that lacks them in old headers. */
#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

/* For every function that such a process runs: a sanitizer's bookkeeping is libc state too. */
#define IN_CHILD __attribute__((no_sanitize("address", "thread", "undefined")))

#define RAW(...) RAW_PADDED(__VA_ARGS__, 0, 0, 0, 0, 0)
#define RAW_PADDED(name, a, b, c, d, ...)                                                          \
    raw_syscall(name, (long)(a), (long)(b), (long)(c), (long)(d))

typedef void raw_entry_fn(void *argument);

#if defined(__x86_64__) && !defined(__ILP32__)

enum { RAW_CAN_CLONE = 1 };

IN_CHILD static inline long raw_syscall(long number, long a, long b, long c, long d)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = 0;

    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8)
                     : "rcx", "r11", "memory");
    return number;
}

/* Calls clone or clone3 with `a` and `b`, which must name a new stack. The child runs `entry` on it
 * and never returns. `word` is clone's child_tid. */
static inline long raw_clone(long number, long a, long b, void *word, raw_entry_fn *entry,
                             void *argument)
{
    register void *r10 __asm__("r10") = word;
    register raw_entry_fn *r8 __asm__("r8") = entry;
    register void *r9 __asm__("r9") = argument;

    __asm__ volatile("syscall\n"
                     "test %%rax, %%rax\n"
                     "jnz 1f\n"
                     "xor %%ebp, %%ebp\n"
                     "mov %%r9, %%rdi\n"
                     "call *%%r8\n"
                     "hlt\n"
                     "1:"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(0L), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "cc", "memory");
    return number;
}

#elif defined(__aarch64__)

enum { RAW_CAN_CLONE = 1 };

IN_CHILD static inline long raw_syscall(long number, long a, long b, long c, long d)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = c;
    register long x3 __asm__("x3") = d;
    register long x4 __asm__("x4") = 0;

    __asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "memory");
    return x0;
}

static inline long raw_clone(long number, long a, long b, void *word, raw_entry_fn *entry,
                             void *argument)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = a;
    register long x1 __asm__("x1") = b;
    register long x2 __asm__("x2") = 0;
    register long x3 __asm__("x3") = 0;
    register void *x4 __asm__("x4") = word;
    register raw_entry_fn *x5 __asm__("x5") = entry;
    register void *x6 __asm__("x6") = argument;

    __asm__ volatile("svc 0\n"
                     "cbnz x0, 1f\n"
                     "mov x29, xzr\n"
                     "mov x0, x6\n"
                     "blr x5\n"
                     "brk 0\n"
                     "1:"
                     : "+r"(x0)
                     : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5), "r"(x6)
                     : "memory");
    return x0;
}

#else

/* Here every child is forked, and so has an errno of its own. */
enum { RAW_CAN_CLONE = 0 };

static inline long raw_syscall(long number, long a, long b, long c, long d)
{
    long result = syscall(number, a, b, c, d, 0L);

    return result < 0 ? -errno : result;
}

#define raw_clone(number, a, b, word, entry, argument) ((void)(a), (void)(entry), (long)-ENOSYS)

#endif
