/* Writes protobuf's wire format from text, with no help from the library.
 *
 *     ir_version:8 graph{ initializer{ dims:2 data_type:1 name'w' raw_data{ *8 } } }
 *
 * A field goes by its name in ONNX, or by its number. The text starts in a ModelProto.
 *
 *     field:-5     a varint field           12       a bare varint
 *     field'text'  a string field           'text'   bare text
 *     field{ }     a delimited field        <0a ff>  bare bytes
 *     field!5      a tag of this wire type  *8/3     8 bytes of pattern 3 (or 0, with no "/")
 *     @Tensor      go on in this message    ~8       8 bytes of pattern 0 that take no memory
 *
 * Bad text, like a lack of memory, ends the program. */
#ifndef TESTS_MESSAGE_H
#define TESTS_MESSAGE_H

#include <stddef.h>
#include <stdint.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* Ends the program unless the condition holds: for code that also runs without cmocka. */
#define REQUIRE(condition) ((condition) ? (void)0 : give_up(#condition, __FILE__, __LINE__))
_Noreturn void give_up(const char *what, const char *file, int line);

enum { MOST_HOLES = 8 };

/* All zeros is an empty message. */
typedef struct message {
    uint8_t *data;
    size_t size; /* of `data`, which leaves out the holes */
    size_t capacity;
    struct {
        size_t at; /* in `data` */
        uint64_t size;
    } holes[MOST_HOLES];
    size_t hole_count;
} message;

void message_append(message *out, const void *bytes, size_t size);
void message_varint(message *out, uint64_t value);
void message_write(message *out, const char *text);
void message_free(message *in);

/* These count the holes. The range must lie inside the message. */
uint64_t message_size(const message *in);
void message_read(const message *in, uint64_t offset, uint8_t *buffer, size_t size);

/* Patterns differ from one another, and from themselves at offsets a power of two apart. */
uint8_t pattern_byte(unsigned pattern, uint64_t offset);
void pattern_fill(unsigned pattern, uint64_t offset, uint8_t *buffer, size_t size);

/* Bytes in a varint, and in a delimited field with a tag of one byte. */
uint64_t varint_size(uint64_t value);
uint64_t field_size(uint64_t content);

#endif
