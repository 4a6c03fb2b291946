// What the C++ test programs share: checks, and a main that runs a case by name.
#pragma once

#include <onnxsize.hpp>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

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

// `program CASE FOLDER...` runs the case in each folder.
inline int run_case(int argc, char **argv, const std::map<std::string, void (*)()> &cases)
{
    for (int i = 2; i < argc; i++) {
        std::filesystem::current_path(argv[i]);
        cases.at(argv[1])();
    }
    return 0;
}
