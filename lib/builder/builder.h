/* The builder's state: a draft of the model without its borrowed payloads, and the first error. */
#ifndef ONS_BUILDER_BUILDER_H
#define ONS_BUILDER_BUILDER_H

#include "base/error.h"
#include "builder/draft.h"

/* The messages that a caller can be inside. */
typedef enum ons_part {
    ONS_PART_MODEL,
    ONS_PART_GRAPH,
    ONS_PART_FUNCTION,
    ONS_PART_NODE,
    ONS_PART_ATTRIBUTE,
    ONS_PART_SPARSE,
    ONS_PART_STRINGS,
    ONS_PART_COUNT
} ons_part;

/* What a caller can add to a part. Each ONNXSIZE_TEXT_* field is an item too, so these follow them.
 */
typedef enum ons_item {
    ONS_ITEM_INPUT = ONNXSIZE_TEXT_TYPE + 1,
    ONS_ITEM_OUTPUT,
    ONS_ITEM_VALUE_INFO,
    ONS_ITEM_VERSION,
    ONS_ITEM_OPSET,
    ONS_ITEM_METADATA,
    ONS_ITEM_GRAPH,
    ONS_ITEM_FUNCTION,
    ONS_ITEM_NODE,
    ONS_ITEM_ATTRIBUTE,
    ONS_ITEM_SPARSE,
    ONS_ITEM_TENSOR,
    ONS_ITEM_INTS,
    ONS_ITEM_FLOATS,
    ONS_ITEM_STRING,
    ONS_ITEM_COUNT
} ons_item;

struct onnxsize_builder {
    onnxsize_allocator heap;
    ons_draft draft;
    const char *call;     /* the public function that is running */
    onnxsize_error error; /* the first; its status is ONNXSIZE_OK until then */
};

/* Starts a public call. False if it is to do nothing, since the builder or its draft has failed. */
static inline bool ons_builder_enter(onnxsize_builder *builder, const char *call)
{
    if (!builder || builder->error.status != ONNXSIZE_OK || builder->draft.failed)
        return false;
    builder->call = call;
    return true;
}

/* Puts the function's name and the open parts before the error that has just been set. */
void ons_builder_say_where(onnxsize_builder *builder);
void ons_builder_fail(onnxsize_builder *builder, const char *complaint);

/* The number of the field in which the innermost part keeps such items. If the part cannot take
 * `count` more of them, the builder fails and this gives 0. */
uint32_t ons_builder_field(onnxsize_builder *builder, int item, size_t count);

/* Starts a public call that adds an item, and gives the item's field, or 0 after any failure.
 * `given` says that no required argument is NULL. */
static inline uint32_t ons_builder_place(onnxsize_builder *builder, const char *call, int item,
                                         size_t count, bool given)
{
    if (!ons_builder_enter(builder, call))
        return 0;
    if (given)
        return ons_builder_field(builder, item, count);
    ons_builder_fail(builder, "a required argument is NULL");
    return 0;
}

/* Opens a part as `field`. NULL if that is 0, and on failure. */
static inline ons_message *ons_builder_begin(onnxsize_builder *builder, uint32_t field,
                                             ons_part part)
{
    ons_message *message = field ? ons_draft_open(&builder->draft, field) : NULL;
    if (message)
        message->part = (uint8_t)part;
    return message;
}

/* Fails unless the innermost part has all that it needs. */
bool ons_builder_complete(onnxsize_builder *builder);

#endif
