// Reading and writing JSON strings.
#include <stdio.h>
#include <string.h>

#include "mortise_internal.h"

// The letters that may follow a backslash, and what each stands for.
static const char ESCAPE_LETTERS[] = "\"\\bfnrt/";
static const char ESCAPED[] = "\"\\\b\f\n\r\t/";

// The length of \uXXXX.
enum { UNIT_SIZE = 6 };

// Reads \uXXXX.
static bool read_unit(const char *at, const char *end, uint32_t *unit) {
    if (end - at < UNIT_SIZE || at[0] != '\\' || at[1] != 'u') {
        return false;
    }
    *unit = 0;
    for (int i = 2; i < UNIT_SIZE; i++) {
        bool is_digit = at[i] >= '0' && at[i] <= '9';
        int letter = at[i] | 0x20;
        if (!is_digit && (letter < 'a' || letter > 'f')) {
            return false;
        }
        *unit = *unit << 4 | (uint32_t)(is_digit ? at[i] - '0' : letter - 'a' + 10);
    }
    return true;
}

static char *write_utf8(char *out, uint32_t code) {
    static const uint8_t lead[] = {0x00, 0xC0, 0xE0, 0xF0};
    int following = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *out++ = (char)(lead[following] | code >> 6 * following);
    while (following-- > 0) {
        *out++ = (char)(0x80 | (code >> 6 * following & 0x3F));
    }
    return out;
}

// Writes the character of the escape at `at`. Returns the escape's length, or 0 if it is invalid.
static size_t unescape(const char *at, const char *end, char **out) {
    const char *letter = end - at < 2 ? NULL : memchr(ESCAPE_LETTERS, at[1], sizeof ESCAPED - 1);
    if (letter) {
        *(*out)++ = ESCAPED[letter - ESCAPE_LETTERS];
        return 2;
    }
    uint32_t code;
    uint32_t low;
    if (!read_unit(at, end, &code)) {
        return 0;
    }
    if ((code & 0xFC00) == 0xD800 && read_unit(at + UNIT_SIZE, end, &low) &&
        (low & 0xFC00) == 0xDC00) {
        *out = write_utf8(*out, 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF)));
        return UNIT_SIZE + UNIT_SIZE;
    }
    // Half of a surrogate pair is no character.
    *out = write_utf8(*out, (code & 0xF800) == 0xD800 ? 0xFFFD : code);
    return UNIT_SIZE;
}

mortise_bytes mortise_json_string(mortise_bytes json) {
    json = mortise_json_trimmed(json);
    if (json.size < 2 || json.data[0] != '"' || json.data[json.size - 1] != '"') {
        return MORTISE_ABSENT;
    }
    // No escape is shorter than what it stands for.
    char *text = mortise_scratch(json.size);
    char *out = text;
    const char *end = json.data + json.size - 1;
    for (const char *at = json.data + 1; at < end;) {
        if (*at != '\\') {
            *out++ = *at++;
            continue;
        }
        size_t size = unescape(at, end, &out);
        if (size == 0) {
            return MORTISE_ABSENT;
        }
        at += size;
    }
    *out = '\0';
    return (mortise_bytes){text, (size_t)(out - text)};
}

static bool needs_escape(char c) { return c == '"' || c == '\\' || (uint8_t)c < 0x20; }

const char *mortise_json_quote(mortise_bytes text) {
    if (!text.data) {
        return "null";
    }
    text = mortise_valid_utf8(text);
    size_t size = sizeof "\"\"";
    for (size_t i = 0; i < text.size; i++) {
        size += needs_escape(text.data[i]) ? UNIT_SIZE : 1;
    }
    char *quoted = mortise_scratch(size);
    char *out = quoted;
    *out++ = '"';
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (!needs_escape(c)) {
            *out++ = c;
            continue;
        }
        const char *known = memchr(ESCAPED, c, sizeof ESCAPED - 1);
        out += known ? snprintf(out, UNIT_SIZE + 1, "\\%c", ESCAPE_LETTERS[known - ESCAPED])
                     : snprintf(out, UNIT_SIZE + 1, "\\u%04x", (unsigned)c);
    }
    memcpy(out, "\"", sizeof "\"");
    return quoted;
}
