#include "supervisectl/import/source.h"

#include "supervisectl/import/quote.h"

#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int read_all(FILE *file, struct buf *text)
{
    while (!feof(file)) {
        char *room = buf_reserve(text, BUFSIZ);

        if (!room)
            return -ENOMEM;
        text->len += fread(room, 1, BUFSIZ, file);
        if (ferror(file))
            return -errno;
        if (text->len > IMPORT_MAX_FILE)
            return -EFBIG;
    }
    return 0;
}

/* What comes through a pipe lies in no folder, so the current one stands in. */
static const char *folder_of(struct writer *writer, const char *path, FILE *file)
{
    struct stat info;
    bool regular = fstat(fileno(file), &info) == 0 && S_ISREG(info.st_mode);
    bool named = regular && strcmp(path, "-") != 0 && strcmp(path, "/dev/stdin") != 0;
    const char *folder = named ? dirname(writer_copy(writer, path, strlen(path))) : ".";
    AUTO_FREE char *absolute = realpath(folder, nullptr);

    return absolute ? writer_copy(writer, absolute, strlen(absolute)) : nullptr;
}

int source_open(struct writer *writer, const char *path, struct source *source)
{
    AUTO_BUF struct buf text = {};
    struct place place = { .file = writer_copy(writer, path, strlen(path)) };
    /* NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): fdopen(-1) just fails */
    FILE *file = strcmp(path, "-") == 0 ? fdopen(dup(STDIN_FILENO), "r") : fopen(path, "re");

    if (!file)
        return writer_fail(writer, -errno, place, "%s", strerror(errno));
    int error = read_all(file, &text);

    place.folder = folder_of(writer, path, file);
    fclose(file);
    if (error == -EFBIG)
        return writer_fail(writer, error, place, "larger than 64 MiB");
    if (error)
        return writer_fail(writer, error, place, "%s", strerror(-error));
    if (strcspn(buf_str(&text), MARKS) < text.len)
        return writer_fail(writer, -EILSEQ, place,
                           "not a text file; if it is UTF-16, save it as UTF-8");
    if (!place.folder || strpbrk(place.folder, MARKS))
        return writer_fail(writer, -EILSEQ, place, "its folder has no usable name");

    source->place = place;
    source->rest = writer_keep(writer, &text);
    if (strncmp(source->rest, "\xef\xbb\xbf", 3) == 0)
        source->rest += 3;
    return 0;
}

char *source_line(struct source *source)
{
    char *line = source->rest;
    char *end = line + strcspn(line, "\r\n");

    if (*line == '\0')
        return nullptr;
    source->rest = end + (end[0] == '\r' && end[1] == '\n' ? 2 : end[0] != '\0');
    source->place.line++;
    *end = '\0';
    return line;
}

char *source_trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (size_t size = strlen(text); size > 0 && isspace((unsigned char)text[size - 1]); size--)
        text[size - 1] = '\0';
    return text;
}
