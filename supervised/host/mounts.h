/* A machine's file systems, at boot and before the power goes. Only for machine.c. */
#pragma once

/* Mounts the kernel's own file systems where nothing is mounted yet. */
void mounts_prepare(void);

/* Unmounts every file system that stores data, or failing that makes it read-only. */
void mounts_release(void);
