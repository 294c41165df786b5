// What the SDK's own files share.
#ifndef MORTISE_INTERNAL_H
#define MORTISE_INTERNAL_H

#include <stdarg.h>

#include "mortise.h"

// The generated bindings have a list<u8> and a string type with the same two members.
#define FROM_HOST(list) ((mortise_bytes){(const char *)(list).ptr, (list).len})
#define TO_HOST(type, bytes) (&(type){(uint8_t *)(bytes).data, (bytes).size})
#define HOST_BYTES(bytes) TO_HOST(plugin_list_u8_t, bytes)
#define HOST_BYTES_OR_NULL(bytes) ((bytes).data ? HOST_BYTES(bytes) : NULL)
#define HOST_TEXT(text) TO_HOST(plugin_string_t, mortise_text(text))

// Frees the scratch memory of the call that is ending.
void mortise_release_scratch(void);
// Traps, with a message that the host shows.
_Noreturn void mortise_abort(const char *message);
// A copy in scratch memory, with a zero after it.
char *mortise_terminated(mortise_bytes bytes);
// The same, but absent bytes stay absent.
mortise_bytes mortise_copied(mortise_bytes bytes);
mortise_bytes mortise_vformat(const char *format, va_list arguments) MORTISE_PRINTF(1, 0);
// The text with U+FFFD for each byte that is not UTF-8. The host traps on such a string.
mortise_bytes mortise_valid_utf8(mortise_bytes text);
// The text without the spaces that JSON allows around a value.
mortise_bytes mortise_json_trimmed(mortise_bytes json);

// A handle is the host's id plus one, so that a global left unset is not taken for id 0.
static inline uint32_t id_of(uint32_t handle) {
    if (handle == 0) {
        mortise_abort(
            "a state, output, metric or lookup was never declared: assign it in mortise_open");
    }
    return handle - 1;
}

#endif
