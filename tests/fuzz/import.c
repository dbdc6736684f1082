/* Whatever either importer accepts must load. */
#include "supervisectl/import/import.h"
#include "config/config.h"

#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { PATH_SIZE = 32 };

static int file_of(const void *data, size_t size, char path[PATH_SIZE])
{
    int fd = memfd_create("import", MFD_CLOEXEC);

    if (fd < 0 || write(fd, data, size) != (ssize_t)size)
        abort();
    snprintf(path, PATH_SIZE, "/proc/self/fd/%d", fd);
    return fd;
}

static void check_loads(struct buf *text)
{
    AUTO_BUF struct buf report = {};
    char path[PATH_SIZE];
    int fd = file_of(text->data, text->len, path);
    struct config config;

    if (config_load(&(struct config_source){ .file = path }, &config, &report) == 0) {
        config_free(&config);
    } else {
        fprintf(stderr, "%s\n%s", buf_str(text), buf_str(&report));
        abort();
    }
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf out = {};
    AUTO_BUF struct buf notes = {};
    char path[PATH_SIZE];

    /* An include would read whichever of the machine's files the input happens to name. */
    if (memmem(data, size, "[include]", strlen("[include]")))
        return 0;
    int fd = file_of(data, size, path);

    if (import_file(path, &out, &notes) == 0)
        check_loads(&out);
    close(fd);
    return 0;
}
