// What the C++ test programs share: checks, and a main that runs a case by name. A program is
// several files of cases, compiled as one.
#pragma once

#include <onnxsize.hpp>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <string_view>

#define CHECK(condition) check(condition, #condition, __LINE__)

inline void check(bool holds, const char *text, int line)
{
    if (!holds) {
        std::cerr << "line " << line << ": " << text << '\n';
        std::abort();
    }
}

// What `work` throws, which must be an Exception.
template <class Exception = onnxsize::Error, class Work> Exception thrown_by(Work work)
{
    try {
        work();
    } catch (const Exception &exception) {
        return exception;
    }
    std::cerr << "nothing was thrown\n";
    std::abort();
}

// No std::exception, so that it can only come out as itself.
struct Stop {
    int number;
};

inline std::string contents(const std::filesystem::path &path)
{
    std::ifstream file(path, std::ios::binary);
    CHECK(file.is_open());
    std::ostringstream bytes;
    bytes << file.rdbuf();
    return bytes.str();
}

inline bool says(const onnxsize::Error &error, const char *text)
{
    if (!std::strstr(error.what(), text))
        std::cerr << error.what() << '\n';
    return std::strstr(error.what(), text);
}

struct Case {
    Case(const char *its_name, void (*its_body)()) noexcept
        : name(its_name), body(its_body), next(std::exchange(last, this))
    {
    }
    static inline const Case *last = nullptr;
    std::string_view name;
    void (*body)();
    const Case *next;
};

#define CASE(name)                                                                                 \
    void name();                                                                                   \
    const Case name##_case(#name, name);                                                           \
    void name()

// `program CASE FOLDER...` runs the case in each folder.
// NOLINTNEXTLINE(bugprone-exception-escape): that fails the test
int main(int argc, char **argv)
{
    const Case *chosen = Case::last;
    while (chosen && argc > 1 && chosen->name != argv[1])
        chosen = chosen->next;
    if (!chosen)
        return 2;
    for (int i = 2; i < argc; i++) {
        std::filesystem::current_path(argv[i]);
        chosen->body();
    }
    return 0;
}
