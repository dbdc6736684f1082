/* A whole configuration file: its lines, sections, keys and addresses. */
#include "config/config.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require_same(const struct spec *a, const struct spec *b)
{
    if (strcmp(a->name, b->name) != 0 || spec_compare(a, b, nullptr) != SPEC_SAME)
        abort();
    if (a->kind == KIND_GROUP && a->instance)
        require_same(a->instance, b->instance);
    for (uint32_t i = 0; a->kind == KIND_GROUP && i < a->member_count; i++)
        require_same(a->members[i], b->members[i]);
}

static int load(struct buf *text, struct config *config, struct buf *report)
{
    int fd = memfd_create("config", 0);
    char path[32];

    if (fd < 0 || write(fd, buf_str(text), text->len) != (ssize_t)text->len)
        abort();
    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    int error = config_load(&(struct config_source){ .file = path }, config, report);
    close(fd);
    return error;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf text = {};
    AUTO_BUF struct buf typed = {};
    AUTO_BUF struct buf report = {};
    struct config first, second;

    buf_add(&text, data, size);
    /* These two keys would send the fuzzer through the machine's own files. */
    if (strcasestr(buf_str(&text), "include") || strcasestr(buf_str(&text), "file"))
        return 0;
    if (load(&text, &first, &report) < 0) {
        if (report.len == 0)
            abort();
        return 0;
    }

    /* Indentation and CRLF must change nothing. */
    buf_putc(&typed, '\t');
    for (size_t i = 0; i < size; i++)
        buf_add(&typed, data[i] == '\n' ? "\r\n\t" : text.data + i, data[i] == '\n' ? 3 : 1);
    if (load(&typed, &second, &report) < 0)
        abort();
    require_same(first.root, second.root);
    config_free(&first);
    config_free(&second);
    return 0;
}
