/* Fills in a record that is dumped and then filled in again, which costs less than a new one. */
#pragma once

#include "common/json.h"
#include "tree/tree.h"

/* All zeroes is an empty record. */
struct fields {
    json_t *object;
    bool failed;
};

#define AUTO_FIELDS __attribute__((cleanup(fields_free)))

/* Each of these removes the field instead when its value is nullptr, or not `present`. */
void fields_string(struct fields *fields, const char *key, const char *value);
void fields_integer(struct fields *fields, const char *key, bool present, int64_t value);
void fields_flag(struct fields *fields, const char *key, bool present);
void fields_record(struct fields *fields, const char *key, const struct fields *value);

/* A wall time, in RFC 3339. */
void fields_time(struct fields *fields, const char *key, nsec_t time);

/* `reason`, and `code` or `signal`. */
void fields_outcome(struct fields *fields, struct outcome outcome);

/* Adds the record's JSON text, or marks `out` as failed. */
void fields_dump(const struct fields *fields, struct buf *out);

/* Hands the record over; nullptr if anything failed. */
json_t *fields_take(struct fields *fields);

void fields_free(struct fields *fields);
