// Finding values in JSON text, and reading numbers. Malformed text is never read out of bounds.
#include <stdlib.h>
#include <string.h>

#include "mortise_internal.h"

static bool is_space(char c) { return c == ' ' || c == '\t' || c == '\n' || c == '\r'; }

static const char *skip_spaces(const char *at, const char *end) {
    while (at < end && is_space(*at)) {
        at++;
    }
    return at;
}

// The skip functions return NULL if the text ends first.
static const char *skip_string(const char *at, const char *end) {
    for (at++; at < end; at++) {
        if (*at == '"') {
            return at + 1;
        }
        at += *at == '\\';
    }
    return NULL;
}

static const char *skip_container(const char *at, const char *end) {
    for (size_t depth = 0; at && at < end;) {
        depth += *at == '{' || *at == '[';
        if ((*at == '}' || *at == ']') && --depth == 0) {
            return at + 1;
        }
        at = *at == '"' ? skip_string(at, end) : at + 1;
    }
    return NULL;
}

// The value that starts at `at`, spaces aside. Absent at a closing bracket.
static mortise_bytes value_at(const char *at, const char *end) {
    const char *start = at = skip_spaces(at, end);
    if (at == end) {
        return MORTISE_ABSENT;
    }
    if (*at == '"') {
        at = skip_string(at, end);
    } else if (*at == '{' || *at == '[') {
        at = skip_container(at, end);
    } else {
        while (at < end && !is_space(*at) && *at != ',' && *at != '}' && *at != ']') {
            at++;
        }
    }
    return at && at != start ? (mortise_bytes){start, (size_t)(at - start)} : MORTISE_ABSENT;
}

// The value that follows `previous` and a separator.
static mortise_bytes value_after(mortise_bytes previous, char separator, const char *end) {
    if (!previous.data) {
        return MORTISE_ABSENT;
    }
    const char *at = skip_spaces(previous.data + previous.size, end);
    return at < end && *at == separator ? value_at(at + 1, end) : MORTISE_ABSENT;
}

mortise_bytes mortise_json_trimmed(mortise_bytes json) {
    while (json.size > 0 && is_space(json.data[0])) {
        json.data++;
        json.size--;
    }
    while (json.size > 0 && is_space(json.data[json.size - 1])) {
        json.size--;
    }
    return json;
}

// Like mortise_json_next, for one kind of container, but leaves the name quoted.
static bool step(mortise_bytes container, char bracket, mortise_entry *entry) {
    container = mortise_json_trimmed(container);
    if (container.size == 0 || container.data[0] != bracket) {
        return false;
    }
    const char *end = container.data + container.size;
    mortise_bytes first =
        entry->value.data ? value_after(entry->value, ',', end) : value_at(container.data + 1, end);
    *entry = bracket == '[' ? (mortise_entry){MORTISE_ABSENT, first}
                            : (mortise_entry){first, value_after(first, ':', end)};
    return entry->value.data != NULL;
}

bool mortise_json_next(mortise_bytes container, mortise_entry *entry) {
    bool found = step(container, '[', entry) || step(container, '{', entry);
    entry->key = mortise_json_string(entry->key);
    return found;
}

static bool is_same(mortise_bytes text, mortise_bytes name) {
    return text.data && text.size == name.size && memcmp(text.data, name.data, name.size) == 0;
}

static bool is_named(mortise_bytes quoted, mortise_bytes name) {
    // No escape is shorter than what it stands for.
    if (quoted.size < name.size + 2) {
        return false;
    }
    if (memchr(quoted.data, '\\', quoted.size)) {
        return is_same(mortise_json_string(quoted), name);
    }
    return is_same((mortise_bytes){quoted.data + 1, quoted.size - 2}, name);
}

static mortise_bytes last_member(mortise_bytes object, mortise_bytes name) {
    mortise_bytes found = MORTISE_ABSENT;
    for (mortise_entry member = {0}; step(object, '{', &member);) {
        if (is_named(member.key, name)) {
            found = member.value;
        }
    }
    return found;
}

mortise_bytes mortise_json_field(mortise_bytes object, const char *name) {
    mortise_bytes found = MORTISE_ABSENT;
    // Each turn goes one object deeper, and the deepest member that exists decides.
    while (object.data) {
        mortise_bytes member = last_member(object, mortise_text(name));
        found = member.data ? member : found;
        const char *dot = strchr(name, '.');
        if (!dot) {
            break;
        }
        object = last_member(object, (mortise_bytes){name, (size_t)(dot - name)});
        name = dot + 1;
    }
    return found;
}

mortise_bytes mortise_json_element(mortise_bytes array, size_t index) {
    for (mortise_entry element = {0}; step(array, '[', &element); index--) {
        if (index == 0) {
            return element.value;
        }
    }
    return MORTISE_ABSENT;
}

static bool read_digits(mortise_bytes digits, uint64_t *number) {
    uint64_t sum = 0;
    for (size_t i = 0; i < digits.size; i++) {
        uint64_t digit = (uint64_t)(uint8_t)digits.data[i] - '0';
        if (digit > 9 || sum > UINT64_MAX / 10 || sum * 10 > UINT64_MAX - digit) {
            return false;
        }
        sum = sum * 10 + digit;
    }
    if (digits.size > 0) {
        *number = sum;
    }
    return digits.size > 0;
}

bool mortise_json_uint(mortise_bytes json, uint64_t *number) {
    return read_digits(mortise_json_trimmed(json), number);
}

bool mortise_json_int(mortise_bytes json, int64_t *number) {
    json = mortise_json_trimmed(json);
    bool is_negative = json.size > 0 && json.data[0] == '-';
    mortise_bytes digits = is_negative ? (mortise_bytes){json.data + 1, json.size - 1} : json;
    uint64_t magnitude;
    if (!read_digits(digits, &magnitude) || magnitude > (uint64_t)INT64_MAX + is_negative) {
        return false;
    }
    *number = (int64_t)(is_negative ? 0 - magnitude : magnitude);
    return true;
}

bool mortise_json_double(mortise_bytes json, double *number) {
    json = mortise_json_trimmed(json);
    if (json.size == 0) {
        return false;
    }
    char *text = mortise_terminated(json);
    char *end;
    double parsed = strtod(text, &end);
    // strtod also takes "inf", "nan" and hexadecimal.
    if (end != text + json.size || strspn(text, "0123456789+-.eE") != json.size) {
        return false;
    }
    *number = parsed;
    return true;
}

bool mortise_json_bool(mortise_bytes json, bool *truth) {
    json = mortise_json_trimmed(json);
    if (!mortise_is(json, "true") && !mortise_is(json, "false")) {
        return false;
    }
    *truth = mortise_is(json, "true");
    return true;
}
