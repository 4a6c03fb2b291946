/* Small pieces wait in one buffer, which is passed on when it is full or a large piece follows. */
#include "write/joiner.h"

#define SMALL_PIECE (32 * ONS_KIB)

onnxsize_status ons_joiner_flush(const ons_joiner *joiner, onnxsize_error *error)
{
    const size_t size = joiner->waiting->count;
    joiner->waiting->count = 0;
    return size ? joiner->write(joiner->user, joiner->waiting->items, size, error) : ONNXSIZE_OK;
}

/* Points `*room` to `size` more bytes that are waiting, which the caller fills. */
static onnxsize_status make_room(const ons_joiner *joiner, size_t size, char **room,
                                 onnxsize_error *error)
{
    ons_bytes *waiting = joiner->waiting;
    if (waiting->count + size > ONS_JOINED_BYTES)
        ONS_TRY(ons_joiner_flush(joiner, error));
    if (!ONS_RESERVE(joiner->heap, *waiting, size))
        return ONS_NO_MEMORY(error);
    *room = waiting->items + waiting->count;
    waiting->count += size;
    return ONNXSIZE_OK;
}

onnxsize_status ons_joiner_put(const ons_joiner *joiner, ons_view piece, bool uncopied,
                               onnxsize_error *error)
{
    if (uncopied || piece.size >= SMALL_PIECE) {
        ONS_TRY(ons_joiner_flush(joiner, error));
        return joiner->write(joiner->user, piece.data, piece.size, error);
    }
    char *room = NULL;
    ONS_TRY(make_room(joiner, piece.size, &room, error));
    memcpy(room, piece.data, piece.size);
    return ONNXSIZE_OK;
}

onnxsize_status ons_joiner_pad(const ons_joiner *joiner, uint64_t size, onnxsize_error *error)
{
    while (size) {
        const size_t zeros = ons_clamp(size, ONS_JOINED_BYTES);
        char *room = NULL;
        ONS_TRY(make_room(joiner, zeros, &room, error));
        memset(room, 0, zeros);
        size -= zeros;
    }
    return ONNXSIZE_OK;
}
