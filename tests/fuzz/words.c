/* Quotes and variables, in words and in single values. */
#include "config/words.h"

#include <stdint.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *const envp[] = { "A=one", "B= x  y ", "E=", nullptr };
    const struct variables variables = variables_of(envp);
    AUTO_FREE char *text = strndup((const char *)data, size);
    AUTO_BUF struct buf out = {};
    AUTO_BUF struct buf quoted = {};
    AUTO_BUF struct buf why = {};
    int count = words_split(text, &variables, &out, &why);
    int ends = 0;

    for (size_t i = 0; i < out.len; i++)
        ends += out.data[i] == '\0';
    if (count >= 0 && (count != ends || words_split(text, nullptr, &out, &why) < 0))
        abort();
    words_value(text, &variables, &out, &why);

    buf_clear(&out);
    words_quote(&quoted, text);
    if (words_value(buf_str(&quoted), &variables, &out, &why) == 0
            ? strcmp(buf_str(&out), text) != 0
            : size <= UINT16_MAX)
        abort();
    return 0;
}
