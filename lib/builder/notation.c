/* Parses a type's text into a draft. The draft's stack of messages stands in for recursion. */
#include "builder/notation.h"

#include "base/arith.h"
#include "schema/fields.h"

enum { DECIMAL = 10 };

typedef struct parser {
    ons_draft *draft;
    const char *at;
    const char *expected; /* set by the first mistake, after which `at` stays */
} parser;

static void skip_spaces(parser *in)
{
    while (*in->at == ' ')
        in->at++;
}

static bool accept(parser *in, const char *token)
{
    if (in->expected)
        return false;
    skip_spaces(in);
    const size_t size = strlen(token);
    if (strncmp(in->at, token, size) != 0)
        return false;
    in->at += size;
    return true;
}

static void mistake(parser *in, const char *expected)
{
    if (!in->expected)
        in->expected = expected;
}

static void expect(parser *in, const char *token, const char *expected)
{
    if (!accept(in, token))
        mistake(in, expected);
}

/* The text up to the first character of `ends` that is not in parentheses, trimmed. */
static ons_text peek_word(parser *in, const char *ends)
{
    skip_spaces(in);
    size_t size = 0;
    for (size_t depth = 0; in->at[size] && (depth || !strchr(ends, in->at[size])); size++) {
        depth += in->at[size] == '(';
        depth -= depth && in->at[size] == ')';
    }
    while (size && in->at[size - 1] == ' ')
        size--;
    return (ons_text){in->at, size};
}

/* Whether the whole word is an integer. One too large for 64 bits is a mistake. */
static bool parse_integer(parser *in, ons_text word, int64_t *value)
{
    const size_t sign = word.size && word.data[0] == '-';
    if (word.size == sign || sign + strspn(word.data + sign, "0123456789") != word.size)
        return false;
    *value = 0;
    for (size_t i = sign; i < word.size && !in->expected; i++) {
        const int digit = word.data[i] - '0';
        if (*value > (INT64_MAX - digit) / DECIMAL)
            mistake(in, "a smaller number");
        else
            *value = *value * DECIMAL + digit;
    }
    if (sign)
        *value = -*value;
    return true;
}

static void parse_element(parser *in)
{
    const ons_text word = peek_word(in, "[,)");
    int64_t type = 0;
    if (!parse_integer(in, word, &type)) {
        const char *name = NULL;
        while ((name = onnxsize_name(ONNXSIZE_NAMES_TYPE, (int32_t)type)) &&
               !ons_text_is(word, name))
            type++;
        if (!name)
            type = -1;
    }
    if (type < 0 || type > INT32_MAX)
        mistake(in, "an element type such as float or int64");
    if (!in->expected)
        in->at += word.size;
    ons_draft_number(in->draft, ONS_TYPE_ELEMENT, type);
}

/* What follows an opening quote. */
static void parse_quoted(parser *in)
{
    size_t size = 0;
    for (const char *at = in->at; *at && *at != '"'; at++, size++)
        at += at[0] == '\\' && at[1];
    ons_encoder *out = ons_draft_field(in->draft, ONS_DIM_PARAM);
    ons_encode_head(out, ONS_DIM_PARAM, size);
    for (; size; size--) {
        in->at += in->at[0] == '\\' && in->at[1];
        ons_encode_raw(out, in->at++, 1);
    }
    expect(in, "\"", "a closing quote");
}

static void parse_bare(parser *in)
{
    const ons_text word = peek_word(in, ",]");
    int64_t value = 0;
    if (!word.size)
        mistake(in, "a dimension");
    else if (parse_integer(in, word, &value))
        ons_draft_number(in->draft, ONS_DIM_VALUE, value);
    else if (!ons_text_is(word, "?"))
        ons_encode_text(ons_draft_field(in->draft, ONS_DIM_PARAM), ONS_DIM_PARAM, word);
    if (!in->expected)
        in->at += word.size;
}

/* What follows an opening bracket. */
static void parse_shape(parser *in)
{
    ons_draft_open(in->draft, ONS_TYPE_SHAPE);
    if (!accept(in, "]")) {
        do {
            ons_draft_open(in->draft, ONS_SHAPE_DIM);
            if (accept(in, "\""))
                parse_quoted(in);
            else
                parse_bare(in);
            ons_draft_close(in->draft);
        } while (accept(in, ","));
        expect(in, "]", "a comma or ]");
    }
    ons_draft_close(in->draft);
}

/* Takes the name and parenthesis of a type that wraps another, and gives its field. */
static uint32_t parse_kind(parser *in)
{
    static const struct {
        const char *name;
        uint8_t field;
    } kinds[] = {{"seq", ONS_TYPE_SEQUENCE},
                 {"map", ONS_TYPE_MAP},
                 {"optional", ONS_TYPE_OPTIONAL},
                 {"sparse_tensor", ONS_TYPE_SPARSE}};
    for (size_t i = 0; i < ONS_LENGTH(kinds); i++)
        if (accept(in, kinds[i].name)) {
            expect(in, "(", "(");
            return kinds[i].field;
        }
    return ONS_TYPE_TENSOR;
}

onnxsize_status ons_draft_type(ons_draft *draft, uint32_t field, const char *text,
                               onnxsize_error *error)
{
    parser in = {draft, text, NULL};
    const size_t depth = draft->open.count;
    uint32_t kind = 0;
    while (kind != ONS_TYPE_TENSOR && kind != ONS_TYPE_SPARSE) {
        kind = parse_kind(&in);
        ons_draft_open(draft, field);
        ons_draft_open(draft, kind);
        field = kind == ONS_TYPE_MAP ? ONS_TYPE_MAP_VALUE : ONS_TYPE_ELEMENT;
        if (kind == ONS_TYPE_MAP) {
            parse_element(&in);
            expect(&in, ",", "a comma");
        }
    }
    parse_element(&in);
    if (accept(&in, "["))
        parse_shape(&in);
    while (!draft->failed && draft->open.count > depth) {
        if (ons_draft_top(draft)->field != ONS_TYPE_TENSOR)
            expect(&in, ")", ")");
        ons_draft_close(draft);
        ons_draft_close(draft);
    }
    if (draft->failed)
        return ONS_NO_MEMORY(error);
    if (accept(&in, "") && !*in.at)
        return ONNXSIZE_OK;
    mistake(&in, "the end");
    return ONS_FAIL(error, ONNXSIZE_ERROR_ARGUMENT, "the type %s needs %s after %s bytes",
                    ONS_NAME(ons_text_of(text)), in.expected, ONS_COUNT((uint64_t)(in.at - text)));
}
