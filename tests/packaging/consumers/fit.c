/* The main job, in the part of C99 that is also C++17: `fit IN OUT LIMIT`. */
#include <onnxsize.h>

#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
    onnxsize_plan_options options;
    onnxsize_error error;
    if (argc != 4 || onnxsize_version() != ONNXSIZE_VERSION)
        return 2;
    onnxsize_plan_options_init(&options, sizeof options);
    options.limit = strtoull(argv[3], NULL, 10);
    if (onnxsize_save(argv[1], argv[2], &options, NULL, &error) == ONNXSIZE_OK)
        return 0;
    fprintf(stderr, "%s\n", error.message);
    return 1;
}
