// Reports each order as paid, cancelled or timed out, whichever of its records arrives first.
#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include <mortise.h>

#include "kinds.h"

typedef enum { UNKNOWN, HELD, OPEN, SETTLED } phase;

typedef struct {
    phase phase;
    int64_t at;    // When it was created or, if HELD, when its payment or cancellation was made.
    int64_t until; // Its timer, which only a revisit moves to another timeout.
    bool is_paid;  // If HELD.
} order;

static int64_t timeout;
static mortise_value order_state;
static mortise_output main_output, timed_out, unmatched, late;
static mortise_counter paid;
static mortise_histogram seconds_to_pay;

mortise_error mortise_open(mortise_bytes config) {
    if (!mortise_json_duration(mortise_json_field(config, "timeout"), &timeout) || timeout < 0) {
        return "plugin.config.timeout must be a duration such as \"30m\", and not negative";
    }
    order_state = mortise_declare_value("order", MORTISE_FOREVER);
    main_output = mortise_declare_output("main");
    timed_out = mortise_declare_output("timeout");
    unmatched = mortise_declare_output("unmatched");
    late = mortise_declare_output("late");
    paid = mortise_declare_counter("paid");
    const double bounds[] = {10, 60, 300, 900, 3600};
    seconds_to_pay =
        mortise_declare_histogram("seconds-to-pay", bounds, sizeof bounds / sizeof *bounds);
    return read_kinds(config);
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
    if (is_paid) {
        mortise_counter_add(paid, 1);
        // A payment's clock may be behind its order's.
        mortise_histogram_observe(seconds_to_pay, at > open.at ? (double)(at - open.at) / 1000 : 0);
    }
}

static void create_order(int64_t at) {
    order stored = load();
    if (stored.phase == UNKNOWN && is_repeat(CREATE, false)) {
        return;
    }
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
    order held = {.phase = HELD, .at = at, .until = deadline(at), .is_paid = is_paid};
    if (stored.phase == OPEN) {
        settle(stored, is_paid, at);
    } else if (is_repeat(is_paid ? PAY : CANCEL, stored.phase != UNKNOWN)) {
        return;
    } else if (stored.phase != UNKNOWN) {
        reject(is_paid, at);
    } else if (mortise_change_operation() == MORTISE_OP_SNAPSHOT) {
        store(held);
        mortise_set_named_timer("snapshot", MORTISE_EVENT_TIME, held.until);
    } else {
        await(held);
    }
}

// Deleting an open order's own row cancels it. Deleting a payment or an event changes nothing.
static void delete_row(mortise_record record) {
    mortise_bytes id = mortise_row_id();
    bool is_order = strcmp(record.input, mortise_input(0)) == 0 &&
                    (!id.data || are_equal(id, mortise_key()));
    order stored = load();
    if (is_order && stored.phase == OPEN && record.at <= stored.until) {
        settle(stored, false, record.at);
    }
}

mortise_error mortise_process_element(mortise_record record) {
    if (!record.value.data && mortise_change_operation() == MORTISE_OP_DELETE) {
        delete_row(record);
        return MORTISE_OK;
    }
    kind found;
    mortise_error failure = kind_of(record, &found);
    if (found == CREATE) {
        create_order(record.at);
    } else if (found != UNLISTED) {
        close_order(found == PAY, record.at);
    }
    return failure;
}

mortise_error mortise_on_timer(mortise_timer timer) {
    order stored = load();
    if (timer.name) {
        // A snapshot's row for an order that was closed before the job began is not unmatched.
        if (stored.phase != HELD || stored.until != timer.at) {
            return MORTISE_OK;
        }
    } else if (stored.phase == HELD) {
        reject(stored.is_paid, stored.at);
    } else if (stored.phase == OPEN) {
        report(timed_out, "TIMEOUT", stored.at, timer.at);
    }
    mortise_value_clear(order_state);
    return MORTISE_OK;
}

// Gives an open order the deadline of the current timeout.
mortise_error mortise_revisit(void) {
    order stored = load();
    if (stored.phase == OPEN) {
        mortise_cancel_timer(MORTISE_EVENT_TIME, stored.until);
        await(stored);
    }
    return MORTISE_OK;
}
