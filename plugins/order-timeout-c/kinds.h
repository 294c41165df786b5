// Tells what a record means for its order, by the field and the values that the config names.
#ifndef KINDS_H
#define KINDS_H

#include <mortise.h>

typedef enum { CREATE, PAY, CANCEL, UNLISTED } kind;

mortise_error read_kinds(mortise_bytes config);
// UNLISTED is an error, except for a table's row in another status, such as "shipped" or null.
mortise_error kind_of(mortise_record record, kind *found);
// Whether the change being processed leaves its row the kind that it was. Without a before-image,
// the rule assumes so if it knows the order.
bool is_repeat(kind now, bool is_known);
bool are_equal(mortise_bytes one, mortise_bytes other);

#endif
