/* The cells of a row that `status` gives with `brief`. */
#pragma once

enum { BRIEF_NAME, BRIEF_PID, BRIEF_AGE, BRIEF_NOTES };
