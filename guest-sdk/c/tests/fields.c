// Runs mortise_json_field on the vectors on standard input, which pin the host's rule.
#include <stdio.h>
#include <stdlib.h>

#include "mortise_internal.h"

void mortise_abort(const char *message) {
    fprintf(stderr, "%s\n", message);
    abort();
}

// Absent for null. It does not use the function under test.
static mortise_bytes text_of(mortise_bytes vector, const char *name) {
    for (mortise_entry member = {0}; mortise_json_next(vector, &member);) {
        if (mortise_is(member.key, name)) {
            return mortise_json_string(member.value);
        }
    }
    mortise_abort("a vector lacks a member");
}

int main(void) {
    int count = 0;
    int failures = 0;
    for (char line[4096]; fgets(line, sizeof line, stdin); count++) {
        mortise_bytes vector = mortise_text(line);
        mortise_bytes expected = text_of(vector, "value");
        mortise_bytes found =
            mortise_json_field(text_of(vector, "json"), text_of(vector, "path").data);
        // The SDK gives a null as its text, so that a rule can tell it from a missing member.
        found = mortise_is(found, "null") ? MORTISE_ABSENT : found;
        if (expected.data ? !mortise_is(found, expected.data) : found.data != NULL) {
            fprintf(stderr, "found %s in %s", mortise_json_quote(found), line);
            failures++;
        }
    }
    printf("%d of %d fields were found as the host finds them\n", count - failures, count);
    return count > 0 && failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
