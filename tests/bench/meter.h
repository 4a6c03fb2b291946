/* Measures one stretch of a program on Linux, and prints it as the JSON line that bench.py reads.
 * C and C++ contenders share it; peers.py measures in the same way. */
#ifndef BENCH_METER_H
#define BENCH_METER_H

#include <fcntl.h>
#include <inttypes.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

typedef struct meter {
    double seconds, cpu;
    uint64_t memory, calls, bytes_read;
} meter;

static inline void require(int holds, const char *what)
{
    if (!holds) {
        (void)fprintf(stderr, "failed: %s\n", what);
        exit(EXIT_FAILURE);
    }
}

static inline size_t number(const char *text)
{
    return (size_t)strtoull(text, NULL, 10);
}

static inline uint64_t proc_figure(const char *path, const char *key)
{
    char text[4096] = {0};
    const int file = open(path, O_RDONLY);
    require(file >= 0 && read(file, text, sizeof text - 1) > 0 && !close(file), path);
    const char *found = strstr(text, key);
    require(found != NULL, key);
    return strtoull(found + strlen(key), NULL, 10);
}

static inline double clock_seconds(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static inline uint64_t io_calls(void)
{
    return proc_figure("/proc/self/io", "syscr:") + proc_figure("/proc/self/io", "syscw:");
}

/* Resident memory in which each 32-bit word holds its index. It asks for huge pages, as numpy
 * does, so that every language starts from the same kind of memory. */
static inline char *counting_words(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED, "allocating");
    (void)madvise(memory, size, MADV_HUGEPAGE);
    for (size_t i = 0; i < size / sizeof(uint32_t); i++)
        ((uint32_t *)memory)[i] = (uint32_t)i;
    return (char *)memory;
}

/* Uses and frees BENCH_ROOM bytes, so that the work gets pages that the host has already backed. */
static inline void warm_pages(void)
{
    const char *room = getenv("BENCH_ROOM");
    const size_t size = room ? number(room) : 0;
    require(!size || !munmap(counting_words(size), size), "freeing");
}

static inline meter meter_start(void)
{
    meter start;
    warm_pages();
    const int file = open("/proc/self/clear_refs", O_WRONLY);
    require(file >= 0 && write(file, "5", 1) == 1 && !close(file), "resetting the peak memory");
    start.memory = proc_figure("/proc/self/status", "VmRSS:") * 1024;
    start.calls = io_calls();
    start.bytes_read = proc_figure("/proc/self/io", "rchar:");
    start.cpu = clock_seconds(CLOCK_PROCESS_CPUTIME_ID);
    start.seconds = clock_seconds(CLOCK_MONOTONIC);
    return start;
}

/* `result` is what the work found, for bench.py to verify. */
static inline void meter_stop(meter start, uint64_t result, uint64_t requests)
{
    const double seconds = clock_seconds(CLOCK_MONOTONIC) - start.seconds;
    const double cpu = clock_seconds(CLOCK_PROCESS_CPUTIME_ID) - start.cpu;
    const uint64_t bytes_read = proc_figure("/proc/self/io", "rchar:") - start.bytes_read;
    const uint64_t calls = io_calls() - start.calls;
    const uint64_t peak = proc_figure("/proc/self/status", "VmHWM:") * 1024;
    printf("{\"seconds\": %.9f, \"cpu\": %.9f, \"memory\": %" PRIu64 ", \"calls\": %" PRIu64
           ", \"bytes_read\": %" PRIu64 ", \"result\": %" PRIu64 ", \"requests\": %" PRIu64 "}\n",
           seconds, cpu, peak > start.memory ? peak - start.memory : 0, calls, bytes_read, result,
           requests);
    require(!fflush(stdout), "printing");
}

static inline const char *map_file(const char *path, size_t *size)
{
    struct stat status;
    const int file = open(path, O_RDONLY);
    require(file >= 0 && !fstat(file, &status), path);
    *size = (size_t)status.st_size;
    void *memory = mmap(NULL, *size, PROT_READ, MAP_PRIVATE | MAP_POPULATE, file, 0);
    require(memory != MAP_FAILED && !close(file), path);
    return (const char *)memory;
}

static inline int create_file(const char *path)
{
    const int file = open(path, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    require(file >= 0, path);
    return file;
}

static inline void write_all(int file, const char *bytes, size_t size)
{
    while (size) {
        const ssize_t written = write(file, bytes, size);
        require(written > 0, "writing");
        bytes += written;
        size -= (size_t)written;
    }
}

static inline void write_file(const char *path, const char *bytes, size_t size)
{
    const int file = create_file(path);
    write_all(file, bytes, size);
    require(!close(file), path);
}

/* The chain model: node i adds the initializer w<i> to x<i>, giving x<i+1>. */
typedef struct chain_link {
    char node[16], value[16], weight[16];
    int64_t floats;
} chain_link;

/* Names for `count` nodes, whose weights have from `least` to `most` floats, in no order. */
static inline const chain_link *chain_links(size_t count, size_t least, size_t most)
{
    const size_t prime = 7919;
    chain_link *links = (chain_link *)counting_words((count + 1) * sizeof *links);
    for (unsigned i = 0; i <= count; i++) {
        (void)snprintf(links[i].node, sizeof links[i].node, "add_%u", i);
        (void)snprintf(links[i].value, sizeof links[i].value, "x%u", i);
        (void)snprintf(links[i].weight, sizeof links[i].weight, "w%u", i);
        links[i].floats = (int64_t)(least + i * prime % (most - least + 1));
    }
    return links;
}

enum { CHAIN_IR_VERSION = 8, CHAIN_OPSET = 17 };

#endif
