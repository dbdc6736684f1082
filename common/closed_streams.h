/* A closed 0, 1 or 2 would be taken by a socket or a log file, and receive our messages. */
#pragma once

/* Opens /dev/null in the place of each, with that access mode. */
void closed_streams_fill(int mode);
