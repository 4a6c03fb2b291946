/* Reading a field, and looking it up in the schema. */
#include "schema/iterator.h"

ons_iterator ons_iterate(ons_cursor *cursor, uint8_t message, uint64_t begin, uint64_t end,
                         onnxsize_error *error)
{
    return (ons_iterator){
        .cursor = cursor, .error = error, .end = end, .field.end = begin, .message = message};
}

ons_iterator ons_enter(const ons_iterator *outer)
{
    return ons_iterate(outer->cursor, ons_rule_message(outer->rule), outer->field.offset,
                       outer->field.end, outer->error);
}

static inline bool look_up(ons_iterator *it, uint32_t number, uint8_t wire)
{
    it->rule = ons_field_rule(it->message, number, wire);
    it->number = it->rule ? (uint8_t)number : 0;
    return true;
}

/* The slow path, which parses any field. It is not inlined, so that ons_next needs no stack
 * frame. */
#ifdef __GNUC__
__attribute__((noinline, cold))
#endif
static bool
parse_next(ons_iterator *it)
{
    it->status = ons_cursor_parse(it->cursor, it->field.end, it->end, &it->field, it->error);
    return it->status == ONNXSIZE_OK && look_up(it, it->field.number, it->field.wire);
}

/* Most fields have a tag of one or two bytes, then one byte of length or value. */
bool ons_next(ons_iterator *it)
{
    const uint64_t at = it->field.end;
    ons_cursor *cursor = it->cursor;
    if (at >= it->end)
        return false;
    if (at < cursor->start || at - cursor->start + 3 > cursor->size)
        return parse_next(it);
    const uint8_t *bytes = cursor->window + (at - cursor->start);
    const unsigned tag = bytes[0]; /* also a two-byte tag's value, if its second byte is 1 */
    const unsigned longer = tag >> 7;
    const unsigned value = bytes[1 + longer];
    const unsigned delimited = tag >> 1 & 1;
    const uint64_t end = at + 2 + longer + (delimited ? value : 0);
    if (tag & (7 & ~ONS_DELIMITED) || tag < 8 || value >= 0x80 || end > it->end ||
        (longer && bytes[1] != 1))
        return parse_next(it);
    cursor->last = at;
    it->field = (ons_field){at,      at + 1 + longer + delimited, end, value, tag >> 3,
                            tag & 7, (uint8_t)delimited};
    return look_up(it, tag >> 3, tag & 7);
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
