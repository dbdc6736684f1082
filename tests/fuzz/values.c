/* Durations, sizes, signals and the other single values, and the addresses of probes. */
#include "common/value.h"
#include "config/address.h"

#include <signal.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = strndup((const char *)data, size);
    AUTO_FREE struct probe_target *target = nullptr;
    AUTO_BUF struct buf why = {};
    nsec_t duration = 0;
    uint64_t amount = 0;
    int64_t number = 0;
    unsigned mode = 0;
    int signal = 1;
    bool flag;

    value_bool(text, &flag, &why);
    value_integer(text, -5, 5, &number, &why);
    value_mode(text, &mode, &why);
    value_duration(text, &duration, &why);
    value_cpu(text, &amount, &why);
    value_size(text, &amount, &why);
    value_signal(text, &signal, &why);
    if (duration < 0 || amount > INT64_MAX || llabs(number) > 5 || mode > 0777 || signal < 1 ||
        signal > SIGRTMAX)
        abort();

    /* Nothing in a URL may break out of the request line or the Host header. */
    if (address_parse_probe(text, "/folder", &target, &why) == 0 && target->path &&
        (strpbrk(target->path, " \r\n") || strpbrk(target->host, " \r\n")))
        abort();
    return 0;
}
