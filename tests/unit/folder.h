#pragma once

/* Removes a scratch folder and all that it holds, following no link. */
void folder_remove(const char *folder);
