#include "output/pool.h"

#include <pthread.h>
#include <signal.h>
#include <sys/param.h>
#include <time.h>

enum {
    READY_THREADS = 2, /* started as soon as there is work for them, and kept */
    STACK_SIZE = 128 << 10,
    TURN_WEIGHT = 256 << 10, /* a lane's share before others get theirs, and its memory returns */
};

constexpr nsec_t STARVED = 10 * MSEC;
constexpr nsec_t RETRY = 250 * MSEC;

struct pool {
    struct ev_loop *loop;
    pool_run_fn *run;
    pool_done_fn *done;
    ev_async collect;
    ev_timer starved;

    pthread_mutex_t lock; /* guards the rest, and the lanes */
    pthread_cond_t work;
    pthread_cond_t settled;
    STAILQ_HEAD(, lane) queue;
    struct tasks finished;
    size_t queued;
    size_t threads;
    size_t running;
    nsec_t last_finish;
    bool insisting;
    bool closed;
};

static void enqueue(struct pool *pool, struct lane *lane)
{
    lane->since = clock_monotonic();
    STAILQ_INSERT_TAIL(&pool->queue, lane, link);
    pool->queued++;
}

static void run_next(struct pool *pool)
{
    struct lane *lane = STAILQ_FIRST(&pool->queue);
    struct tasks turn = STAILQ_HEAD_INITIALIZER(turn);

    STAILQ_REMOVE_HEAD(&pool->queue, link);
    pool->queued--;
    for (size_t weight = 0; weight < TURN_WEIGHT && !STAILQ_EMPTY(&lane->tasks);) {
        struct task *task = STAILQ_FIRST(&lane->tasks);

        STAILQ_REMOVE_HEAD(&lane->tasks, link);
        STAILQ_INSERT_TAIL(&turn, task, link);
        weight += task->weight;
    }

    pool->running++;
    pthread_mutex_unlock(&pool->lock);
    pool->run(lane, &turn);
    pthread_mutex_lock(&pool->lock);
    pool->running--;

    STAILQ_CONCAT(&pool->finished, &turn);
    pool->last_finish = clock_monotonic();
    lane->busy = !STAILQ_EMPTY(&lane->tasks);
    if (lane->busy)
        enqueue(pool, lane);
    else
        pthread_cond_signal(&pool->settled);
    if (!pool->closed)
        ev_async_send(pool->loop, &pool->collect);
}

static size_t idle_threads(const struct pool *pool)
{
    return pool->threads - pool->running;
}

static void *serve(void *context)
{
    struct pool *pool = context;

    pthread_mutex_lock(&pool->lock);
    while (!pool->closed) {
        if (pool->queued)
            run_next(pool);
        else if (idle_threads(pool) > READY_THREADS)
            break;
        else
            pthread_cond_wait(&pool->work, &pool->lock);
    }
    pool->threads--;
    pthread_cond_signal(&pool->settled);
    pthread_mutex_unlock(&pool->lock);
    return nullptr;
}

static bool add_thread(struct pool *pool)
{
    pthread_attr_t attributes;
    pthread_t thread;
    sigset_t all;
    sigset_t before;

    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    bool started = pthread_create(&thread, &attributes, serve, pool) == 0;
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    pthread_attr_destroy(&attributes);
    pool->threads += started;
    while (pool->insisting && !pool->threads && pool->queued)
        run_next(pool);
    return started;
}

static size_t unserved(const struct pool *pool)
{
    return pool->queued - MIN(pool->queued, idle_threads(pool));
}

static void watch_queue(struct pool *pool, nsec_t delay)
{
    if (ev_is_active(&pool->starved))
        return;
    ev_timer_set(&pool->starved, (double)delay / SEC, 0);
    ev_timer_start(pool->loop, &pool->starved);
}

