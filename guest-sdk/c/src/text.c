// Byte strings, formatting and UTF-8.
#include <stdio.h>
#include <string.h>

#include "mortise_internal.h"

mortise_bytes mortise_text(const char *text) {
    return (mortise_bytes){text, text ? strlen(text) : 0};
}

bool mortise_is(mortise_bytes bytes, const char *text) {
    return bytes.data && bytes.size == strlen(text) && memcmp(bytes.data, text, bytes.size) == 0;
}

char *mortise_terminated(mortise_bytes bytes) {
    char *copy = mortise_scratch(bytes.size + 1);
    memcpy(copy, bytes.data, bytes.size);
    copy[bytes.size] = '\0';
    return copy;
}

mortise_bytes mortise_copied(mortise_bytes bytes) {
    return bytes.data ? (mortise_bytes){mortise_terminated(bytes), bytes.size} : bytes;
}

mortise_bytes mortise_vformat(const char *format, va_list arguments) {
    char usual[512];
    va_list again;
    va_copy(again, arguments);
    int length = vsnprintf(usual, sizeof usual, format, arguments);
    if (length < 0) {
        mortise_abort("mortise_format was given an invalid format");
    }
    size_t size = (size_t)length;
    char *text = mortise_scratch(size + 1);
    if (size < sizeof usual) {
        memcpy(text, usual, size + 1);
    } else {
        vsnprintf(text, size + 1, format, again);
    }
    va_end(again);
    return (mortise_bytes){text, size};
}

mortise_bytes mortise_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    mortise_bytes text = mortise_vformat(format, arguments);
    va_end(arguments);
    return text;
}

// The length of the character at `at`, or 0 if it is not UTF-8.
static size_t character_size(mortise_bytes text, size_t at) {
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t lead = (uint8_t)text.data[at];
    if (lead < 0x80) {
        return 1;
    }
    size_t size = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
    if (lead < 0xC0 || lead > 0xF4 || size > text.size - at) {
        return 0;
    }
    uint32_t code = lead & (0x7FU >> size);
    for (size_t i = 1; i < size; i++) {
        uint8_t next = (uint8_t)text.data[at + i];
        if ((next & 0xC0) != 0x80) {
            return 0;
        }
        code = code << 6 | (next & 0x3F);
    }
    bool is_surrogate = code >= 0xD800 && code <= 0xDFFF;
    return code < smallest[size] || code > 0x10FFFF || is_surrogate ? 0 : size;
}

mortise_bytes mortise_valid_utf8(mortise_bytes text) {
    static const char replacement[] = {'\xEF', '\xBF', '\xBD'};
    size_t invalid = 0;
    for (size_t at = 0, size; at < text.size; at += size ? size : 1) {
        size = character_size(text, at);
        invalid += size == 0;
    }
    if (invalid == 0) {
        return text;
    }
    char *mended = mortise_scratch(text.size + invalid * (sizeof replacement - 1));
    size_t length = 0;
    for (size_t at = 0, size; at < text.size; at += size ? size : 1) {
        size = character_size(text, at);
        memcpy(mended + length, size ? text.data + at : replacement,
               size ? size : sizeof replacement);
        length += size ? size : sizeof replacement;
    }
    return (mortise_bytes){mended, length};
}
