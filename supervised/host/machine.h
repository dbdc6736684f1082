/* The kernel's own init: it prepares the machine, never exits, and turns the power off. */
#pragma once

/* True only for PID 1 of the first PID namespace, so never in a container. If so, Ctrl-Alt-Del
 * arrives as SIGINT from now on. */
bool machine_is_ours(void);

/* Only after machine_is_ours(). */
[[noreturn]] void machine_run(int argc, char **argv);
