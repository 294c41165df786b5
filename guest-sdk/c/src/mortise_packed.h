// The call in progress, in the contract's `packed` form: what its request said, and its effects.
#ifndef MORTISE_PACKED_H
#define MORTISE_PACKED_H

#include <string.h>

#include "mortise.h"

// ---- The request

// The fields that are left.
typedef const char *request_fields;

static inline int64_t read_number(request_fields *from) {
    int64_t number;
    memcpy(&number, *from, sizeof number);
    *from += sizeof number;
    return number;
}

// It has no alignment. A rule may cast its bytes to a struct, and so is given a copy.
static inline mortise_bytes read_string(request_fields *from) {
    int64_t size = read_number(from);
    if (size < 0) {
        return MORTISE_ABSENT;
    }
    *from += size;
    return (mortise_bytes){*from - size, (size_t)size};
}

// All zero in a call that is not packed.
typedef struct {
    bool is_packed, is_plain_record, is_match, has_window;
    int64_t watermark, window_start, window_end;
    mortise_bytes key;
    // The count of values, and the values. NULL if the host must be asked.
    request_fields values;
    // A bit for each state id, modulo 64, that this call has written.
    uint64_t written;
    bool defers_effects;
} call_facts;

extern call_facts mortise_call;

// ---- The effects

typedef enum {
    EFFECT_PUT,
    EFFECT_CLEAR,
    EFFECT_SET_AT,
    EFFECT_CANCEL_AT,
    EFFECT_SET_NAMED,
    EFFECT_CANCEL_NAMED,
    EFFECT_EMIT,
    EFFECT_OBSERVE,
    EFFECT_MAP_PUT,
    EFFECT_MAP_REMOVE,
    EFFECT_MAP_APPEND
} effect_kind;

// Starts an effect whose strings have this many bytes. Its arguments must follow. If it gives
// false, the earlier effects have been applied, and the caller must use the import.
bool mortise_defer(effect_kind kind, uint64_t string_bytes);
void mortise_defer_number(int64_t number);
void mortise_defer_string(mortise_bytes string);
// Must precede an import whose result or order depends on this call's effects.
void mortise_apply_pending(void);
// The effects that the host has yet to see, which are then no longer pending.
mortise_bytes mortise_take_pending(void);

#endif
