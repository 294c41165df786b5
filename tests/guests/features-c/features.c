// Uses every part of the C SDK, as each record's `do` says. Its siblings answer alike.
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include <fnv.h>
#include <mortise.h>

#define QUOTE mortise_json_quote
#define EMIT(...) mortise_emit(main_output, mortise_format(__VA_ARGS__))

static mortise_value last, highest, mean, recent;
static mortise_list history, flood;
static mortise_map squares, names;
static mortise_output main_output, side;
static mortise_lookup levels;
static mortise_counter total, merged;
static mortise_gauge half;
static mortise_histogram sizes;
static int64_t delay;

static int64_t number(mortise_bytes json) {
    int64_t value = 0;
    mortise_json_int(json, &value);
    return value;
}

static mortise_bytes json_of(int64_t value) { return mortise_format("%" PRId64, value); }

static const char *or_null(mortise_bytes json) {
    return json.data ? mortise_format("%.*s", (int)json.size, json.data).data : "null";
}

mortise_error mortise_open(mortise_bytes config) {
    mortise_bytes duration = mortise_json_field(config, "delay");
    if (duration.data && !mortise_json_duration(duration, &delay)) {
        return MORTISE_ERROR("%s is not a duration", or_null(duration));
    }
    if (number(mortise_json_field(config, "version")) == 2) {
        mortise_declare_state_version(2, 1);
    }
    mortise_find_lookup("levels", &levels);
    last = mortise_declare_value("last", MORTISE_FOREVER);
    highest = mortise_declare_value("highest", MORTISE_FOREVER);
    mean = mortise_declare_value("mean", MORTISE_FOREVER);
    recent = mortise_declare_value("recent", (mortise_ttl){MORTISE_EVENT_TIME, 1000});
    history = mortise_declare_list("history", MORTISE_FOREVER);
    flood = mortise_declare_list("flood", MORTISE_FOREVER);
    squares = mortise_declare_map("squares", MORTISE_FOREVER);
    names = mortise_declare_map("names", MORTISE_FOREVER);
    main_output = mortise_declare_output("main");
    side = mortise_declare_output("side");
    total = mortise_declare_counter("total");
    half = mortise_declare_gauge("half");
    sizes = mortise_declare_histogram("sizes", (double[]){1.5, 4, 10}, 3);
    merged = mortise_declare_counter("merged");
    return MORTISE_OK;
}

static mortise_bytes higher(mortise_bytes stored, mortise_bytes added) {
    return number(added) > number(stored) ? added : stored;
}

static mortise_bytes sum_and_count(mortise_bytes stored, mortise_bytes added) {
    return mortise_format("[%" PRId64 ",%" PRId64 "]",
                          number(mortise_json_element(stored, 0)) + number(added),
                          number(mortise_json_element(stored, 1)) + 1);
}

static void add(mortise_bytes n) {
    mortise_value_set(last, n);
    mortise_value_set(recent, n);
    mortise_value_reduce(highest, n, higher);
    mortise_value_aggregate(mean, n, sum_and_count);
    mortise_list_append(history, n);
    mortise_map_set(squares, mortise_int_key(number(n)), json_of(number(n) * number(n)));
    mortise_map_set(names, mortise_format("n%" PRId64, number(n)), n);
}

static void measure(mortise_bytes n) {
    double value = (double)number(n);
    mortise_counter_add(total, value);
    mortise_gauge_set(half, value / 2);
    mortise_histogram_observe(sizes, value);
}

static mortise_bytes value_of(mortise_entry entry) { return entry.value; }

static mortise_bytes int_key_of(mortise_entry entry) {
    int64_t key;
    return mortise_int_from_key(entry.key, &key) ? json_of(key) : MORTISE_ABSENT;
}

static const char *array_of(mortise_cursor *cursor, mortise_bytes (*part)(mortise_entry)) {
    const char *items = "";
    for (mortise_entry entry; mortise_next(cursor, &entry);) {
        items = mortise_format("%s%s%s", items, *items ? "," : "", or_null(part(entry))).data;
    }
    return mortise_format("[%s]", items).data;
}

static void report(void) {
    mortise_bytes totals = mortise_value_get(mean);
    int64_t count = number(mortise_json_element(totals, 1));
    EMIT("{\"last\":%s,\"recent\":%s,\"highest\":%s,\"mean\":%s,\"history\":%s,\"keys\":%s,"
         "\"down\":%s,\"square\":%s,\"named\":%s}",
         or_null(mortise_value_get(last)), or_null(mortise_value_get(recent)),
         or_null(mortise_value_get(highest)),
         count ? json_of(number(mortise_json_element(totals, 0)) / count).data : "null",
         array_of(mortise_list_scan(history), value_of),
         array_of(mortise_map_scan(squares, MORTISE_ABSENT, MORTISE_ABSENT, false), int_key_of),
         array_of(mortise_map_scan(squares, mortise_int_key(-2), mortise_int_key(30), true),
                  int_key_of),
         or_null(mortise_map_get(squares, mortise_int_key(-3))),
         or_null(mortise_map_get(names, mortise_text("n7"))));
}

