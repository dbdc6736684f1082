/* NAME=value, as a dotenv file and as an `env` key. */
#include "config/dotenv.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int assign(void *, const char *entry, size_t name_size, struct buf *)
{
    if (name_size == 0 || strchr(entry, '=') != entry + name_size)
        abort();
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *const envp[] = { "A=one", "E=", nullptr };
    const struct assigner assigner = { variables_of(envp), assign, nullptr };
    AUTO_FREE char *text = calloc(size + 1, 1);
    AUTO_BUF struct buf why = {};
    uint32_t line = 0;

    memcpy(text, data, size);
    dotenv_assign(text, &assigner, &why);
    buf_clear(&why);
    if (dotenv_parse(text, size, &assigner, &line, &why) < 0 && (why.len == 0 || line == 0))
        abort();
    return 0;
}
