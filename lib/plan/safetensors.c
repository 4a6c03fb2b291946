/* One function writes an entry, both to measure it and to store it. */
#include "plan/safetensors.h"

#include "schema/types.h"

/* The safetensors package refuses a longer header. */
#define LONGEST_HEADER 100000000

bool ons_is_safetensors_name(const char *name)
{
    const ons_text ending = ons_text_of(ONS_SAFETENSORS_ENDING);
    return name && strlen(name) >= ending.size &&
           ons_begins_alike(name + strlen(name) - ending.size, ending);
}

/* Whether a name can be a key as it is. One that ends in #NUMBER cannot, since it could equal a key
 * that we number. */
static bool is_plain_key(ons_text name)
{
    size_t end = name.size;
    while (end && (unsigned)(name.data[end - 1] - '0') < 10)
        end--;
    if (!name.size || ons_text_is(name, "__metadata__") ||
        (end && end < name.size && name.data[end - 1] == '#'))
        return false;
    for (size_t at = 0, length = 0; at < name.size; at += length)
        if (!(length = ons_utf8_length((ons_text){name.data + at, name.size - at})))
            return false;
    return true;
}

static onnxsize_status choose_keys(ons_safetensors *writer)
{
    const ons_request *r = writer->request;
    ons_map seen = {0};
    writer->numbered = ons_allocate(r->heap, r->count, sizeof *writer->numbered);
    bool done = writer->numbered;
    for (size_t i = 0; done && i < r->count; i++) {
        const ons_text name = ons_tensor_name(&r->tensors[i]);
        const size_t before = seen.entries.count;
        done = ons_map_add(r->heap, &seen, 0, name);
        writer->numbered[i] = seen.entries.count == before || !is_plain_key(name);
    }
    ons_map_free(r->heap, &seen);
    return done ? ONNXSIZE_OK : ONS_NO_MEMORY(r->error);
}

static void put(ons_encoder *out, const char *text)
{
    ons_encode_raw(out, text, strlen(text));
}

static void put_number(ons_encoder *out, const char *before, uint64_t number)
{
    char digits[ONS_MAX_DIGITS];
    const ons_text text = ons_decimal(number, digits);
    put(out, before);
    ons_encode_raw(out, text.data, text.size);
}

static void put_name(ons_encoder *out, ons_text name)
{
    static const char hex[] = "0123456789abcdef";
    for (size_t at = 0, length = 0; at < name.size; at += length ? length : 1) {
        const uint8_t byte = (uint8_t)name.data[at];
        length = ons_utf8_length((ons_text){name.data + at, name.size - at});
        if (!length)
            put(out, "\\ufffd");
        else if (byte < ' ' || byte == '"' || byte == '\\')
            put(out, (const char[]){'\\', 'u', '0', '0', hex[byte >> 4], hex[byte & 15], '\0'});
        else
            ons_encode_raw(out, name.data + at, length);
    }
}

static void put_entry(const ons_safetensors *writer, size_t index, uint64_t offset, bool last,
                      ons_encoder *out)
{
    const ons_tensor *tensor = &writer->request->tensors[index];
    const char *dtype = ons_type_safetensors_name(tensor->type);
    put(out, "\"");
    put_name(out, ons_tensor_name(tensor));
    if (writer->numbered[index])
        put_number(out, "#", index);
    put(out, "\":{\"dtype\":\"");
    put(out, dtype ? dtype : "U8");
    put(out, "\",\"shape\":[");
    for (size_t i = 0; dtype && i < tensor->rank; i++)
        put_number(out, i ? "," : "", (uint64_t)ons_tensor_dims(tensor)[i]);
    if (!dtype)
        put_number(out, "", tensor->bytes);
    put_number(out, "],\"data_offsets\":[", offset);
    put_number(out, ",", offset + tensor->bytes);
    put(out, last ? "]}}" : "]},");
}

onnxsize_status ons_safetensors_entry_size(ons_safetensors *writer, size_t tensor, uint64_t offset,
                                           uint64_t *size)
{
    if (!writer->numbered)
        ONS_TRY(choose_keys(writer));
    writer->text.bytes.count = 0;
    put_entry(writer, tensor, offset, false, &writer->text);
    *size = writer->text.bytes.count;
    return writer->text.failed ? ONS_NO_MEMORY(writer->request->error) : ONNXSIZE_OK;
}

onnxsize_status ons_safetensors_header(const ons_safetensors *writer, const ons_extent *extents,
                                       size_t count, ons_encoder *out)
{
    const uint64_t start = extents[0].start;
    const uint64_t length = start - sizeof length;
    if (length > LONGEST_HEADER)
        return ONS_FAIL(writer->request->error, ONNXSIZE_ERROR_TOO_LARGE,
                        "a safetensors header would have %s bytes, and its readers take "
                        "100,000,000; set a smaller %s",
                        ONS_COUNT(length), ons_model_spell(writer->request->model, "shard_size"));
    const size_t end = out->bytes.count + (size_t)start;
    for (unsigned i = 0; i < sizeof length; i++)
        ons_encode_raw(out, &(uint8_t){(uint8_t)(length >> 8 * i)}, 1);
    put(out, "{");
    for (size_t i = 0; i < count; i++)
        put_entry(writer, (size_t)extents[i].from, extents[i].start - start, i + 1 == count, out);
    while (out->bytes.count < end && !out->failed)
        put(out, " ");
    return out->failed ? ONS_NO_MEMORY(writer->request->error) : ONNXSIZE_OK;
}
