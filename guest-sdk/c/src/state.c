// Value, list and map state.
#include "mortise_internal.h"
#include "mortise_packed.h"
#include "plugin.h"

// Pages start small, as many scans want only the first entry.
enum { FIRST_PAGE_ENTRIES = 4, LARGEST_PAGE_ENTRIES = 256 };

// With this bit flipped, signed numbers sort as their big-endian bytes do.
static const uint64_t SIGN_BIT = UINT64_C(1) << 63;

static uint32_t handle_with_ttl(uint32_t id, mortise_ttl ttl) {
    if (ttl.millis < 0) {
        mortise_abort("a time-to-live cannot be negative");
    }
    if (ttl.millis != MORTISE_FOREVER.millis) {
        mortise_plugin_setup_declare_ttl(id, ttl.clock, (uint64_t)ttl.millis);
    }
    return id + 1;
}

// Storing an absent value as an empty one would hide a missing JSON field.
static plugin_list_u8_t *present(plugin_list_u8_t *bytes) {
    if (!bytes->ptr) {
        mortise_abort("an absent key or value was given to a state");
    }
    return bytes;
}

mortise_value mortise_declare_value(const char *name, mortise_ttl ttl) {
    uint32_t id = mortise_plugin_setup_declare_value(HOST_TEXT(name));
    return (mortise_value){handle_with_ttl(id, ttl)};
}

mortise_map mortise_declare_map(const char *name, mortise_ttl ttl) {
    uint32_t id = mortise_plugin_setup_declare_map(HOST_TEXT(name));
    return (mortise_map){handle_with_ttl(id, ttl)};
}

mortise_list mortise_declare_list(const char *name, mortise_ttl ttl) {
    return (mortise_list){mortise_declare_map(name, ttl).handle};
}

static uint64_t bit_of(uint32_t id) { return UINT64_C(1) << id % 64; }

// False if the host must be asked. Only it knows whether a time-to-live hides this call's write.
static bool find_in_request(uint32_t id, mortise_bytes *value) {
    request_fields from = mortise_call.values;
    int64_t count = !from || mortise_call.written & bit_of(id) ? -1 : read_number(&from);
    *value = MORTISE_ABSENT;
    for (int64_t i = 0; i < count && !value->data; i++) {
        int64_t listed = read_number(&from);
        mortise_bytes stored = read_string(&from);
        *value = listed == id ? stored : MORTISE_ABSENT;
    }
    return count >= 0;
}

// For the effects that take a state and one string.
static bool defer_change(effect_kind kind, uint32_t id, const plugin_list_u8_t *string) {
    if (!mortise_defer(kind, string->len)) {
        return false;
    }
    mortise_defer_number(id);
    mortise_defer_string(FROM_HOST(*string));
    return true;
}

static void clear(uint32_t id) {
    if (mortise_defer(EFFECT_CLEAR, 0)) {
        mortise_defer_number(id);
    } else {
        mortise_plugin_state_clear(id);
    }
}

mortise_bytes mortise_value_get(mortise_value state) {
    mortise_bytes told;
    if (find_in_request(id_of(state.handle), &told)) {
        return mortise_copied(told);
    }
    mortise_apply_pending();
    plugin_list_u8_t value;
    bool found = mortise_plugin_state_get(id_of(state.handle), &value);
    return found ? FROM_HOST(value) : MORTISE_ABSENT;
}

void mortise_value_set(mortise_value state, mortise_bytes value) {
    uint32_t id = id_of(state.handle);
    mortise_call.written |= bit_of(id);
    if (!defer_change(EFFECT_PUT, id, present(HOST_BYTES(value)))) {
        mortise_plugin_state_put(id, HOST_BYTES(value));
    }
}

void mortise_value_clear(mortise_value state) {
    mortise_call.written |= bit_of(id_of(state.handle));
    clear(id_of(state.handle));
}

mortise_bytes mortise_value_reduce(mortise_value state, mortise_bytes added,
                                   mortise_combiner combine) {
    mortise_bytes stored = mortise_value_get(state);
    mortise_bytes combined = stored.data ? combine(stored, added) : added;
    mortise_value_set(state, combined);
    return combined;
}

mortise_bytes mortise_value_aggregate(mortise_value state, mortise_bytes added,
                                      mortise_combiner combine) {
    mortise_bytes combined = combine(mortise_value_get(state), added);
    mortise_value_set(state, combined);
    return combined;
}

