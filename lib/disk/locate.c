/* A location with backslashes or a drive means one file on Windows and another elsewhere. This
 * chooses between the two. */
#include "disk/locate.h"

#include "index/location.h"

const char *ons_folder_locate(ons_path *path, const char *folder, const char *location)
{
    const bool absolute = location[0] == '/' || (ONS_WINDOWS && location[0] && location[1] == ':');
    return ons_path_join(path, absolute ? "" : folder, location);
}

static unsigned locate_as(ons_path *path, const char *folder, const char *spelled, bool windows)
{
    size_t size = strlen(ons_path_set(path, ons_text_of(spelled)));
    if (size == ONS_PATH_TOO_LONG) /* it was cut, and must not become short enough to open */
        return 0;
    const unsigned form = ons_location_normalize_as(path->text, &size, windows);
    path->text[size] = '\0';
    if (path->text[0] != '/' && !(ONS_WINDOWS && form & ONS_LOCATION_DRIVE))
        ons_path_prefix(path, folder);
    return form;
}

unsigned ons_folder_find(ons_path *path, const char *folder, const char *spelled)
{
    const unsigned form = locate_as(path, folder, spelled, true);
    if (ONS_WINDOWS || !(form & ONS_LOCATION_WINDOWS_ONLY))
        return form;
    const unsigned plain = locate_as(path, folder, spelled, false);
    ons_stat found;
    const int code = ons_path_look(path->text, false, &found);
    /* If looking failed for a reason other than the name itself, opening will report why. */
    if (code ? code != ENAMETOOLONG && code != EINVAL : found.kind != ONS_ABSENT)
        return plain | ONS_LOCATION_AS_SPELLED;
    return locate_as(path, folder, spelled, true);
}
