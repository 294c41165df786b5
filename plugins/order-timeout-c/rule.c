// Reports each order as paid, cancelled or timed out, whichever of its records arrives first.
#include <assert.h>
#include <inttypes.h>

#include <mortise.h>

typedef enum { UNKNOWN, HELD, OPEN, SETTLED } phase;

typedef struct {
    phase phase;
    int64_t at;    // When it was created or, if HELD, when its payment or cancellation was made.
    int64_t until; // Its timer, which a deploy of another timeout must not move.
    bool is_paid;  // If HELD.
} order;

static int64_t timeout;
static mortise_value order_state;
static mortise_output main_output, timed_out, unmatched, late;

mortise_error mortise_open(mortise_bytes config) {
    if (!mortise_json_duration(mortise_json_field(config, "timeout"), &timeout) || timeout < 0) {
        return "plugin.config.timeout must be a duration such as \"30m\", and not negative";
    }
    order_state = mortise_declare_value("order", MORTISE_FOREVER);
    main_output = mortise_declare_output("main");
    timed_out = mortise_declare_output("timeout");
    unmatched = mortise_declare_output("unmatched");
    late = mortise_declare_output("late");
    return MORTISE_OK;
}

static const char *type_name(bool is_paid) { return is_paid ? "PAY" : "CANCEL"; }

static int64_t deadline(int64_t since) { return mortise_time_add(since, timeout); }

// The versions of this rule in other languages store the same JSON, so a job can swap among them.
static void store(order stored) {
    mortise_bytes json;
    if (stored.phase == HELD) {
        json = mortise_format("{\"held\":[\"%s\",%" PRId64 ",%" PRId64 "]}",
                              type_name(stored.is_paid), stored.at, stored.until);
    } else if (stored.phase == OPEN) {
        json = mortise_format("{\"open\":[%" PRId64 ",%" PRId64 "]}", stored.at, stored.until);
    } else {
        json = mortise_format("{\"settled\":%" PRId64 "}", stored.at);
    }
    mortise_value_set(order_state, json);
}

static order load(void) {
    mortise_bytes json = mortise_value_get(order_state);
    mortise_bytes held = mortise_json_field(json, "held");
    mortise_bytes open = mortise_json_field(json, "open");
    order stored = {.phase = UNKNOWN};
    if (mortise_json_int(mortise_json_element(held, 1), &stored.at) &&
        mortise_json_int(mortise_json_element(held, 2), &stored.until)) {
        stored.phase = HELD;
        stored.is_paid = mortise_is(mortise_json_string(mortise_json_element(held, 0)), "PAY");
    } else if (mortise_json_int(mortise_json_element(open, 0), &stored.at) &&
               mortise_json_int(mortise_json_element(open, 1), &stored.until)) {
        stored.phase = OPEN;
    } else if (mortise_json_int(mortise_json_field(json, "settled"), &stored.at)) {
        stored.phase = SETTLED;
    }
    assert((stored.phase != UNKNOWN || !json.data) && "the stored order is not this rule's");
    return stored;
}

static void report(mortise_output output, const char *status, int64_t created_at, int64_t at) {
    mortise_emit(output, mortise_format("{\"order_id\":%s,\"status\":\"%s\",\"created_at\":%" PRId64
                                        ",\"at\":%" PRId64 "}",
                                        mortise_json_quote(mortise_key()), status, created_at, at));
}

static void reject(bool is_paid, int64_t at) {
    mortise_emit(unmatched,
                 mortise_format("{\"order_id\":%s,\"type\":\"%s\",\"at\":%" PRId64 "}",
                                mortise_json_quote(mortise_key()), type_name(is_paid), at));
}

static order await(order waiting) {
    waiting.until = deadline(waiting.at);
    store(waiting);
    mortise_set_timer(MORTISE_EVENT_TIME, waiting.until);
    return waiting;
}

static void settle(order open, bool is_paid, int64_t at) {
    if (at > open.until) {
        reject(is_paid, at);
        return;
    }
    store((order){.phase = SETTLED, .at = open.at});
    report(main_output, is_paid ? "PAID" : "CANCELLED", open.at, at);
}

static void create_order(int64_t at) {
    order stored = load();
    if (stored.phase == UNKNOWN && deadline(at) <= mortise_watermark()) {
        mortise_forward(late);
    } else if (stored.phase == UNKNOWN) {
        await((order){.phase = OPEN, .at = at});
    } else if (stored.phase == HELD) {
        mortise_cancel_timer(MORTISE_EVENT_TIME, stored.until);
        settle(await((order){.phase = OPEN, .at = at}), stored.is_paid, stored.at);
    }
}

static void close_order(bool is_paid, int64_t at) {
    order stored = load();
    if (stored.phase == UNKNOWN) {
        await((order){.phase = HELD, .at = at, .is_paid = is_paid});
    } else if (stored.phase == OPEN) {
        settle(stored, is_paid, at);
    } else {
        reject(is_paid, at);
    }
}

mortise_error mortise_process_element(mortise_record record) {
    mortise_bytes type = mortise_json_string(mortise_json_field(record.value, "type"));
    if (mortise_is(type, "CREATE")) {
        create_order(record.at);
    } else if (mortise_is(type, "PAY") || mortise_is(type, "CANCEL")) {
        close_order(mortise_is(type, "PAY"), record.at);
    } else {
        return MORTISE_ERROR("type is %s, not CREATE, PAY or CANCEL", mortise_json_quote(type));
    }
    return MORTISE_OK;
}

mortise_error mortise_on_timer(mortise_timer timer) {
    order stored = load();
    if (stored.phase == HELD) {
        reject(stored.is_paid, stored.at);
    } else if (stored.phase == OPEN) {
        report(timed_out, "TIMEOUT", stored.at, timer.at);
    }
    mortise_value_clear(order_state);
    return MORTISE_OK;
}
