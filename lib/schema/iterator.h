/* The one way to go through a message's fields. It reads tags and lengths, and no content.
 *
 *     ons_iterator node = ons_enter(&graph);
 *     while (ons_next(&node))
 *         if (node.number == ONS_NODE_OP_TYPE)
 *             ...node.field...
 *     ONS_TRY(node.status);
 *
 * An iterator owns nothing. A copy goes on from the same place, and several can share a cursor. */
#ifndef ONS_SCHEMA_ITERATOR_H
#define ONS_SCHEMA_ITERATOR_H

#include "schema/fields.h"
#include "schema/messages.h"

typedef struct ons_iterator {
    ons_cursor *cursor;
    onnxsize_error *error;
    uint64_t end;
    ons_field field;        /* the present one */
    onnxsize_status status; /* why ons_next returned false: ONNXSIZE_OK at the message's end */
    uint8_t message;        /* ONS_MODEL and so on */
    uint8_t rule;           /* of the present field; 0 if protobuf takes it for an unknown one */
    uint8_t number;         /* of the present field; 0 likewise */
} ons_iterator;

/* Before the first field of the `message` whose content lies from `begin` to `end`. */
ons_iterator ons_iterate(ons_cursor *cursor, uint8_t message, uint64_t begin, uint64_t end,
                         onnxsize_error *error);

/* Before the first field of the message that the present field of `outer` holds. */
ons_iterator ons_enter(const ons_iterator *outer);

/* Moves to the next field. False at the end, and on a failure, which sets `status`. */
bool ons_next(ons_iterator *it);

/* Goes to the end, and gives the last field of this number, which is the one that counts if it is
 * not repeated. `*found` is all zeros if there is none. */
onnxsize_status ons_last_field(ons_iterator it, uint8_t number, ons_field *found);

/* The same for each number below `count`, in the message that the present field of `outer` holds.
 */
onnxsize_status ons_last_fields(const ons_iterator *outer, ons_field *found, size_t count);

#endif
