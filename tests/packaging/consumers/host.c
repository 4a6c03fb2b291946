/* A host with a nanopb of its own, and two users of libonnxsize: `host IN OUT LIMIT OUT2`. */
#include <pb_encode.h>

/* Two builds of fit.c, with `main` renamed. */
int first_main(int argc, char **argv);
int second_main(int argc, char **argv);

int main(int argc, char **argv)
{
    pb_byte_t bytes[2];
    pb_ostream_t stream = pb_ostream_from_buffer(bytes, sizeof bytes);
    if (argc != 5 || !pb_encode_varint(&stream, 300) || bytes[0] != 0xAC || bytes[1] != 0x02)
        return 2;
    if (first_main(4, argv))
        return 1;
    argv[2] = argv[4];
    return second_main(4, argv);
}
