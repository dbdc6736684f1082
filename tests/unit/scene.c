#include "tests/unit/scene.h"

#include "config/config.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

struct fake scene;
const char *scene_unspawnable;

static struct buf notes;
static struct buf shown;
static struct answer answers[32];
static size_t answer_count;

static void note(const char *what, const char *name)
{
    buf_printf(&notes, "%s%s %s", notes.len ? ", " : "", what, name);
}

static void on_event(struct fake_node *subject, const struct tree_event *event)
{
    static const char *const words[TREE_EXITED + 1] = {
        [TREE_STARTED] = "start",     [TREE_RESTARTED] = "restart", [TREE_STOPPING] = "stop",
        [TREE_STOP_IS_SLOW] = "slow", [TREE_KILLED] = "kill",       [TREE_ABANDONED] = "abandon",
        [TREE_GAVE_UP] = "gave-up",
    };
    bool is_child = node_spec(subject->node)->kind == KIND_CHILD;

    if (is_child ? words[event->type] != nullptr
                 : event->type == TREE_GAVE_UP || event->type == TREE_RESTARTED)
        note(words[event->type], node_name(subject->node));
}

static int on_spawn(struct fake_node *child)
{
    return scene_unspawnable && strcmp(node_name(child->node), scene_unspawnable) == 0 ? -EAGAIN
                                                                                       : 0;
}

static void clean_up(void)
{
    if (scene.tree)
        fake_free(&scene);
    for (size_t i = 0; i < answer_count; i++)
        ck_assert_int_eq(answers[i].count, 1);
    answer_count = 0;
    scene_unspawnable = nullptr;
    buf_free(&notes);
    buf_free(&shown);
}

void scene_prepare(TCase *tests)
{
    tcase_add_checked_fixture(tests, nullptr, clean_up);
}

struct spec *load(const char *text)
{
    AUTO_BUF struct buf file = {};

    buf_puts(&file, "[supervisor]\n");
    for (; *text; text++) {
        if (*text == '{')
            buf_puts(&file, "\n[child ");
        else if (*text == '}')
            buf_puts(&file, "]\ncommand = program\n");
        else
            buf_putc(&file, *text);
    }
    return fake_load(buf_str(&file), nullptr);
}

void boot_spec(struct spec *root)
{
    scene.observer = (struct fake_observer){ .spawn = on_spawn, .event = on_event };
    fake_start(&scene, root);
    fake_settle(&scene);
}

void boot(const char *text)
{
    boot_spec(load(text));
}

void given(const char *text)
{
    boot(text);
    noted();
}

struct node *node(const char *name)
{
    struct node *found = tree_find(scene.tree, name);

    ck_assert_msg(found, "there is no %s", name);
    return found;
}

struct node_status status(const char *name)
{
    struct node_status result;

    node_status(node(name), &result);
    return result;
}

const char *detail(const char *name)
{
    buf_clear(&shown);
    node_detail(node(name), &shown);
    return buf_str(&shown);
}

void exits(const char *name, int code)
{
    fake_exit(fake_of(node(name)), code);
    fake_settle(&scene);
}

void crash(const char *name)
{
    exits(name, -SIGKILL);
}

void ready(const char *name)
{
    tree_ready(node(name));
    fake_settle(&scene);
}

void wait_for(nsec_t duration)
{
    fake_advance(&scene, duration);
}

void stubborn(const char *name)
{
    fake_of(node(name))->stubborn = true;
}

static void on_answer(struct tree_request *request, enum fault fault, const char *message,
                      struct node *)
{
    struct answer *answer = CONTAINER_OF(request, struct answer, request);

    answer->count++;
    answer->fault = fault;
    snprintf(answer->message, sizeof answer->message, "%s", message);
}

static struct answer *new_answer(void)
{
    ck_assert_uint_lt(answer_count, COUNT_OF(answers));
    answers[answer_count] = (struct answer){ .request.answer = on_answer };
    return &answers[answer_count++];
}

static struct answer *asked(struct answer *answer, enum fault refusal, struct buf *why)
{
    if (refusal)
        on_answer(&answer->request, refusal, buf_str(why), nullptr);
    fake_settle(&scene);
    return answer;
}

struct answer *ask(verb_fn *verb, const char *name)
{
    AUTO_BUF struct buf why = {};
    struct answer *answer = new_answer();

    return asked(answer, verb(node(name), &answer->request, &why), &why);
}

struct answer *add(const char *name, const char *keys_json)
{
    AUTO_BUF struct buf why = {};
    struct answer *answer = new_answer();
    struct node *parent;
    enum fault fault = tree_parent_for(scene.tree, name, &parent, &why);

    if (!fault) {
        json_auto_t *keys = json_loads(keys_json, 0, nullptr);
        struct spec *spec = config_from_request(node_spec(parent), name, KIND_CHILD, keys, &why);

        ck_assert_msg(spec, "%s", buf_str(&why));
        fault = tree_add(parent, spec, &answer->request, &why);
        spec_unref(spec);
    }
    return asked(answer, fault, &why);
}

struct answer *scale(const char *name, uint32_t instances)
{
    AUTO_BUF struct buf why = {};
    struct answer *answer = new_answer();

    return asked(answer, tree_scale(node(name), instances, &answer->request, &why), &why);
}

static void on_change(void *, enum tree_change change, const char *name, const char *key)
{
    static const char *const words[] = { "added", "removed", "restarted", "updated" };

    note(words[change], name);
    if (key)
        buf_printf(&notes, " (%s)", key);
}

struct answer *reload(const char *text)
{
    AUTO_BUF struct buf why = {};
    struct answer *answer = new_answer();

    return asked(answer, fake_reload(&scene, load(text), on_change, nullptr, &answer->request),
                 &why);
}

void dry_run(const char *text)
{
    struct spec *root = load(text);

    tree_diff(scene.tree, root, on_change, nullptr);
    spec_unref(root);
    fake_settle(&scene);
}

const char *noted(void)
{
    buf_clear(&shown);
    buf_puts(&shown, buf_str(&notes));
    buf_clear(&notes);
    return buf_str(&shown);
}
