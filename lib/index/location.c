/* Normalizing a location, and noting what in its spelling matters to readers. */
#include "index/location.h"

static bool has_drive(const char *location, size_t size)
{
    return size > 1 && location[1] == ':' && (unsigned)((location[0] | 0x20) - 'a') < 26;
}

/* Windows drops the dots and spaces that end a part, so it reads such a part as "." or "..". */
static bool is_only_dots(ons_text part)
{
    for (size_t i = 0; i < part.size; i++)
        if (part.data[i] != '.' && part.data[i] != ' ')
            return false;
    return true;
}

uint8_t ons_location_normalize_as(char *location, size_t *size, bool windows)
{
    unsigned form = 0;
    for (size_t i = 0; i < *size; i++) {
        form |= !location[i] ? ONS_LOCATION_INVALID : 0;
        if (windows && location[i] == '\\') {
            form |= ONS_LOCATION_BACKSLASHES;
            location[i] = '/';
        }
    }
    /* What makes it absolute: one or two slashes, or a drive with or without one. */
    size_t root = windows && has_drive(location, *size) ? 2 : *size && location[0] == '/';
    root += root && root < *size && location[root] == '/';
    size_t fixed = root; /* the length of the start that a ".." cannot remove */
    size_t out = root;
    size_t dots_end = 0; /* where the first part of only dots ends in the result, or 0 */
    bool named = true;   /* the last part so far is a name */
    for (size_t at = root, end = 0; at <= *size; at = end + 1) {
        for (end = at; end < *size && location[end] != '/';)
            end++;
        const ons_text part = {location + at, end - at};
        const bool up = ons_text_is(part, "..");
        named = !up && part.size && !ons_text_is(part, ".");
        const bool dots = named && is_only_dots(part);
        if (up && out > fixed) {
            form |= ONS_LOCATION_CLIMBS;
            while (out > fixed && location[--out] != '/')
                continue;
            dots_end = out < dots_end ? 0 : dots_end;
        } else if (named || up) {
            if (out > root)
                location[out++] = '/';
            memmove(location + out, part.data, part.size);
            out += part.size;
            fixed = up ? out : fixed;
            dots_end = dots && !dots_end ? out : dots_end;
        }
    }
    /* Look for a drive in the result and not the input, since "./c:x" becomes "c:x". */
    form |= windows && has_drive(location, out) ? ONS_LOCATION_DRIVE | ONS_LOCATION_ESCAPES : 0;
    form |= fixed ? ONS_LOCATION_ESCAPES : 0;
    form |= out == fixed ? ONS_LOCATION_INVALID : 0;
    form |= named ? 0 : ONS_LOCATION_FOLDER_END;
    form |= dots_end ? ONS_LOCATION_DOTS_PART : 0;
    *size = out;
    return (uint8_t)form;
}
