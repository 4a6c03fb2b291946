/* Bulk: the largest pieces of a model that are not tensors, and so can never move out of it. */
#ifndef ONS_INDEX_BULK_H
#define ONS_INDEX_BULK_H

#include "index/records.h"

/* Offers a piece to the index's list, which keeps the largest. Returns whether it was kept. */
bool ons_note_bulk(ons_index *index, uint64_t bytes, uint32_t frame, uint32_t number);

/* The public view of a piece. */
onnxsize_bulk ons_index_bulk(const ons_index *index, size_t number);

#endif
