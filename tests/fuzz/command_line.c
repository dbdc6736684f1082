/* supervisectl's command line, one word to a line; and the same bytes as a daemon's record. */
#include "common/text.h"
#include "supervisectl/request.h"
#include "supervisectl/table.h"
#include "supervisectl/view.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { MOST_WORDS = 32 };

static void parse_words(char *text)
{
    AUTO_BUF struct buf why = {};
    char *argv[MOST_WORDS + 1] = { "supervisectl" };
    struct request request;
    int argc = 1;

    while (text && argc < MOST_WORDS)
        argv[argc++] = strsep(&text, "\n");
    if (request_parse(&request, argc, argv, &why) < 0 && !why.len)
        abort();
    request_free(&request);
    request_skim(&request, argc, argv);
    request_free(&request);
}

static void show(const json_t *record)
{
    AUTO_BUF struct buf out = {};
    struct table table = { .style = BRANCH_UNICODE, .screen_width = 80 };

    view_event(&out, record, false);
    view_lifecycle(&out, record, false);
    view_activity(&out, record, false);
    view_log(&out, record, false);
    json_append_inert(&out, record);
    table_add(&table, nullptr, json_object_get(record, "nodes"));
    table_render(&table, &out);
    table_free(&table);

    for (size_t at = 0, length; at < out.len; at += length) {
        uint32_t code;

        length = text_decode(out.data + at, out.len - at, &code);
        if (!length || (text_is_control(code) && code != '\n' && code != '\t'))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = strndup((const char *)data, size);
    json_auto_t *record = json_loadb((const char *)data, size, 0, nullptr);

    if (record)
        show(record);
    else
        parse_words(text);
    return 0;
}