static void clear(void) {
    mortise_value_clear(last);
    mortise_value_clear(recent);
    mortise_value_clear(highest);
    mortise_value_clear(mean);
    mortise_list_clear(history);
    mortise_map_clear(squares);
    mortise_map_clear(names);
}

static void describe(mortise_record record) {
    size_t headers;
    mortise_headers(&headers);
    EMIT("{\"key\":%s,\"input\":%s,\"at\":%" PRId64 ",\"watermark\":%" PRId64
         ",\"partition\":%" PRIu32 ",\"offset\":%" PRIu64
         ",\"headers\":%zu,\"message_key\":%s,\"before\":%s,\"clock_runs\":%s}",
         QUOTE(mortise_key()), QUOTE(mortise_text(record.input)), record.at, mortise_watermark(),
         mortise_partition(), mortise_offset(), headers, QUOTE(mortise_message_key()),
         or_null(mortise_before()), mortise_now() > 0 ? "true" : "false");
}

static void describe_change(void) {
    static const char *const names[] = {[MORTISE_OP_INSERT] = "insert",
                                        [MORTISE_OP_UPDATE] = "update",
                                        [MORTISE_OP_DELETE] = "delete",
                                        [MORTISE_OP_SNAPSHOT] = "snapshot"};
    EMIT("{\"operation\":\"%s\",\"row_id\":%s}", names[mortise_change_operation()],
         QUOTE(mortise_row_id()));
}

static void retime(mortise_bytes json) {
    int64_t at = 0;
    mortise_json_int(json, &at);
    mortise_forward(side);
    mortise_set_row_time(at);
    mortise_forward(side);
}

static mortise_error echo(mortise_bytes json) {
    int64_t id;
    uint64_t unsigned_id;
    double ratio;
    bool flag;
    if (!mortise_json_int(mortise_json_field(json, "id"), &id) ||
        !mortise_json_uint(mortise_json_field(json, "unsigned"), &unsigned_id) ||
        !mortise_json_double(mortise_json_field(json, "ratio"), &ratio) ||
        !mortise_json_bool(mortise_json_field(json, "flag"), &flag)) {
        return MORTISE_ERROR("cannot decode the record");
    }
    size_t members = 0;
    for (mortise_entry member = {0}; mortise_json_next(mortise_json_field(json, "any"), &member);) {
        members += member.key.data != NULL;
    }
    EMIT("{\"id\":%" PRId64 ",\"unsigned\":%" PRIu64
         ",\"ratio\":%g,\"flag\":%s,\"text\":%s,\"any\":%s,\"members\":%zu}",
         id, unsigned_id, ratio, flag ? "true" : "false",
         QUOTE(mortise_json_string(mortise_json_field(json, "text"))),
         or_null(mortise_json_field(json, "any")), members);
    return MORTISE_OK;
}

static void set_timers(int64_t at) {
    mortise_set_timer(MORTISE_EVENT_TIME, mortise_time_add(at, delay));
    mortise_set_timer(MORTISE_EVENT_TIME, at + 20);
    mortise_cancel_timer(MORTISE_EVENT_TIME, at + 20);
    mortise_set_named_timer("moved", MORTISE_EVENT_TIME, at + 5);
    mortise_set_named_timer("moved", MORTISE_EVENT_TIME, at + 30);
    mortise_set_named_timer("cancelled", MORTISE_EVENT_TIME, at + 40);
    mortise_cancel_named_timer("cancelled");
    mortise_set_named_timer("wall", MORTISE_PROCESSING_TIME, mortise_time_add(INT64_MAX, 1));
}

static void read_own_writes(void) {
    mortise_bytes before = mortise_value_get(last);
    mortise_value_clear(last);
    assert(!mortise_value_get(last).data);
    mortise_value_set(last, json_of(number(before)));
    assert(number(mortise_value_get(last)) == number(before));
    // More effects than the SDK holds back.
    for (int64_t n = 0; n < 4000; n++) {
        mortise_list_append(flood, json_of(n));
    }
    int64_t count = 0;
    mortise_cursor *cursor = mortise_list_scan(flood);
    for (mortise_entry entry; mortise_next(cursor, &entry); count++) {
        assert(number(entry.value) == count);
    }
    assert(count == 4000);
    mortise_list_clear(flood);
}

// Passes the text through state and back, so that the host allocates in the middle of the call.
static void churn(mortise_bytes text) {
    mortise_map_set(names, mortise_text("churned"), text);
    mortise_bytes stored = mortise_map_get(names, mortise_text("churned"));
    assert(stored.size == text.size && memcmp(stored.data, text.data, text.size) == 0);
    memset(mortise_scratch(70000), 1, 8);
    read_own_writes();
}

