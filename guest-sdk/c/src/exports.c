// The functions that the host calls, which pass each call on to the plugin's own.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mortise_internal.h"
#include "mortise_packed.h"
#include "plugin.h"

// Null unless the plugin defines them.
#pragma weak mortise_process_element
#pragma weak mortise_on_timer
#pragma weak mortise_merge
#pragma weak mortise_migrate
#pragma weak mortise_revisit

// `mortise build` sets this for a project that calls the contract's imports itself. The SDK cannot
// see those calls, so it must neither hold effects back nor trust the state in a request.
#ifndef MORTISE_DIRECT_IMPORTS
#define MORTISE_DIRECT_IMPORTS 0
#endif

enum { RECORD_REQUEST, EVENT_TIMER_REQUEST, PROCESSING_TIMER_REQUEST, MATCH_REQUEST };

call_facts mortise_call;

static char **input_names;
static size_t input_count;
static bool must_migrate;

const char *mortise_input(size_t index) { return index < input_count ? input_names[index] : NULL; }

void mortise_declare_state_version(uint32_t current, uint32_t oldest) {
    mortise_plugin_setup_declare_state_version(current, oldest);
    must_migrate = oldest < current;
}

static bool finish(mortise_error error, plugin_string_t *message) {
    if (error) {
        // The bindings free this copy once the host has read it.
        mortise_bytes text = mortise_valid_utf8(mortise_text(error));
        plugin_string_dup_n(message, text.data, text.size);
    }
    // What printf has buffered belongs in the log of this call, not of a later key's.
    fflush(NULL);
    mortise_release_scratch();
    return !error;
}

static mortise_error open_plugin(mortise_bytes config) {
    const char *kind = mortise_join_kind();
    if (kind && !mortise_merge) {
        return mortise_format("the job has a join of kind %s, but the plugin does not define "
                              "mortise_merge",
                              kind)
            .data;
    }
    if (!kind && !mortise_process_element) {
        return "the job has no [join], but the plugin does not define mortise_process_element";
    }
    if (!kind && mortise_revisit) {
        mortise_plugin_setup_declare_revisit();
    }
    mortise_error error = mortise_open(config);
    if (!error && must_migrate && !mortise_migrate) {
        return "older state versions are declared, but the plugin does not define mortise_migrate";
    }
    return error;
}

bool exports_mortise_plugin_lifecycle_open(plugin_string_t *config, plugin_list_string_t *inputs,
                                           plugin_string_t *message) {
    input_names = calloc(inputs->len, sizeof *input_names);
    for (; input_count < inputs->len; input_count++) {
        mortise_bytes name = FROM_HOST(inputs->ptr[input_count]);
        input_names[input_count] = strndup(name.data, name.size);
    }
    return finish(open_plugin(FROM_HOST(*config)), message);
}

static mortise_error on_timer(mortise_clock clock, int64_t at, mortise_bytes name) {
    if (!mortise_on_timer) {
        return "a timer fired, but the plugin does not define mortise_on_timer";
    }
    return mortise_on_timer((mortise_timer){clock, at, mortise_copied(name).data});
}

static mortise_error handle_match(request_fields from) {
    mortise_call.is_match = true;
    mortise_call.has_window = read_number(&from) == 1;
    mortise_call.window_start = read_number(&from);
    mortise_call.window_end = read_number(&from);
    mortise_record *rows = mortise_scratch(input_count * sizeof *rows);
    for (size_t i = 0; i < input_count; i++) {
        rows[i].input = mortise_input(i);
        rows[i].at = read_number(&from);
        rows[i].value = mortise_copied(read_string(&from));
    }
    return mortise_merge(rows, input_count);
}

static mortise_error handle(request_fields from) {
    int64_t kind = read_number(&from);
    mortise_call.is_packed = true;
    mortise_call.defers_effects = !MORTISE_DIRECT_IMPORTS;
    mortise_call.watermark = read_number(&from);
    mortise_call.key = read_string(&from);
    if (kind == MATCH_REQUEST) {
        return handle_match(from);
    }
    if (kind == RECORD_REQUEST) {
        mortise_record record = {.input = mortise_input((size_t)read_number(&from))};
        record.at = read_number(&from);
        mortise_call.is_plain_record = read_number(&from) == 0;
        record.value = mortise_copied(read_string(&from));
        mortise_call.values = MORTISE_DIRECT_IMPORTS ? NULL : from;
        return mortise_process_element(record);
    }
    int64_t at = read_number(&from);
    mortise_bytes name = read_string(&from);
    mortise_call.values = MORTISE_DIRECT_IMPORTS ? NULL : from;
    return on_timer(kind == EVENT_TIMER_REQUEST ? MORTISE_EVENT_TIME : MORTISE_PROCESSING_TIME, at,
                    name);
}

bool exports_mortise_plugin_packed_handle(plugin_list_u8_t *request, plugin_list_u8_t *effects,
                                          plugin_string_t *message) {
    mortise_error error = handle(FROM_HOST(*request).data);
    mortise_bytes pending = mortise_take_pending();
    mortise_call = (call_facts){0};
    *effects = (plugin_list_u8_t){NULL, 0};
    if (!error && pending.size > 0) {
        // The bindings free this copy once the host has read it.
        *effects = (plugin_list_u8_t){malloc(pending.size), pending.size};
        if (!effects->ptr) {
            abort();
        }
        memcpy(effects->ptr, pending.data, pending.size);
    }
    return finish(error, message);
}

bool exports_mortise_plugin_processor_process_element(uint32_t input, int64_t at,
                                                      plugin_list_u8_t *value,
                                                      plugin_string_t *message) {
    mortise_record record = {mortise_input(input), at, value ? FROM_HOST(*value) : MORTISE_ABSENT};
    return finish(mortise_process_element(record), message);
}

bool exports_mortise_plugin_processor_on_timer(uint8_t clock, int64_t at, plugin_string_t *name,
                                               plugin_string_t *message) {
    return finish(on_timer(clock, at, name ? FROM_HOST(*name) : MORTISE_ABSENT), message);
}

bool exports_mortise_plugin_merger_merge(exports_mortise_plugin_merger_list_option_row_t *slots,
                                         plugin_string_t *message) {
    mortise_record *rows = mortise_scratch(slots->len * sizeof *rows);
    for (size_t i = 0; i < slots->len; i++) {
        rows[i] = (mortise_record){.input = mortise_input(i)};
        if (slots->ptr[i].is_some) {
            rows[i].at = slots->ptr[i].val.at;
            rows[i].value = FROM_HOST(slots->ptr[i].val.value);
        }
    }
    return finish(mortise_merge(rows, slots->len), message);
}

bool exports_mortise_plugin_migrator_migrate(uint32_t stored, plugin_string_t *message) {
    return finish(mortise_migrate(stored), message);
}

bool exports_mortise_plugin_revisitor_revisit(plugin_string_t *message) {
    return finish(mortise_revisit(), message);
}
