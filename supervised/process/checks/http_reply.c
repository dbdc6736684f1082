#include "process/checks/http_reply.h"

#include <errno.h>

/* How a status line begins, with # for a digit. */
static const char PATTERN[] = "HTTP/#.# ###";
enum { CODE_COLUMN = 9, PATTERN_LEN = sizeof(PATTERN) - 1 };

static void pass_over_interim(struct http_reply *reply, char byte)
{
    if (byte == '\n' && reply->column == 0)
        *reply = (struct http_reply){};
    else if (byte != '\r')
        reply->column = byte != '\n';
}

static void end_code(struct http_reply *reply, char byte)
{
    if ((byte != ' ' && byte != '\r' && byte != '\n') || reply->code < 100) {
        reply->result = -EPROTO;
    } else if (reply->code < 200) {
        reply->interim = true;
        pass_over_interim(reply, byte);
    } else {
        reply->result = reply->code;
    }
}

static void match_pattern(struct http_reply *reply, char byte)
{
    char wanted = PATTERN[reply->column];

    if (wanted == '#' ? byte < '0' || byte > '9' : byte != wanted)
        reply->result = -EPROTO;
    else if (reply->column >= CODE_COLUMN)
        reply->code = (int16_t)(reply->code * 10 + (byte - '0'));
    reply->column++;
}

int http_reply_feed(struct http_reply *reply, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size && reply->result == 0; i++) {
        if (reply->interim)
            pass_over_interim(reply, bytes[i]);
        else if (reply->column == PATTERN_LEN)
            end_code(reply, bytes[i]);
        else
            match_pattern(reply, bytes[i]);
    }
    return reply->result;
}
