/* The text form of a message, turned into bytes. */
#include "message.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { VARINT = 0, DELIMITED = 2, WIRE_BITS = 3, LONGEST_WORD = 40 };

/* Each message, then its fields as name=number, with the message that one holds after a colon. */
static const char *const schema[] = {
    "Model ir_version=1 producer_name=2 doc_string=6 graph=7:Graph opset_import=8:Opset "
    "metadata_props=14:Entry training_info=20:Training functions=25:Function ",
    "Opset domain=1 version=2 ",
    "Entry key=1 value=2 ",
    "Training initialization=1:Graph algorithm=2:Graph ",
    "Function name=1 input=4 output=5 attribute=6 node=7:Node opset_import=9:Opset domain=10 "
    "attribute_proto=11:Attribute overload=13 ",
    "Graph node=1:Node name=2 initializer=5:Tensor doc_string=10 input=11:Value output=12:Value "
    "value_info=13:Value sparse_initializer=15:Sparse ",
    "Node input=1 output=2 name=3 op_type=4 attribute=5:Attribute doc_string=6 domain=7 "
    "overload=8 ",
    "Attribute name=1 f=2 i=3 s=4 t=5:Tensor g=6:Graph floats=7 ints=8 strings=9 tensors=10:Tensor "
    "graphs=11:Graph type=20 ref_attr_name=21 sparse_tensor=22:Sparse sparse_tensors=23:Sparse ",
    "Sparse values=1:Tensor indices=2:Tensor dims=3 ",
    "Tensor dims=1 data_type=2 segment=3 float_data=4 int32_data=5 string_data=6 int64_data=7 "
    "name=8 raw_data=9 double_data=10 uint64_data=11 doc_string=12 external_data=13:Entry "
    "data_location=14 ",
    "Value name=1 type=2:Type ",
    "Type tensor_type=1:TensorType ",
    "TensorType elem_type=1 shape=2:Shape ",
    "Shape dim=1:Dimension ",
    "Dimension dim_value=1 dim_param=2 ",
};

_Noreturn void give_up(const char *what, const char *file, int line)
{
    (void)fprintf(stderr, "%s:%d: failed: %s\n", file, line, what);
    abort();
}

uint8_t pattern_byte(unsigned pattern, uint64_t offset)
{
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    return (uint8_t)(((offset + 1) * golden_ratio >> 56) + pattern);
}

void pattern_fill(unsigned pattern, uint64_t offset, uint8_t *buffer, size_t size)
{
    for (size_t i = 0; i < size; i++)
        buffer[i] = pattern_byte(pattern, offset + i);
}

uint64_t varint_size(uint64_t value)
{
    uint64_t size = 1;
    while (value >>= 7)
        size++;
    return size;
}

uint64_t field_size(uint64_t content)
{
    return 1 + varint_size(content) + content;
}

static uint8_t *extend(message *out, size_t size)
{
    if (!out->data || out->capacity - out->size < size) {
        out->capacity = 2 * out->size + size + 1;
        uint8_t *data = realloc(out->data, out->capacity);
        REQUIRE(data);
        out->data = data;
    }
    out->size += size;
    return out->data + out->size - size;
}

void message_append(message *out, const void *bytes, size_t size)
{
    uint8_t *room = extend(out, size);
    if (size)
        memcpy(room, bytes, size);
}

void message_varint(message *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *extend(out, 1) = (uint8_t)(value | 0x80);
    *extend(out, 1) = (uint8_t)value;
}

void message_free(message *in)
{
    free(in->data);
    *in = (message){0};
}

uint64_t message_size(const message *in)
{
    uint64_t size = in->size;
    for (size_t i = 0; i < in->hole_count; i++)
        size += in->holes[i].size;
    return size;
}

static uint8_t byte_at(const message *in, uint64_t offset)
{
    for (size_t i = 0; i < in->hole_count && offset >= in->holes[i].at; i++) {
        if (offset - in->holes[i].at < in->holes[i].size)
            return pattern_byte(0, offset - in->holes[i].at);
        offset -= in->holes[i].size;
    }
    return in->data[offset];
}

void message_read(const message *in, uint64_t offset, uint8_t *buffer, size_t size)
{
    REQUIRE(offset <= message_size(in) && size <= message_size(in) - offset);
    if (size && !in->hole_count)
        memcpy(buffer, in->data + offset, size);
    else
        for (size_t i = 0; i < size; i++)
            buffer[i] = byte_at(in, offset + i);
}