mortise_bytes mortise_map_get(mortise_map state, mortise_bytes key) {
    mortise_apply_pending();
    plugin_list_u8_t value;
    if (!mortise_plugin_state_map_get(id_of(state.handle), present(HOST_BYTES(key)), &value)) {
        return MORTISE_ABSENT;
    }
    return FROM_HOST(value);
}

void mortise_map_set(mortise_map state, mortise_bytes key, mortise_bytes value) {
    uint32_t id = id_of(state.handle);
    uint64_t size = (uint64_t)present(HOST_BYTES(key))->len + present(HOST_BYTES(value))->len;
    if (mortise_defer(EFFECT_MAP_PUT, size)) {
        mortise_defer_number(id);
        mortise_defer_string(key);
        mortise_defer_string(value);
    } else {
        mortise_plugin_state_map_put(id, HOST_BYTES(key), HOST_BYTES(value));
    }
}

void mortise_map_remove(mortise_map state, mortise_bytes key) {
    if (!defer_change(EFFECT_MAP_REMOVE, id_of(state.handle), present(HOST_BYTES(key)))) {
        mortise_plugin_state_map_remove(id_of(state.handle), HOST_BYTES(key));
    }
}

void mortise_map_clear(mortise_map state) { clear(id_of(state.handle)); }

mortise_bytes mortise_int_key(int64_t number) {
    uint64_t *key = mortise_scratch(sizeof *key);
    *key = __builtin_bswap64((uint64_t)number ^ SIGN_BIT);
    return (mortise_bytes){(const char *)key, sizeof *key};
}

bool mortise_int_from_key(mortise_bytes key, int64_t *number) {
    uint64_t bits = 0;
    if (key.size != sizeof bits) {
        return false;
    }
    for (size_t i = 0; i < key.size; i++) {
        bits = bits << 8 | (uint8_t)key.data[i];
    }
    *number = (int64_t)(bits ^ SIGN_BIT);
    return true;
}

void mortise_list_append(mortise_list state, mortise_bytes value) {
    if (!defer_change(EFFECT_MAP_APPEND, id_of(state.handle), present(HOST_BYTES(value)))) {
        mortise_plugin_state_map_append(id_of(state.handle), HOST_BYTES(value));
    }
}

void mortise_list_clear(mortise_list state) { clear(id_of(state.handle)); }

struct mortise_cursor {
    uint32_t id;
    mortise_bytes from, before;
    bool descending;
    uint32_t page_entries;
    mortise_plugin_state_page_t page;
    size_t next;
};

mortise_cursor *mortise_map_scan(mortise_map state, mortise_bytes from, mortise_bytes before,
                                 bool descending) {
    mortise_cursor *cursor = mortise_scratch(sizeof *cursor);
    *cursor = (mortise_cursor){.id = id_of(state.handle),
                               .from = mortise_copied(from),
                               .before = mortise_copied(before),
                               .descending = descending,
                               .page_entries = FIRST_PAGE_ENTRIES,
                               .page.more = true};
    return cursor;
}

mortise_cursor *mortise_list_scan(mortise_list state) {
    return mortise_map_scan((mortise_map){state.handle}, MORTISE_ABSENT, MORTISE_ABSENT, false);
}

static void read_page(mortise_cursor *cursor) {
    mortise_apply_pending();
    mortise_plugin_state_map_scan(cursor->id, HOST_BYTES_OR_NULL(cursor->from),
                                  HOST_BYTES_OR_NULL(cursor->before), cursor->descending,
                                  cursor->page_entries, &cursor->page);
    cursor->next = 0;
    if (!cursor->page.more) {
        return;
    }
    mortise_bytes last = FROM_HOST(cursor->page.entries.ptr[cursor->page.entries.len - 1].f0);
    if (cursor->descending) {
        cursor->before = last;
    } else {
        // The key after the last is the last with a zero byte added.
        cursor->from = (mortise_bytes){mortise_terminated(last), last.size + 1};
    }
    if (cursor->page_entries < LARGEST_PAGE_ENTRIES) {
        cursor->page_entries *= 4;
    }
}

bool mortise_next(mortise_cursor *cursor, mortise_entry *entry) {
    if (cursor->next == cursor->page.entries.len && cursor->page.more) {
        read_page(cursor);
    }
    if (cursor->next == cursor->page.entries.len) {
        return false;
    }
    entry->key = FROM_HOST(cursor->page.entries.ptr[cursor->next].f0);
    entry->value = FROM_HOST(cursor->page.entries.ptr[cursor->next].f1);
    cursor->next++;
    return true;
}
