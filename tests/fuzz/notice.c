#include "process/checks/notice.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = strndup((const char *)data, size);
    struct notice notice = notice_parse(text);

    if (notice.ready && !memmem(data, size, "READY=1", strlen("READY=1")))
        abort();
    if (notice.status && strpbrk(notice.status, "\r\n"))
        abort();
    if (notice.watchdog_period != 0 && notice.watchdog_period < MSEC)
        abort();
    return 0;
}
