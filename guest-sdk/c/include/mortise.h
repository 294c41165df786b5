// The SDK for writing a Mortise plugin in C.
//
// Every call belongs to one key and is a transaction: if it fails, its writes, timers and outputs
// are dropped. The host may replace the instance between any two calls, so keep in globals only
// what mortise_open can rebuild.
//
// Whatever this SDK hands you lives until the current call returns, and is never yours to free.
// Whatever you pass to it is copied.
#ifndef MORTISE_H
#define MORTISE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MORTISE_PRINTF(string, first) __attribute__((format(printf, string, first)))

// ---- Bytes and memory

// A byte string, which need not end in a zero. Its data is NULL if it is absent.
typedef struct {
    const char *data;
    size_t size;
} mortise_bytes;

#define MORTISE_ABSENT ((mortise_bytes){NULL, 0})

// The bytes of a C string. NULL gives MORTISE_ABSENT.
mortise_bytes mortise_text(const char *text);
// Whether the bytes are present and spell exactly this text.
bool mortise_is(mortise_bytes bytes, const char *text);
// Formats as printf does. A zero follows the bytes, so their data is also a C string.
mortise_bytes mortise_format(const char *format, ...) MORTISE_PRINTF(1, 2);
// Memory that is released when the call returns. Never NULL.
void *mortise_scratch(size_t size);

// ---- Failure and logging

// NULL for success, or the message with which the call fails.
typedef const char *mortise_error;

#define MORTISE_OK ((mortise_error)NULL)
// A formatted error, with the file and line in front.
#define MORTISE_ERROR(...)                                                                         \
    (mortise_format("%s:%d: %s", __FILE__, __LINE__, mortise_format(__VA_ARGS__).data).data)

typedef enum {
    MORTISE_LOG_TRACE,
    MORTISE_LOG_DEBUG,
    MORTISE_LOG_INFO,
    MORTISE_LOG_WARN,
    MORTISE_LOG_ERROR
} mortise_level;

void mortise_log(mortise_level level, const char *format, ...) MORTISE_PRINTF(2, 3);

// ---- Time, always in milliseconds

typedef enum { MORTISE_EVENT_TIME, MORTISE_PROCESSING_TIME } mortise_clock;

// at + duration, stopping at the smallest or largest time rather than overflowing.
int64_t mortise_time_add(int64_t at, int64_t duration);

// ---- What a plugin defines: mortise_open, and whichever of the others it needs

typedef struct {
    const char *input;   // The name of the input that it came from.
    int64_t at;          // Its event time.
    mortise_bytes value; // JSON, unless the input is raw. Absent for a tombstone or deleted row.
} mortise_record;

typedef struct {
    mortise_clock clock;
    int64_t at;       // The time that it was set for.
    const char *name; // NULL for an unnamed timer.
} mortise_timer;

// Runs once in each instance. `config` is the job's [plugin.config] as a JSON object.
mortise_error mortise_open(mortise_bytes config);
// Handles a record of a job that has no join.
mortise_error mortise_process_element(mortise_record record);
// Handles a timer. It is gone by now, and may be set again.
mortise_error mortise_on_timer(mortise_timer timer);
// Shapes a join's match: emit one row to accept it, or none to reject it. There is a row per input,
// in the job's order; the missing side of an outer row has an absent value.
mortise_error mortise_merge(const mortise_record *rows, size_t count);
// Converts the current key's state and timers from version `stored`. It cannot emit.
mortise_error mortise_migrate(uint32_t stored);
// Brings the current key up to date, when an operator asks for it with `mortise revisit`. It may do
// all that mortise_on_timer may.
mortise_error mortise_revisit(void);

// ---- Declarations, for mortise_open only. A name is 1 to 64 ASCII letters, digits, - or _.

