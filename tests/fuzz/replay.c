/* Runs a target on the cases in a text file, with any compiler and no fuzzer:
 *
 *     replay_model cases/model.txt [FOLDER]
 *
 * Empty lines part the cases, and "#" begins a line of comment. Given a folder, it also leaves each
 * case there as a seed for libFuzzer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"

enum { LONGEST_LINE = 1024 };

static const char *write_step(message *input, const char *text)
{
    const size_t size = strcspn(text, "=| \n");
    size_t word = 0;
    while (strlen(fuzz_words[word]) != size || memcmp(fuzz_words[word], text, size) != 0)
        if (++word == fuzz_word_count)
            give_up(text, __FILE__, __LINE__);
    char *end = NULL;
    const unsigned long number = text[size] == '=' ? strtoul(text + size + 1, &end, 0) : 0;
    const uint8_t bytes[STEP_SIZE] = {(uint8_t)word, (uint8_t)number, (uint8_t)(number >> 8)};
    message_append(input, bytes, sizeof bytes);
    return end ? end : text + size;
}

static void save_seed(const message *input, const char *seeds, unsigned number)
{
    char path[FILENAME_MAX];
    (void)snprintf(path, sizeof path, "%s/seed-%u", seeds, number);
    FILE *file = fopen(path, "wb");
    REQUIRE(file && fwrite(input->data, 1, input->size, file) == input->size);
    REQUIRE(!fclose(file));
}

static void run_case(const char *text, const char *seeds, unsigned number)
{
    message input = {0};
    while (*(text += strspn(text, " \n")) != '|')
        text = write_step(&input, text);
    message_append(&input, &(uint8_t){END_OF_STEPS}, 1);
    message_write(&input, text + 1);
    if (seeds)
        save_seed(&input, seeds, number);
    LLVMFuzzerTestOneInput(input.data, input.size);
    message_free(&input);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2 || argc == 3);
    FILE *file = fopen(argv[1], "r");
    REQUIRE(file);
    message text = {0};
    unsigned cases = 0;
    for (unsigned number = 1; !feof(file); number++) {
        char line[LONGEST_LINE] = "";
        if (fgets(line, sizeof line, file) && line[0] != '\n') {
            message_append(&text, line, line[0] == '#' ? 0 : strlen(line));
        } else if (text.size) {
            (void)fprintf(stderr, "the case above line %u\n", number);
            message_append(&text, "", 1);
            run_case((const char *)text.data, argc == 3 ? argv[2] : NULL, cases++);
            text.size = 0;
        }
        REQUIRE(!ferror(file));
    }
    message_free(&text);
    REQUIRE(!fclose(file) && cases);
    return 0;
}
