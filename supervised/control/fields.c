#include "control/fields.h"

#include <string.h>

static void set(struct fields *fields, const char *key, json_t *value)
{
    if (!fields->object)
        fields->object = json_object();
    if (json_object_set_new_nocheck(fields->object, key, value) < 0)
        fields->failed = true;
}

/* Looks for no key in an empty record, as a brief row's mostly is. */
static void drop(struct fields *fields, const char *key)
{
    if (json_object_size(fields->object))
        json_object_del(fields->object, key);
}

void fields_string(struct fields *fields, const char *key, const char *value)
{
    const char *old = value ? json_string_value(json_object_get(fields->object, key)) : nullptr;

    if (!value)
        drop(fields, key);
    else if (!old || strcmp(old, value) != 0)
        set(fields, key, json_text(value, strlen(value)));
}

void fields_integer(struct fields *fields, const char *key, bool present, int64_t value)
{
    if (!present)
        drop(fields, key);
    else if (json_integer_set(json_object_get(fields->object, key), value) < 0)
        set(fields, key, json_integer(value));
}

void fields_flag(struct fields *fields, const char *key, bool present)
{
    if (present)
        set(fields, key, json_true());
    else
        drop(fields, key);
}

void fields_record(struct fields *fields, const char *key, const struct fields *value)
{
    if (value)
        set(fields, key, value->failed ? nullptr : json_incref(value->object));
    else
        drop(fields, key);
}

void fields_time(struct fields *fields, const char *key, nsec_t time)
{
    char stamp[CLOCK_STAMP_LEN + 1];

    clock_stamp(time, stamp);
    set(fields, key, json_stringn_nocheck(stamp, CLOCK_STAMP_LEN));
}

void fields_outcome(struct fields *fields, struct outcome outcome)
{
    fields_string(fields, "reason", tree_reason_name(outcome.reason));
    fields_integer(fields, "code", !outcome.signal && outcome.code >= 0, outcome.code);
    fields_integer(fields, "signal", outcome.signal, outcome.signal);
}

void fields_dump(const struct fields *fields, struct buf *out)
{
    json_append(out, fields->failed ? nullptr : fields->object);
}

json_t *fields_take(struct fields *fields)
{
    json_t *object = fields->failed ? nullptr : json_incref(fields->object);

    fields_free(fields);
    return object;
}

void fields_free(struct fields *fields)
{
    json_decref(fields->object);
    *fields = (struct fields){};
}
