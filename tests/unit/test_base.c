/* lib/base: the map against a plain list, and the text that goes into messages. */
#include "harness.h"

#include "base/map.h"

enum { MOST_KEYS = 3000, LONGEST_KEY = 300 };

typedef struct key {
    uint64_t tag;
    size_t size;
    char bytes[LONGEST_KEY];
} key;

static key listed[MOST_KEYS];

/* Looks each key up and then adds it, in the map and in the list. Returns how many were new. */
static size_t compare_with_list(void (*make_key)(size_t number, key *out))
{
    ons_map map = {0};
    size_t count = 0;
    for (size_t number = 0; number < MOST_KEYS; number++) {
        key next = {0};
        make_key(number, &next);
        size_t at = 0;
        while (at < count && (listed[at].tag != next.tag || listed[at].size != next.size ||
                              memcmp(listed[at].bytes, next.bytes, next.size) != 0))
            at++;
        const ons_text text = {next.bytes, next.size};
        assert_ptr_equal(ons_map_find(&map, next.tag, text),
                         at < count ? &map.entries.items[at] : NULL);
        const ons_map_entry *entry = ons_map_add(&rig.allocator, &map, next.tag, text);
        assert_ptr_equal(entry, &map.entries.items[at]);
        if (at == count)
            listed[count++] = next;
        assert_int_equal(map.entries.count, count);
    }
    for (size_t i = 0; i < count; i++)
        assert_ptr_equal(
            ons_map_find(&map, listed[i].tag, (ons_text){listed[i].bytes, listed[i].size}),
            &map.entries.items[i]);
    ons_map_free(&rig.allocator, &map);
    return count;
}

/* Few letters and tags, at the edges of their range, so that repeats and prefixes abound. */
static void short_key(size_t number, key *out)
{
    static const char letters[] = {'\0', '\1', '\x80', '\xff'};
    static const uint64_t tags[] = {0, 1, UINT64_C(1) << 63, UINT64_MAX};
    uint64_t bits = (number + 1) * UINT64_C(0x9e3779b97f4a7c15) >> 40;
    out->tag = tags[bits % COUNT(tags)];
    bits /= COUNT(tags);
    out->size = (size_t)(bits % 6);
    bits /= 6;
    for (size_t i = 0; i < out->size; i++, bits /= COUNT(letters))
        out->bytes[i] = letters[bits % COUNT(letters)];
}

/* Each key is a prefix of the next, and then the same keys come in the other order. */
static void prefix_key(size_t number, key *out)
{
    out->tag = number / LONGEST_KEY % 2;
    out->size = out->tag ? LONGEST_KEY - 1 - number % LONGEST_KEY : number % LONGEST_KEY;
}

/* Keys that differ in one bit each make the deepest tree there is. */
static void one_bit_key(size_t number, key *out)
{
    out->size = LONGEST_KEY;
    out->bytes[number / 8 % LONGEST_KEY] = (char)(1 << number % 8);
}

/* "Aa" and "BB" have one hash under h * 31 + c, and so do all strings of them of one length. */
static void colliding_key(size_t number, key *out)
{
    for (; out->size < 24; out->size += 2, number /= 2)
        memcpy(out->bytes + out->size, number % 2 ? "Aa" : "BB", 2);
}

TEST(the_map_numbers_keys_as_a_list_does)
{
    assert_in_range(compare_with_list(short_key), MOST_KEYS / 10, MOST_KEYS - 1);
    assert_int_equal(compare_with_list(prefix_key), 2 * LONGEST_KEY);
}

TEST(the_map_holds_keys_chosen_to_collide)
{
    assert_int_equal(compare_with_list(one_bit_key), 8 * LONGEST_KEY);
    assert_int_equal(compare_with_list(colliding_key), MOST_KEYS);
}

TEST(a_failed_add_leaves_the_map_as_it_was)
{
    ons_map map = {0};
    size_t failures = 0;
    for (size_t number = 0; number < MOST_KEYS; number++) {
        key next = {0};
        colliding_key(number, &next);
        const ons_text text = {next.bytes, next.size};
        for (uint64_t nth = 1;; nth++, failures++) {
            rig.heap.fault = (fault){.at = nth};
            if (ons_map_add(&rig.allocator, &map, 0, text))
                break;
            assert_null(ons_map_find(&map, 0, text));
            assert_int_equal(map.entries.count, number);
        }
        assert_ptr_equal(ons_map_find(&map, 0, text), &map.entries.items[number]);
    }
    assert_true(failures > 0);
    ons_map_free(&rig.allocator, &map);
}

TEST(a_size_that_overflows_never_reaches_the_allocator)
{
    ons_bytes bytes = {0};
    ons_arena arena = {0};
    assert_null(ons_allocate(&rig.allocator, SIZE_MAX / 8 + 2, 8));
    assert_null(ons_allocate_zeroed(&rig.allocator, UINT64_MAX, 1));
    assert_false(ons_array_reserve(&rig.allocator, &bytes, UINT64_MAX, 1));
    assert_null(ons_arena_allocate(&rig.allocator, &arena, UINT64_MAX - 1));
    assert_int_equal(rig.heap.fault.calls, 0);
}

TEST(escaping_keeps_good_text_and_spells_out_the_rest)
{
    static const char *const cases[][2] = {
        {"gr\xc3\xb6\xc3\x9f \xe2\x82\xac\xf0\x9f\x98\x80", NULL},
        {"\x1b[2J\n\x7f", "\\x1b[2J\\x0a\\x7f"},
        {"\xc2\x9b", "\\xc2\\x9b"},                   /* a control character of two bytes */
        {"\xc0\xaf", "\\xc0\\xaf"},                   /* an overlong '/' */
        {"\xed\xa0\x80", "\\xed\\xa0\\x80"},          /* a surrogate */
        {"\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"}, /* past U+10FFFF */
        {"\xe2\x82", "\\xe2\\x82"},                   /* cut short */
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        char out[LONGEST_KEY];
        ons_escape(ons_text_of(cases[i][0]), out, sizeof out);
        assert_string_equal(out, cases[i][cases[i][1] != NULL]);
    }
}

TEST(escaped_text_is_fit_to_show_wherever_it_is_cut)
{
    for (unsigned pair = 0; pair <= UINT16_MAX; pair++) {
        const char text[] = {'a', (char)(pair >> 8), (char)pair, '\x80', '\xbf', 'z'};
        char out[32];
        const size_t capacity = 8 + pair % 23;
        const size_t size = ons_escape((ons_text){text, sizeof text}, out, capacity);
        assert_true(size < capacity && size == strlen(out) && is_showable(out));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RUN(the_map_numbers_keys_as_a_list_does),
        RUN(the_map_holds_keys_chosen_to_collide),
        RUN(a_failed_add_leaves_the_map_as_it_was),
        RUN(a_size_that_overflows_never_reaches_the_allocator),
        RUN(escaping_keeps_good_text_and_spells_out_the_rest),
        RUN(escaped_text_is_fit_to_show_wherever_it_is_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
