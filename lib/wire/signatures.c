/* The first bytes of files that are not ONNX, and what to tell whoever gave us one. */
#include "wire/signatures.h"

#define EXPORT_IT "; export it to ONNX first"
#define PAGE "an HTML page; the download probably gave an error or a login page"
#define TEXT_FORM "ONNX in a text form; convert it to the binary form with onnx.load and onnx.save"

enum {
    HEAD_BYTES = 128,
    CERTAIN_LENGTH = 4 /* weights may begin with a shorter signature by chance */
};

typedef struct signature {
    uint8_t offset;
    char magic[15]; /* in a text file, letter case and leading white space are ignored */
    const char *what;
} signature;

static bool is_space(uint8_t byte)
{
    return byte == ' ' || byte == '\t' || byte == '\n' || byte == '\r';
}

/* Whether the bytes are printable UTF-8. The last character may be cut off. */
static bool is_text(ons_view head)
{
    for (size_t i = 0, length = 0; i + 4 <= head.size || (i < head.size && head.data[i] < 0x80);
         i += length) {
        length = ons_utf8_length((ons_text){(const char *)head.data + i, head.size - i});
        if (!length || (head.data[i] < ' ' && !is_space(head.data[i])))
            return false;
    }
    return head.size >= 4 || head.data[0] < 0x80;
}

static bool matches(const signature *known, ons_view head, bool text)
{
    const size_t length = strlen(known->magic);
    if (known->offset + length > head.size || (length < 3 && !text))
        return false;
    for (size_t i = 0; i < length; i++) {
        const uint8_t byte = head.data[known->offset + i];
        const uint8_t wanted = (uint8_t)known->magic[i];
        if (byte != wanted && !(text && byte >= 'A' && (byte | 0x20) == wanted))
            return false;
    }
    return true;
}

/* The file begins with its header's length, in 64 bits of which the top 32 are zero. The header is
 * a JSON object, so a key or white space follows its brace. */
uint64_t ons_safetensors_data_start(ons_view head)
{
    if (head.size < ONS_SAFETENSORS_HEAD || memcmp(head.data + 4, "\0\0\0\0{", 5) != 0 ||
        (head.data[9] != '"' && !is_space(head.data[9])))
        return 0;
    uint64_t length = 0;
    for (int i = 3; i >= 0; i--)
        length = length << 8 | head.data[i];
    return sizeof length + length;
}

static ons_signature recognize(ons_view head)
{
    /* Not static, for the size budget: in the vendored file the texts of all static tables share
     * one section, and a program that links one of them links them all. */
    const signature signatures[] = {
        {0, "version https:", "a Git LFS pointer, not the file itself; run `git lfs pull`"},
        {0, "PK\3\4", "a zip archive or a PyTorch checkpoint; unpack it, or export it to ONNX"},
        {0, "\x80\2\x8a\x0a", "a PyTorch checkpoint" EXPORT_IT},
        {0, "\x1f\x8b\x08", "compressed with gzip; unpack it first"},
        {0, "GGUF", "a GGUF file" EXPORT_IT},
        {0, "\x89HDF", "an HDF5 file" EXPORT_IT},
        {0, "\x93NUMPY", "a numpy array, which holds no graph"},
        {4, "ORTM", "in ORT format; use the ONNX model that it was made from"},
        {4, "TFL3", "a TensorFlow Lite model" EXPORT_IT},
        {0, "<!doctype", PAGE},
        {0, "<html", PAGE},
        {0, "<?xml", "an XML page; the download probably gave an error"},
        {0, "ir_version", TEXT_FORM},
        {0, "<\n", TEXT_FORM},
        {0, "{", "JSON; if it is an ONNX model, convert it with onnx.load and onnx.save"},
    };
    if (ons_safetensors_data_start(head))
        return (ons_signature){"a safetensors file, which holds weights and no graph", true};
    if (head.size > 3 && !memcmp(head.data, "\xef\xbb\xbf", 3)) /* a byte order mark */
        head = (ons_view){head.data + 3, head.size - 3};
    const bool text = is_text(head);
    while (text && head.size && is_space(*head.data))
        head = (ons_view){head.data + 1, head.size - 1};
    for (size_t i = 0; i < ONS_LENGTH(signatures); i++)
        if (matches(&signatures[i], head, text))
            return (ons_signature){signatures[i].what,
                                   strlen(signatures[i].magic) >= CERTAIN_LENGTH};
    return (ons_signature){text ? "a text file" : NULL, false};
}

onnxsize_status ons_signature_of(const onnxsize_source *source, ons_signature *found,
                                 onnxsize_error *error)
{
    uint8_t bytes[HEAD_BYTES];
    const ons_view head = {bytes, ons_clamp(source->size, sizeof bytes)};
    ONS_TRY(ons_source_read(source, 0, bytes, head.size, error));
    *found = head.size ? recognize(head)
                       : (ons_signature){"empty; the download or the export did not finish", true};
    return ONNXSIZE_OK;
}
