// What a call can ask and do, apart from state: its context, timers, outputs and log.
#include <stdlib.h>

#include "mortise_internal.h"
#include "mortise_packed.h"
#include "plugin.h"

void mortise_log(mortise_level level, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    mortise_bytes line = mortise_valid_utf8(mortise_vformat(format, arguments));
    va_end(arguments);
    mortise_plugin_logging_log(level, TO_HOST(plugin_string_t, line));
}

void mortise_abort(const char *message) {
    mortise_plugin_logging_log(MORTISE_LOG_ERROR, HOST_TEXT(message));
    abort();
}

const char *mortise_join_kind(void) {
    plugin_string_t kind;
    return mortise_plugin_setup_join_kind(&kind) ? mortise_terminated(FROM_HOST(kind)) : NULL;
}

mortise_bytes mortise_key(void) {
    if (mortise_call.is_packed) {
        return mortise_copied(mortise_call.key);
    }
    plugin_list_u8_t key;
    mortise_plugin_context_key(&key);
    return FROM_HOST(key);
}

int64_t mortise_watermark(void) {
    return mortise_call.is_packed ? mortise_call.watermark : mortise_plugin_context_watermark();
}

int64_t mortise_now(void) { return mortise_plugin_context_processing_time(); }

bool mortise_find_lookup(const char *name, mortise_lookup *lookup) {
    uint32_t id;
    bool found = mortise_plugin_setup_find_lookup(HOST_TEXT(name), &id);
    lookup->handle = found ? id + 1 : 0;
    return found;
}

mortise_error mortise_lookup_get(mortise_lookup lookup, mortise_bytes *found) {
    plugin_option_list_u8_t row;
    plugin_string_t failure;
    *found = MORTISE_ABSENT;
    if (!mortise_plugin_context_lookup(id_of(lookup.handle), &row, &failure)) {
        return mortise_terminated(FROM_HOST(failure));
    }
    if (row.is_some) {
        *found = FROM_HOST(row.val);
    }
    return MORTISE_OK;
}

const mortise_header *mortise_headers(size_t *count) {
    mortise_plugin_element_list_header_t list;
    mortise_plugin_element_headers(&list);
    mortise_header *headers = mortise_scratch(list.len * sizeof *headers);
    for (size_t i = 0; i < list.len; i++) {
        headers[i].name = mortise_terminated(FROM_HOST(list.ptr[i].f0));
        headers[i].value = list.ptr[i].f1.is_some ? FROM_HOST(list.ptr[i].f1.val) : MORTISE_ABSENT;
    }
    *count = list.len;
    return headers;
}

mortise_bytes mortise_message_key(void) {
    plugin_list_u8_t key;
    return mortise_plugin_element_message_key(&key) ? FROM_HOST(key) : MORTISE_ABSENT;
}

uint32_t mortise_partition(void) { return mortise_plugin_element_partition(); }

uint64_t mortise_offset(void) { return mortise_plugin_element_offset(); }

mortise_bytes mortise_before(void) {
    plugin_list_u8_t row;
    return mortise_plugin_element_before(&row) ? FROM_HOST(row) : MORTISE_ABSENT;
}

mortise_operation mortise_change_operation(void) {
    if (mortise_call.is_plain_record) {
        return MORTISE_OP_NONE;
    }
    mortise_plugin_element_operation_t operation;
    // The contract's enum has the same order, without MORTISE_OP_NONE.
    return mortise_plugin_element_change_operation(&operation) ? MORTISE_OP_INSERT + operation
                                                               : MORTISE_OP_NONE;
}

mortise_bytes mortise_row_id(void) {
    plugin_list_u8_t id;
    return mortise_plugin_element_row_id(&id) ? FROM_HOST(id) : MORTISE_ABSENT;
}

bool mortise_window(int64_t *start, int64_t *end) {
    mortise_plugin_join_tuple2_timestamp_timestamp_t bounds = {mortise_call.window_start,
                                                               mortise_call.window_end};
    if (mortise_call.is_match ? !mortise_call.has_window
                              : !mortise_plugin_join_window_bounds(&bounds)) {
        return false;
    }
    *start = bounds.f0;
    *end = bounds.f1;
    return true;
}

bool mortise_row_version(uint64_t *version) {
    uint64_t found;
    if (!mortise_plugin_join_row_version(&found)) {
        return false;
    }
    *version = found;
    return true;
}

bool mortise_is_correction(void) { return mortise_plugin_join_is_correction(); }

void mortise_set_timer(mortise_clock clock, int64_t at) {
    if (mortise_defer(EFFECT_SET_AT, 0)) {
        mortise_defer_number(clock);
        mortise_defer_number(at);
    } else {
        mortise_plugin_timers_set_at(clock, at);
    }
}

void mortise_cancel_timer(mortise_clock clock, int64_t at) {
    if (mortise_defer(EFFECT_CANCEL_AT, 0)) {
        mortise_defer_number(clock);
        mortise_defer_number(at);
    } else {
        mortise_plugin_timers_cancel_at(clock, at);
    }
}

// The import refuses a name that is not UTF-8 with the clearer cause.
static bool defer_named(effect_kind kind, const char *name) {
    mortise_bytes text = mortise_text(name);
    if (mortise_valid_utf8(text).data != text.data || !mortise_defer(kind, text.size)) {
        return false;
    }
    mortise_defer_string(text);
    return true;
}

void mortise_set_named_timer(const char *name, mortise_clock clock, int64_t at) {
    if (defer_named(EFFECT_SET_NAMED, name)) {
        mortise_defer_number(clock);
        mortise_defer_number(at);
    } else {
        mortise_plugin_timers_set_named(HOST_TEXT(name), clock, at);
    }
}

void mortise_cancel_named_timer(const char *name) {
    if (!defer_named(EFFECT_CANCEL_NAMED, name)) {
        mortise_plugin_timers_cancel_named(HOST_TEXT(name));
    }
}

mortise_output mortise_declare_output(const char *name) {
    return (mortise_output){mortise_plugin_setup_declare_output(HOST_TEXT(name)) + 1};
}

void mortise_emit(mortise_output output, mortise_bytes row) {
    if (!row.data) {
        mortise_abort("mortise_emit was given an absent row");
    }
    if (mortise_defer(EFFECT_EMIT, row.size)) {
        mortise_defer_number(id_of(output.handle));
        mortise_defer_string(row);
    } else {
        mortise_plugin_output_emit(id_of(output.handle), HOST_BYTES(row));
    }
}

void mortise_emit_message(mortise_output output, mortise_bytes key, mortise_bytes value,
                          const mortise_header *headers, size_t header_count) {
    mortise_plugin_output_list_header_t list = {mortise_scratch(header_count * sizeof *list.ptr),
                                                header_count};
    for (size_t i = 0; i < header_count; i++) {
        list.ptr[i].f0 = *HOST_TEXT(headers[i].name);
        list.ptr[i].f1.is_some = headers[i].value.data != NULL;
        list.ptr[i].f1.val = *HOST_BYTES(headers[i].value);
    }
    mortise_apply_pending();
    mortise_plugin_output_emit_message(id_of(output.handle), HOST_BYTES_OR_NULL(key),
                                       HOST_BYTES_OR_NULL(value), &list);
}

void mortise_forward(mortise_output output) {
    mortise_apply_pending();
    mortise_plugin_output_forward(id_of(output.handle));
}

void mortise_set_row_time(int64_t at) {
    mortise_apply_pending();
    mortise_plugin_output_set_row_time(at);
}