// Each handle has a type of its own, so that the compiler tells them apart.
// clang-format off
typedef struct { uint32_t handle; } mortise_value;
typedef struct { uint32_t handle; } mortise_list;
typedef struct { uint32_t handle; } mortise_map;
typedef struct { uint32_t handle; } mortise_output;
typedef struct { uint32_t handle; } mortise_lookup;
typedef struct { uint32_t handle; } mortise_counter;
typedef struct { uint32_t handle; } mortise_gauge;
typedef struct { uint32_t handle; } mortise_histogram;
// clang-format on

// How long a value, or each entry of a list or map, lives after it was last written.
typedef struct {
    mortise_clock clock;
    int64_t millis;
} mortise_ttl;

#define MORTISE_FOREVER ((mortise_ttl){MORTISE_EVENT_TIME, INT64_MAX})

mortise_value mortise_declare_value(const char *name, mortise_ttl ttl);
mortise_list mortise_declare_list(const char *name, mortise_ttl ttl);
mortise_map mortise_declare_map(const char *name, mortise_ttl ttl);
// Declares "main", "late" or a side output.
mortise_output mortise_declare_output(const char *name);
// A sum over all keys.
mortise_counter mortise_declare_counter(const char *name);
// The value that was set last, under whichever key.
mortise_gauge mortise_declare_gauge(const char *name);
// How many values were at or below each of 1 to 32 rising bounds.
mortise_histogram mortise_declare_histogram(const char *name, const double *bounds, size_t count);
// The version of the state that this plugin writes, and the oldest it can migrate. Both default
// to 1.
void mortise_declare_state_version(uint32_t current, uint32_t oldest);
// False if the job has no lookup of this name.
bool mortise_find_lookup(const char *name, mortise_lookup *lookup);
// The job's join.kind, or NULL.
const char *mortise_join_kind(void);

// ---- The call in progress

// The name of the job's input at this index, or NULL past the last. Valid for the instance's life.
const char *mortise_input(size_t index);
// The key field's text, a JSON array of strings for several fields, or the Kafka key's own bytes.
mortise_bytes mortise_key(void);
int64_t mortise_watermark(void);
// The time on the processing-time clock.
int64_t mortise_now(void);
// What a lookup fetched, as JSON: absent if it found nothing. An error if the fetch failed.
mortise_error mortise_lookup_get(mortise_lookup lookup, mortise_bytes *found);

// A Kafka header. Names may repeat, and an absent value is null.
typedef struct {
    const char *name;
    mortise_bytes value;
} mortise_header;

// What a change did to its row. A row that moves to another key is a delete under the old key, and
// an update under the new one.
typedef enum {
    MORTISE_OP_NONE, // The input is not a change stream.
    MORTISE_OP_INSERT,
    MORTISE_OP_UPDATE, // An `upsert` input reports its inserts as updates too.
    MORTISE_OP_DELETE,
    MORTISE_OP_SNAPSHOT // The row was read from the table, and not from its log.
} mortise_operation;

// For mortise_process_element only.
const mortise_header *mortise_headers(size_t *count);
mortise_bytes mortise_message_key(void);
uint32_t mortise_partition(void);
uint64_t mortise_offset(void);
mortise_bytes mortise_before(void);
mortise_operation mortise_change_operation(void);
// Which row of its table the record is, written like a key. Absent if the input has no `id`.
mortise_bytes mortise_row_id(void);

// For mortise_merge only. The first two are false unless the join is `window` or `latest`.
bool mortise_window(int64_t *start, int64_t *end);
bool mortise_row_version(uint64_t *version);
bool mortise_is_correction(void);

// ---- The current key's state

mortise_bytes mortise_value_get(mortise_value state);
void mortise_value_set(mortise_value state, mortise_bytes value);
void mortise_value_clear(mortise_value state);

typedef mortise_bytes (*mortise_combiner)(mortise_bytes stored, mortise_bytes added);

// Reducing state: stores and returns combine(stored, added), or `added` if nothing is stored.
mortise_bytes mortise_value_reduce(mortise_value state, mortise_bytes added,
                                   mortise_combiner combine);
// Aggregating state: stores and returns combine(stored, added), where `stored` is absent at first.
mortise_bytes mortise_value_aggregate(mortise_value state, mortise_bytes added,
                                      mortise_combiner combine);

