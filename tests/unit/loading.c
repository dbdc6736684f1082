#include "tests/unit/loading.h"

#include "tests/unit/folder.h"

#include <stdio.h>
#include <unistd.h>

static char folder[32];
static struct buf roots;
static struct buf report;
static struct buf path;

static void set_up(void)
{
    snprintf(folder, sizeof(folder), "/tmp/svXXXXXX");
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static void tear_down(void)
{
    for (size_t i = 0; i < roots.len / sizeof(struct spec *); i++)
        spec_unref(((struct spec **)roots.data)[i]);
    buf_free(&roots);
    buf_free(&report);
    buf_free(&path);
    folder_remove(folder);
}

void loading_fixture(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
}

void write_file(const char *name, const char *text)
{
    FILE *file = fopen(name, "w");

    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

const char *in_folder(const char *name)
{
    AUTO_FREE char *here = getcwd(nullptr, 0);

    buf_clear(&path);
    buf_printf(&path, "%s/%s", here, name);
    return buf_str(&path);
}

static struct spec *load(const char *text)
{
    struct config config;

    write_file("t.ini", text);
    buf_clear(&report);
    if (config_load(&(struct config_source){ .file = "t.ini" }, &config, &report) < 0)
        return nullptr;

    struct spec *root = spec_ref(config.root);
    buf_add(&roots, &root, sizeof(struct spec *));
    config_free(&config);
    return root;
}

struct spec *loaded(const char *text)
{
    struct spec *root = load(text);

    ck_assert_msg(root != nullptr, "%.500s\nwas refused: %.2000s", text, buf_str(&report));
    return root;
}

const char *refused(const char *text)
{
    ck_assert_msg(load(text) == nullptr, "%.500s\nwas accepted", text);
    return buf_str(&report);
}

const char *last_report(void)
{
    return buf_str(&report);
}

struct spec *child_with(const char *keys)
{
    AUTO_BUF struct buf text = {};
    bool has_command = strncmp(keys, "command", 7) == 0 || strncmp(keys, "shell", 5) == 0;

    buf_printf(&text, "[child c]\n%s%s\n", has_command ? "" : "command = x\n", keys);
    return named(loaded(buf_str(&text)), "c");
}

static struct spec *search(struct spec *top, const char *name)
{
    struct spec *found = strcmp(top->name, name) == 0 ? top : nullptr;

    for (uint32_t i = 0; !found && top->kind == KIND_GROUP && i < top->member_count; i++)
        found = search(top->members[i], name);
    return found;
}

struct spec *named(struct spec *top, const char *name)
{
    struct spec *found = search(top, name);

    ck_assert_msg(found != nullptr, "there is no %s", name);
    return found;
}
