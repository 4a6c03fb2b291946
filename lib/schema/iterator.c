/* Reading a field, and looking it up in the schema. */
#include "schema/iterator.h"

bool ons_next(ons_iterator *it)
{
    if (it->field.end >= it->end)
        return false;
    it->status = ons_cursor_field(it->cursor, it->field.end, it->end, &it->field, it->error);
    if (it->status != ONNXSIZE_OK)
        return false;
    it->rule = ons_field_rule(it->message, it->field.number, it->field.wire);
    it->number = it->rule ? (uint8_t)it->field.number : 0;
    return true;
}

onnxsize_status ons_last_field(ons_iterator it, uint8_t number, ons_field *found)
{
    *found = (ons_field){0};
    while (ons_next(&it))
        if (it.number == number)
            *found = it.field;
    return it.status;
}

onnxsize_status ons_last_fields(const ons_iterator *outer, ons_field *found, size_t count)
{
    memset(found, 0, count * sizeof *found);
    ons_iterator it = ons_enter(outer);
    while (ons_next(&it))
        if (it.number < count)
            found[it.number] = it.field;
    return it.status;
}
