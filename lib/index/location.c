/* Normalizing a location, the same way on every system. */
#include "index/location.h"

static bool is_slash(char c)
{
    return c == '/' || c == '\\';
}

/* The length of what makes a location absolute: one or two slashes, or a drive. */
static size_t root_length(const char *location, size_t size)
{
    const bool drive =
        size > 1 && location[1] == ':' && (unsigned)((location[0] | 0x20) - 'a') < 26;
    size_t length = drive ? 2 : size && is_slash(location[0]);
    if (length && length < size && is_slash(location[length]))
        length++;
    return length;
}

uint8_t ons_location_normalize(char *location, size_t *size)
{
    unsigned form = 0;
    for (size_t i = 0; i < *size; i++) {
        form |= location[i] == '\\' ? ONS_LOCATION_BACKSLASHES : 0;
        form |= !location[i] ? ONS_LOCATION_INVALID : 0;
        if (is_slash(location[i]))
            location[i] = '/';
    }
    const size_t root = root_length(location, *size);
    size_t fixed = root; /* what ".." cannot take back */
    size_t out = root;
    for (size_t at = root, end = 0; at < *size; at = end + 1) {
        for (end = at; end < *size && location[end] != '/';)
            end++;
        const ons_text part = {location + at, end - at};
        const bool up = ons_text_is(part, "..");
        if (up && out > fixed) {
            while (out > fixed && location[--out] != '/')
                continue;
        } else if (part.size && !ons_text_is(part, ".")) {
            if (out > root)
                location[out++] = '/';
            memmove(location + out, part.data, part.size);
            out += part.size;
            fixed = up ? out : fixed;
        }
    }
    /* Taking "./" off "./c:x" uncovers a drive. */
    form |= fixed || root_length(location, out) ? ONS_LOCATION_ESCAPES : 0;
    form |= out == fixed ? ONS_LOCATION_INVALID : 0;
    *size = out;
    return (uint8_t)form;
}
