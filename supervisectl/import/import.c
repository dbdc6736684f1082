#include "supervisectl/import/import.h"

#include "supervisectl/import/formats.h"
#include "supervisectl/options.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* A file's name says little, but no line of a Procfile begins with a bracket. */
static bool has_sections(const char *text)
{
    for (; *text; text += strcspn(text, "\r\n")) {
        text += strspn(text, " \t\r\n");
        if (*text == '[')
            return true;
    }
    return false;
}

static int translate(struct writer *writer, const char *path)
{
    struct source source;
    int error = source_open(writer, path, &source);

    if (error)
        return error;
    struct place file = source.place;

    if (has_sections(source.rest) && strncmp(basename(path), "Procfile", 8) != 0)
        error = supervisord_import(writer, &source);
    else
        error = procfile_import(writer, &source);
    if (!error && writer_is_full(writer))
        return writer_fail(writer, -E2BIG, file, "the result would exceed 100,000 nodes or 64 MiB");
    if (!error && (writer->out->failed || writer->notes->failed))
        return writer_fail(writer, -ENOMEM, file, "out of memory");
    return error;
}

int import_file(const char *path, struct buf *out, struct buf *notes)
{
    struct writer writer = { .out = out, .notes = notes };
    size_t start = out->len;
    int error = translate(&writer, path);

    if (error)
        out->len = start;
    writer_free(&writer);
    return error;
}

int import_run(const char *path)
{
    AUTO_BUF struct buf out = {};
    AUTO_BUF struct buf notes = {};
    int error = import_file(path, &out, &notes);

    fputs(buf_str(&out), stdout);
    fflush(stdout);
    fputs(buf_str(&notes), stderr);
    return error ? EXIT_REFUSED : EXIT_OK;
}
