#include "output/spares.h"

enum { LARGEST = 512 << 10 };

static void on_expiry(struct ev_loop *, ev_timer *timer, int)
{
    struct spares *spares = CONTAINER_OF(timer, struct spares, expiry);

    if (!spares->used)
        spares_clear(spares);
    spares->used = false;
}

void spares_init(struct spares *spares, struct ev_loop *loop)
{
    *spares = (struct spares){ .loop = loop };
    ev_timer_init(&spares->expiry, on_expiry, 0, 0.25);
}

struct buf spares_take(struct spares *spares)
{
    spares->used = true;
    return spares->count ? spares->bufs[--spares->count] : (struct buf){};
}

void spares_give(struct spares *spares, struct buf *buf)
{
    if (!buf->data || buf->cap > LARGEST || spares->count == MAX_SPARES) {
        buf_free(buf);
        return;
    }
    buf_clear(buf);
    spares->bufs[spares->count++] = *buf;
    *buf = (struct buf){};
    if (!ev_is_active(&spares->expiry))
        ev_timer_again(spares->loop, &spares->expiry);
}

void spares_clear(struct spares *spares)
{
    while (spares->count)
        buf_free(&spares->bufs[--spares->count]);
    ev_timer_stop(spares->loop, &spares->expiry);
}