/* Adds a thread for a lane that has waited too long, and doubles them while all are stuck. */
static void on_starved(struct ev_loop *, ev_timer *timer, int)
{
    struct pool *pool = CONTAINER_OF(timer, struct pool, starved);
    nsec_t overdue = clock_monotonic() - STARVED;
    bool started = true;

    pthread_mutex_lock(&pool->lock);
    if (unserved(pool) && STAILQ_FIRST(&pool->queue)->since <= overdue) {
        size_t wanted = pool->last_finish <= overdue ? MAX(pool->running, 1) : 1;

        while (wanted-- && unserved(pool) && started)
            started = add_thread(pool);
    }
    if (pool->queued)
        watch_queue(pool, started ? STARVED : RETRY);
    pthread_mutex_unlock(&pool->lock);
}

static void on_collect(struct ev_loop *, ev_async *async, int)
{
    pool_collect(CONTAINER_OF(async, struct pool, collect));
}

struct pool *pool_new(struct ev_loop *loop, pool_run_fn *run, pool_done_fn *done)
{
    struct pool *pool = malloc(sizeof *pool);
    pthread_condattr_t monotonic;

    if (!pool)
        return nullptr;
    *pool = (struct pool){ .loop = loop, .run = run, .done = done };
    STAILQ_INIT(&pool->queue);
    STAILQ_INIT(&pool->finished);
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_mutex_init(&pool->lock, nullptr);
    pthread_cond_init(&pool->work, nullptr);
    pthread_cond_init(&pool->settled, &monotonic);
    pthread_condattr_destroy(&monotonic);
    ev_init(&pool->starved, on_starved);
    ev_async_init(&pool->collect, on_collect);
    ev_async_start(loop, &pool->collect);
    return pool;
}

void pool_submit(struct pool *pool, struct lane *lane, struct tasks *tasks)
{
    pthread_mutex_lock(&pool->lock);
    bool joins = !lane->busy;
    if (joins) {
        lane->busy = true;
        STAILQ_INIT(&lane->tasks);
        enqueue(pool, lane);
    }
    STAILQ_CONCAT(&lane->tasks, tasks);
    if (unserved(pool) && pool->threads < READY_THREADS)
        add_thread(pool);
    if (unserved(pool))
        watch_queue(pool, STARVED);
    pthread_mutex_unlock(&pool->lock);
    if (joins)
        pthread_cond_signal(&pool->work);
}

bool pool_wait(struct pool *pool, struct lane *lane, nsec_t patience)
{
    nsec_t end = clock_monotonic() + patience;
    struct timespec deadline = { .tv_sec = end / SEC, .tv_nsec = end % SEC };

    pthread_mutex_lock(&pool->lock);
    bool served = !lane->busy || !unserved(pool) || add_thread(pool) || pool->threads;
    while (served && lane->busy)
        served = pthread_cond_timedwait(&pool->settled, &pool->lock, &deadline) == 0;
    bool settled = !lane->busy;
    pthread_mutex_unlock(&pool->lock);
    return settled;
}

void pool_insist(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->insisting = true;
    pthread_mutex_unlock(&pool->lock);
}

void pool_collect(struct pool *pool)
{
    struct tasks finished = STAILQ_HEAD_INITIALIZER(finished);

    pthread_mutex_lock(&pool->lock);
    STAILQ_CONCAT(&finished, &pool->finished);
    pthread_mutex_unlock(&pool->lock);
    for (struct task *task = STAILQ_FIRST(&finished), *next; task; task = next) {
        next = STAILQ_NEXT(task, link);
        pool->done(task);
    }
}

bool pool_free(struct pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    bool empty = !pool->running && !pool->queued && STAILQ_EMPTY(&pool->finished);
    pthread_cond_broadcast(&pool->work);
    while (idle_threads(pool))
        pthread_cond_wait(&pool->settled, &pool->lock);
    pthread_mutex_unlock(&pool->lock);

    ev_async_stop(pool->loop, &pool->collect);
    ev_timer_stop(pool->loop, &pool->starved);
    if (!empty)
        return false;
    pthread_cond_destroy(&pool->work);
    pthread_cond_destroy(&pool->settled);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
    return true;
}
