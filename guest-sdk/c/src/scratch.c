// Memory that lives for one call. The host writes into it too, so nothing can leak.
#include <stdalign.h>
#include <stdlib.h>

#include "mortise_internal.h"

enum { BLOCK_BYTES = 64 * 1024, ALIGNMENT = alignof(max_align_t) };

typedef struct block {
    struct block *previous;
    alignas(ALIGNMENT) char bytes[];
} block;

// Most calls fit in this, and never reach malloc.
static alignas(ALIGNMENT) char first_block[BLOCK_BYTES];
static block *newest_block;
static char *spare = first_block;
static size_t spare_size = BLOCK_BYTES;

void *mortise_scratch(size_t size) {
    if (size > SIZE_MAX / 2) {
        abort();
    }
    size = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
    if (size > spare_size) {
        spare_size = size > BLOCK_BYTES ? size : BLOCK_BYTES;
        block *added = malloc(sizeof(block) + spare_size);
        if (!added) {
            // No message: the host allows no import while it is allocating.
            abort();
        }
        added->previous = newest_block;
        newest_block = added;
        spare = added->bytes;
    }
    void *taken = spare;
    spare += size;
    spare_size -= size;
    return taken;
}

void mortise_release_scratch(void) {
    while (newest_block) {
        block *previous = newest_block->previous;
        free(newest_block);
        newest_block = previous;
    }
    spare = first_block;
    spare_size = BLOCK_BYTES;
}

// The host prefers these two exports to the bindings' cabi_realloc, which is thereby left to the
// WASI adapter, whose memory must last. Strings are UTF-8 on both sides, so nothing is resized.
__attribute__((export_name("cabi_import_realloc"))) void *
mortise_realloc_result(void *old, size_t old_size, size_t alignment, size_t size) {
    (void)old, (void)old_size, (void)alignment;
    return mortise_scratch(size);
}

__attribute__((export_name("cabi_export_realloc"))) void *
mortise_realloc_argument(void *old, size_t old_size, size_t alignment, size_t size) {
    return mortise_realloc_result(old, old_size, alignment, size);
}
