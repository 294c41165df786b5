// The effects that the host has yet to see.
#include "mortise_internal.h"
#include "mortise_packed.h"
#include "plugin.h"

// No effect has more than four numbers, counting its kind and its strings' lengths.
enum { MAX_PENDING_BYTES = 64 * 1024, MAX_NUMBER_BYTES = 4 * sizeof(int64_t) };

static char pending[MAX_PENDING_BYTES];
static size_t pending_size;

bool mortise_defer(effect_kind kind, uint64_t string_bytes) {
    uint64_t size = string_bytes + MAX_NUMBER_BYTES;
    if (size > MAX_PENDING_BYTES - pending_size) {
        mortise_apply_pending();
    }
    if (!mortise_call.defers_effects || size > MAX_PENDING_BYTES) {
        return false;
    }
    mortise_defer_number(kind);
    return true;
}

void mortise_defer_number(int64_t number) {
    memcpy(pending + pending_size, &number, sizeof number);
    pending_size += sizeof number;
}

void mortise_defer_string(mortise_bytes string) {
    mortise_defer_number((int64_t)string.size);
    memcpy(pending + pending_size, string.data, string.size);
    pending_size += string.size;
}

void mortise_apply_pending(void) {
    mortise_bytes effects = mortise_take_pending();
    if (effects.size > 0) {
        mortise_plugin_effects_apply(HOST_BYTES(effects));
    }
}

mortise_bytes mortise_take_pending(void) {
    mortise_bytes effects = {pending, pending_size};
    pending_size = 0;
    return effects;
}
