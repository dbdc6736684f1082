#include "tests/unit/folder.h"

#include <ftw.h>
#include <stdio.h>

static int remove_entry(const char *name, const struct stat *, int, struct FTW *)
{
    return remove(name);
}

void folder_remove(const char *folder)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}