static mortise_error look_up(void) {
    mortise_bytes found;
    mortise_error failure = mortise_lookup_get(levels, &found);
    if (!failure) {
        EMIT("{\"level\":%s}", or_null(mortise_json_field(found, "level")));
    }
    return failure;
}

mortise_error mortise_process_element(mortise_record record) {
    mortise_bytes action = mortise_json_string(mortise_json_field(record.value, "do"));
    mortise_bytes n = mortise_json_field(record.value, "n");
    mortise_bytes text = mortise_json_field(record.value, "text");
    if (mortise_change_operation() != MORTISE_OP_NONE) {
        describe_change();
    } else if (mortise_is(action, "retime")) {
        retime(n);
    } else if (mortise_is(action, "add")) {
        add(n);
    } else if (mortise_is(action, "measure")) {
        measure(n);
    } else if (mortise_is(action, "remove")) {
        mortise_map_remove(squares, mortise_int_key(number(n)));
    } else if (mortise_is(action, "report")) {
        report();
    } else if (mortise_is(action, "clear")) {
        clear();
    } else if (mortise_is(action, "describe")) {
        describe(record);
    } else if (mortise_is(action, "echo")) {
        return echo(record.value);
    } else if (mortise_is(action, "timers")) {
        set_timers(record.at);
    } else if (mortise_is(action, "route")) {
        mortise_header headers[] = {{"trace", mortise_text("1")}, {"null", MORTISE_ABSENT}};
        mortise_forward(side);
        mortise_emit_message(side, mortise_text("own"), mortise_text("{\"own\":true}"), headers, 2);
    } else if (mortise_is(action, "lookup")) {
        return look_up();
    } else if (mortise_is(action, "log")) {
        mortise_log(MORTISE_LOG_WARN, "logged %s \xff", or_null(n));
        printf("printed %s\n", or_null(n));
    } else if (mortise_is(action, "library")) {
        text = mortise_json_string(text);
        EMIT("{\"library\":%" PRIu64 "}", fnv1a_64(text.data, text.size));
    } else if (mortise_is(action, "churn")) {
        churn(text);
    } else if (mortise_is(action, "fail")) {
        add(n);
        measure(n);
        return MORTISE_ERROR("failed on %s", or_null(n));
    } else if (mortise_is(action, "crash")) {
        add(n);
        measure(n);
        assert(!"crashed on purpose");
    } else if (mortise_is(action, "undeclared")) {
        mortise_forward((mortise_output){0});
    } else {
        return MORTISE_ERROR("cannot do %s", QUOTE(action));
    }
    return MORTISE_OK;
}

mortise_error mortise_on_timer(mortise_timer timer) {
    EMIT("{\"timer\":\"%s\",\"event_time\":%s,\"at\":%" PRId64 "}", timer.name ? timer.name : "",
         timer.clock == MORTISE_EVENT_TIME ? "true" : "false", timer.at);
    return MORTISE_OK;
}

mortise_error mortise_revisit(void) {
    int64_t n = number(mortise_value_get(last));
    mortise_value_set(last, json_of(n + 1));
    mortise_set_named_timer("revisited", MORTISE_EVENT_TIME,
                            mortise_time_add(mortise_watermark(), delay));
    EMIT("{\"revisited\":%s,\"last\":%" PRId64 "}", QUOTE(mortise_key()), n);
    return n < 0 ? MORTISE_ERROR("cannot revisit %" PRId64, n) : MORTISE_OK;
}

mortise_error mortise_merge(const mortise_record *rows, size_t count) {
    assert(count == 2 && strcmp(rows[1].input, "right") == 0);
    mortise_bytes left = mortise_json_field(rows[0].value, "n");
    mortise_bytes right = mortise_json_field(rows[1].value, "n");
    if (number(right) < 0) {
        return MORTISE_OK;
    }
    mortise_bytes found;
    mortise_error failure = mortise_lookup_get(levels, &found);
    if (failure) {
        return failure;
    }
    mortise_counter_add(merged, 1);
    int64_t start;
    int64_t end;
    uint64_t version;
    bool has_window = mortise_window(&start, &end);
    EMIT("{\"left\":%s,\"right\":%s,\"at\":%" PRId64
         ",\"level\":%s,\"window\":%s,\"correction\":%s,\"versioned\":%s}",
         or_null(left), or_null(right), rows[0].at, or_null(mortise_json_field(found, "level")),
         has_window ? mortise_format("[%" PRId64 ",%" PRId64 "]", start, end).data : "null",
         mortise_is_correction() ? "true" : "false",
         mortise_row_version(&version) ? "true" : "false");
    return MORTISE_OK;
}

mortise_error mortise_migrate(uint32_t stored) {
    mortise_value_set(last, json_of(number(mortise_value_get(last)) * 100 + stored));
    return MORTISE_OK;
}
