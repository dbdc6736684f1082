/* The keys of a `start-child` request, read as a section of a file would be. */
#include "config/config.h"

#include "config/loader.h"
#include "config/words.h"

#include <string.h>

struct request {
    struct loader *loader;
    struct section *section;
    const struct key *key;
};

static void refuse(const struct request *request, const char *cause)
{
    section_error(request->loader, request->section, 0, "%s: %s", request->key->name, cause);
}

/* Adds a string, number or boolean as a file would spell it. */
static bool add_scalar(const struct request *request, struct buf *out, const json_t *value)
{
    if (json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value)) {
        buf_puts(out, json_string_value(value));
    } else if (json_is_integer(value)) {
        buf_printf(out, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    } else if (json_is_real(value)) {
        buf_printf(out, "%.15g", json_real_value(value));
    } else if (json_is_boolean(value)) {
        buf_puts(out, json_is_true(value) ? "true" : "false");
    } else {
        refuse(request, "expected a string, a number or a boolean");
        return false;
    }
    return true;
}

/* A copy that lasts as long as the load, or nullptr after an error. */
static const char *keep(const struct request *request, struct buf *text)
{
    struct loader *loader = request->loader;

    if (text->len > MAX_VALUE) {
        refuse(request, "the value is longer than the limit of 64 KiB");
        return nullptr;
    }
    return loader_need(loader, text->failed ? nullptr : piece_text(&loader->pieces, buf_str(text)));
}

static void add_text(const struct request *request, struct buf *text)
{
    struct entry entry = { .key = key_id(request->key), .text = keep(request, text) };

    if (entry.text)
        loader_add_entry(request->loader, request->section, &entry);
}

static void add_value(const struct request *request, const json_t *value)
{
    AUTO_BUF struct buf text = {};

    if (add_scalar(request, &text, value))
        add_text(request, &text);
}

static void add_argv(const struct request *request, const json_t *words)
{
    struct loader *loader = request->loader;
    size_t count = json_array_size(words);
    const char **argv =
        loader_need(loader, piece_new(&loader->pieces, (count + 1) * sizeof(*argv)));

    for (size_t i = 0; argv && i < count; i++) {
        AUTO_BUF struct buf word = {};

        if (!add_scalar(request, &word, json_array_get(words, i)) ||
            !(argv[i] = keep(request, &word)))
            return;
    }
    if (argv)
        loader_add_entry(
            loader, request->section,
            &(struct entry){ .key = key_id(request->key), .argv = argv, .is_argv = true });
}

static void add_codes(const struct request *request, const json_t *codes)
{
    AUTO_BUF struct buf text = {};

    for (size_t i = 0; i < json_array_size(codes); i++) {
        if (!add_scalar(request, &text, json_array_get(codes, i)))
            return;
        buf_putc(&text, ' ');
    }
    add_text(request, &text);
}

/* The values of an object are taken as they are, with no quotes or variables. */
static void add_variables(const struct request *request, json_t *variables)
{
    const char *name;
    json_t *value;

    json_object_foreach(variables, name, value) {
        AUTO_BUF struct buf plain = {};
        AUTO_BUF struct buf text = {};

        if (strchr(name, '=')) {
            refuse(request, "a variable's name cannot hold `=`");
        } else if (add_scalar(request, &plain, value)) {
            buf_printf(&text, "%s=", name);
            words_quote(&text, buf_str(&plain));
            text.failed |= plain.failed;
            add_text(request, &text);
        }
    }
}

static void add_key(const struct request *request, json_t *value)
{
    enum key_type type = request->key->type;

    if (json_is_object(value) && type == TYPE_ENV) {
        add_variables(request, value);
    } else if (json_is_array(value) && type == TYPE_COMMAND) {
        add_argv(request, value);
    } else if (json_is_array(value) && type == TYPE_CODES) {
        add_codes(request, value);
    } else if (json_is_array(value) && key_repeats(request->key)) {
        for (size_t i = 0; i < json_array_size(value); i++)
            add_value(request, json_array_get(value, i));
    } else {
        add_value(request, value);
    }
}

static struct section *read_request(struct loader *loader, const char *name, enum kind kind,
                                    json_t *keys)
{
    const struct origin *origin = loader_working_directory(loader);
    char *path = loader_need(loader, piece_text(&loader->pieces, name));
    struct request request = { .loader = loader };
    const char *key;
    json_t *value;

    if (!origin || !path || !(path = loader_check_name(loader, origin, 0, path)))
        return nullptr;
    request.section = loader_add_section(loader, kind == KIND_GROUP ? SECTION_GROUP : SECTION_CHILD,
                                         path, origin, 0);
    if (!request.section)
        return nullptr;
    if (keys && !json_is_object(keys))
        section_error(loader, request.section, 0, "the spec must be an object of keys and values");
    json_object_foreach(keys, key, value) {
        if (problems_full(&loader->problems))
            break;
        if ((request.key = loader_find_key(loader, request.section, 0, key)))
            add_key(&request, value);
    }
    return request.section;
}

struct spec *config_from_request(const struct spec *parent, const char *name, enum kind kind,
                                 json_t *keys, struct buf *report)
{
    struct loader loader = { .needs_accounts = true };
    struct section *section = read_request(&loader, name, kind, keys);

    if (section) {
        node_build(&loader, section, parent->settings);
        verify_sections(&loader, false);
    }

    struct spec *spec = section ? spec_ref(section->spec) : nullptr;
    if (loader_finish(&loader, report) == 0)
        return spec;
    spec_unref(spec);
    return nullptr;
}