static void add_hole(message *out, size_t at, uint64_t size)
{
    REQUIRE(out->hole_count < MOST_HOLES);
    out->holes[out->hole_count].at = at;
    out->holes[out->hole_count++].size = size;
}

/* Moves `content` to the end of `out`, as a delimited field. */
static void add_field(message *out, uint64_t number, message *content)
{
    message_varint(out, number << WIRE_BITS | DELIMITED);
    message_varint(out, message_size(content));
    for (size_t i = 0; i < content->hole_count; i++)
        add_hole(out, out->size + content->holes[i].at, content->holes[i].size);
    message_append(out, content->data, content->size);
    message_free(content);
}

static size_t word_size(const char *text)
{
    size_t size = 0;
    while (isalnum((unsigned char)text[size]) || text[size] == '_')
        size++;
    return size;
}

/* Negative numbers come out in two's complement, as protobuf writes them. */
static uint64_t take_number(const char **text)
{
    char *end = NULL;
    const uint64_t number = strtoull(*text, &end, 10);
    REQUIRE(end != *text);
    *text = end;
    return number;
}

static const char *fields_of(const char *name)
{
    const size_t size = word_size(name);
    for (size_t i = 0; i < COUNT(schema); i++)
        if (word_size(schema[i]) == size && !memcmp(schema[i], name, size))
            return schema[i];
    give_up(name, __FILE__, __LINE__);
}

/* Looks the field's name up in `*fields`, which becomes the list of the message that it holds. */
static uint64_t take_field(const char **text, const char **fields)
{
    if (!isalpha((unsigned char)**text))
        return take_number(text);
    char key[LONGEST_WORD];
    const size_t size = word_size(*text);
    (void)snprintf(key, sizeof key, " %.*s=", (int)size, *text);
    const char *entry = strstr(*fields, key);
    if (!entry)
        give_up(key, __FILE__, __LINE__);
    entry += strlen(key);
    const uint64_t number = take_number(&entry);
    if (*entry == ':')
        *fields = fields_of(entry + 1);
    *text += size;
    return number;
}

static const char *write_quoted(message *out, const char *text)
{
    const char *end = strchr(text, '\'');
    REQUIRE(end);
    message_append(out, text, (size_t)(end - text));
    return end + 1;
}

static const char *write_hex(message *out, const char *text)
{
    while (*text != '>') {
        char *end = NULL;
        *extend(out, 1) = (uint8_t)strtoul(text, &end, 16);
        REQUIRE(end != text);
        text = end;
    }
    return text + 1;
}

static const char *write_pattern(message *out, const char *text)
{
    const size_t size = (size_t)take_number(&text);
    unsigned pattern = 0;
    if (*text == '/') {
        text++;
        pattern = (unsigned)take_number(&text);
    }
    pattern_fill(pattern, 0, extend(out, size), size);
    return text;
}

static const char *write_items(message *out, const char *text, const char *fields);

static const char *write_field(message *out, const char *text, const char *fields)
{
    const uint64_t number = take_field(&text, &fields);
    const char form = *text++;
    message content = {0};
    if (form == ':') {
        message_varint(out, number << WIRE_BITS | VARINT);
        message_varint(out, take_number(&text));
    } else if (form == '!') {
        message_varint(out, number << WIRE_BITS | take_number(&text));
    } else if (form == '\'') {
        text = write_quoted(&content, text);
        add_field(out, number, &content);
    } else if (form == '{') {
        text = write_items(&content, text, fields);
        REQUIRE(*text == '}');
        text++;
        add_field(out, number, &content);
    } else {
        message_varint(out, number);
        text--;
    }
    return text;
}

static const char *write_items(message *out, const char *text, const char *fields)
{
    while (*text && *text != '}') {
        const char first = *text++;
        if (first == '\'') {
            text = write_quoted(out, text);
        } else if (first == '<') {
            text = write_hex(out, text);
        } else if (first == '*') {
            text = write_pattern(out, text);
        } else if (first == '~') {
            add_hole(out, out->size, take_number(&text));
        } else if (first == '@') {
            fields = fields_of(text);
            text += word_size(text);
        } else if (!isspace((unsigned char)first)) {
            text = write_field(out, text - 1, fields);
        }
    }
    return text;
}

void message_write(message *out, const char *text)
{
    extend(out, 0);
    const char *rest = write_items(out, text, fields_of("Model"));
    REQUIRE(!*rest);
}