mortise_bytes mortise_map_get(mortise_map state, mortise_bytes key);
void mortise_map_set(mortise_map state, mortise_bytes key, mortise_bytes value);
void mortise_map_remove(mortise_map state, mortise_bytes key);
void mortise_map_clear(mortise_map state);
// Map keys sort as bytes. These convert a number to a key that sorts by value, and back.
mortise_bytes mortise_int_key(int64_t number);
bool mortise_int_from_key(mortise_bytes key, int64_t *number);

void mortise_list_append(mortise_list state, mortise_bytes value);
void mortise_list_clear(mortise_list state);

// A walk over a list or map, which reads a page at a time. The state may change meanwhile.
typedef struct mortise_cursor mortise_cursor;

typedef struct {
    mortise_bytes key, value;
} mortise_entry;

// The entries with from <= key < before. An absent bound is open.
mortise_cursor *mortise_map_scan(mortise_map state, mortise_bytes from, mortise_bytes before,
                                 bool descending);
// The values, oldest first.
mortise_cursor *mortise_list_scan(mortise_list state);
// False at the end.
bool mortise_next(mortise_cursor *cursor, mortise_entry *entry);

// ---- The current key's timers

// There is one unnamed timer per clock and time.
void mortise_set_timer(mortise_clock clock, int64_t at);
void mortise_cancel_timer(mortise_clock clock, int64_t at);
// Setting a named timer again moves it.
void mortise_set_named_timer(const char *name, mortise_clock clock, int64_t at);
void mortise_cancel_named_timer(const char *name);

// ---- Results

void mortise_emit(mortise_output output, mortise_bytes row);
// An absent key is the default one, and an absent value makes a tombstone.
void mortise_emit_message(mortise_output output, mortise_bytes key, mortise_bytes value,
                          const mortise_header *headers, size_t header_count);
// Emits the record being processed, unchanged.
void mortise_forward(mortise_output output);
// Gives the rows that this call emits from here on the event time that a later stage sees. Not for
// mortise_merge.
void mortise_set_row_time(int64_t at);

// ---- Metrics, for every call but mortise_open
//
// A value counts once its call is committed. One that is not finite fails the call, as does a
// negative amount for a counter.

void mortise_counter_add(mortise_counter counter, double amount);
void mortise_gauge_set(mortise_gauge gauge, double value);
void mortise_histogram_observe(mortise_histogram histogram, double value);

// ---- JSON. A value is its own text, so a number passed along keeps every digit.
//
// These pick values out of well-formed JSON and do not validate it. An absent value, or one of
// another type, gives absent or false, so calls can be nested.

// A field, found as the host finds a job's key. Of two members with one name, the last counts.
// "a.b.c" is the first that exists of: c within b within a, "b.c" within a, and "a.b.c". A null is
// given as its text, which every function here that reads a value takes as absent.
mortise_bytes mortise_json_field(mortise_bytes object, const char *name);
// An array's element, counting from 0.
mortise_bytes mortise_json_element(mortise_bytes array, size_t index);
// Steps through an array or object. Start with a zeroed entry; its key is a member's name.
bool mortise_json_next(mortise_bytes container, mortise_entry *entry);
// A string's content, unescaped. A zero follows the bytes.
mortise_bytes mortise_json_string(mortise_bytes json);
// False also for a fraction, an exponent or a number out of range.
bool mortise_json_int(mortise_bytes json, int64_t *number);
bool mortise_json_uint(mortise_bytes json, uint64_t *number);
bool mortise_json_double(mortise_bytes json, double *number);
bool mortise_json_bool(mortise_bytes json, bool *truth);
// A string such as "30m": a number and one of ms, s, m, h or d.
bool mortise_json_duration(mortise_bytes json, int64_t *millis);
// A JSON string with its quotes, to put into mortise_format with %s. Absent text gives null, and
// bytes that are not UTF-8 become U+FFFD.
const char *mortise_json_quote(mortise_bytes text);

#endif
