#include "kinds.h"

#include <string.h>

enum { MAX_VALUES = 64, MAX_TEXT_BYTES = 128 };

// Copies, since the config lives only until mortise_open returns.
static char field[MAX_TEXT_BYTES + 1] = "type";
static struct {
    char text[MAX_TEXT_BYTES + 1];
    size_t size;
    kind kind;
} values[MAX_VALUES];
static size_t value_count;

bool are_equal(mortise_bytes one, mortise_bytes other) {
    return one.data && other.data && one.size == other.size &&
           memcmp(one.data, other.data, one.size) == 0;
}

static kind named(mortise_bytes text) {
    for (size_t i = 0; i < value_count; i++) {
        if (are_equal(text, (mortise_bytes){values[i].text, values[i].size})) {
            return values[i].kind;
        }
    }
    return UNLISTED;
}

static mortise_error copy(char *to, mortise_bytes text, const char *option) {
    if (!text.data || text.size > MAX_TEXT_BYTES) {
        return MORTISE_ERROR("`%s` takes strings of up to %d bytes", option, MAX_TEXT_BYTES);
    }
    for (size_t i = 0; i < text.size; i++) {
        to[i] = text.data[i];
    }
    to[text.size] = 0;
    return MORTISE_OK;
}

static mortise_error add_value(mortise_bytes text, kind meant, const char *option) {
    if (named(text) != UNLISTED) {
        return MORTISE_ERROR("the value %s is listed twice", mortise_json_quote(text));
    }
    if (value_count == MAX_VALUES) {
        return MORTISE_ERROR("the config lists more than %d values", MAX_VALUES);
    }
    values[value_count].size = text.size;
    values[value_count].kind = meant;
    return copy(values[value_count++].text, text, option);
}

static mortise_error add_values(mortise_bytes config, kind meant) {
    static const char *const options[] = {"create", "pay", "cancel"};
    static const char *const defaults[] = {"CREATE", "PAY", "CANCEL"};
    mortise_bytes json = mortise_json_field(config, options[meant]);
    if (!json.data || json.data[0] != '[') {
        mortise_bytes text = json.data ? mortise_json_string(json) : mortise_text(defaults[meant]);
        return add_value(text, meant, options[meant]);
    }
    mortise_error failure = MORTISE_OK;
    for (mortise_entry entry = {0}; !failure && mortise_json_next(json, &entry);) {
        failure = add_value(mortise_json_string(entry.value), meant, options[meant]);
    }
    return failure;
}

mortise_error read_kinds(mortise_bytes config) {
    mortise_bytes name = mortise_json_field(config, "type-field");
    mortise_error failure =
        name.data ? copy(field, mortise_json_string(name), "type-field") : MORTISE_OK;
    for (kind meant = CREATE; !failure && meant < UNLISTED; meant++) {
        failure = add_values(config, meant);
    }
    return failure;
}

static mortise_bytes text_in(mortise_bytes row) {
    mortise_bytes json = mortise_json_field(row, field);
    mortise_bytes text = mortise_json_string(json);
    return text.data ? text : json;
}

mortise_error kind_of(mortise_record record, kind *found) {
    mortise_bytes text = text_in(record.value);
    *found = named(text);
    if (*found != UNLISTED || (text.data && mortise_change_operation() != MORTISE_OP_NONE)) {
        return MORTISE_OK;
    }
    return MORTISE_ERROR("`%s` is %s, not a value of create, pay or cancel", field,
                         text.data ? mortise_json_quote(text) : "missing");
}

bool is_repeat(kind now, bool is_known) {
    mortise_operation operation = mortise_change_operation();
    if (operation != MORTISE_OP_UPDATE && operation != MORTISE_OP_SNAPSHOT) {
        return false;
    }
    mortise_bytes was = text_in(mortise_before());
    return was.data ? named(was) == now : is_known;
}
