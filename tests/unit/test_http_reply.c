#include "common/util.h"
#include "process/checks/http_reply.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <string.h>

static const struct {
    const char *text;
    int result;
} REPLIES[] = {
    { "HTTP/1.1 200 OK\r\n\r\n", 200 },
    { "HTTP/1.0 302 Found\n", 302 },
    { "HTTP/1.1 204\r\n", 204 },
    { "HTTP/1.1 503 Busy\r\n\r\nHTTP/1.1 200 OK\r\n", 503 },
    { "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\n", 200 },
    { "HTTP/1.1 100\n\nHTTP/1.1 103 Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 404 No\r\n", 404 },
    { "HTTP/1.1 103 Hints\r\nHTTP/1.1 200 OK\r\n", 0 },
    { "", 0 },
    { "HTTP/1.1 200", 0 },
    { "HTTP/1.1 2000 OK\r\n", -EPROTO },
    { "HTTP/1.1 20 OK\r\n", -EPROTO },
    { "HTTP/1.1 000 OK\r\n", -EPROTO },
    { "HTTP/1.1 ### OK\r\n", -EPROTO },
    { "-ERR unknown command\r\n", -EPROTO },
    { "\x15\x03\x01", -EPROTO },
};

START_TEST(a_reply_reads_the_same_wherever_it_is_cut)
{
    const char *text = REPLIES[_i].text;
    size_t size = strlen(text);

    for (size_t cut = 0; cut <= size; cut++) {
        struct http_reply reply = {};
        http_reply_feed(&reply, text, cut);
        ck_assert_int_eq(http_reply_feed(&reply, text + cut, size - cut), REPLIES[_i].result);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_reply_reads_the_same_wherever_it_is_cut, 0, COUNT_OF(REPLIES));
}
