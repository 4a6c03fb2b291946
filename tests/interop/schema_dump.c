/* Prints the library's tables as JSON, for test_schema.py to hold against onnx. */
#include <stdio.h>

#include "schema/messages.h"
#include "schema/types.h"

static void print_message(int message)
{
    printf("%s[", message ? "," : "");
    for (int number = 0; number <= ONS_LAST_FIELD; number++) {
        const uint8_t rule = ons_schema[message][number];
        printf("%s{\"known\":%d,\"message\":%d,\"wire\":%d,\"repeated\":%d}", number ? "," : "",
               rule != 0, ons_rule_message(rule), ons_rule_wire(rule), (rule & ONS_REPEATED) != 0);
    }
    printf("]");
}

static void print_type(int32_t type)
{
    const char *name = ons_type_known_name(type);
    const char *safetensors = ons_type_safetensors_name(type);
    printf("%s{\"name\":\"%s\",\"bits\":%d,\"field\":%d,\"safetensors\":\"%s\"}", type ? "," : "",
           name ? name : "", ons_type_of(type)->bits, ons_type_of(type)->field,
           safetensors ? safetensors : "");
}

int main(void)
{
    printf("{\"model\":%d,\"messages\":[", ONS_MODEL);
    for (int message = 0; message < ONS_MESSAGE_COUNT; message++)
        print_message(message);
    printf("],\"types\":[");
    for (int32_t type = 0; type < ONS_MOST_TYPES; type++)
        print_type(type);
    printf("]}\n");
    return 0;
}
