/* Large blocks of fresh memory. Touching each of their pages for the first time costs more than
 * filling them, so on Linux they ask for huge pages. Programs include onnxsize.hpp.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef ONNXSIZE_MEMORY_HPP
#define ONNXSIZE_MEMORY_HPP

#include <cstdint>
#include <cstdlib>
#include <new>

namespace onnxsize::detail
{

inline constexpr size_t huge_page = 2 << 20;

#if defined(__linux__) && defined(__GNUC__)
/* Declared here, because <sys/mman.h> would bring macros such as MAP_TYPE into every program. */
int system_madvise(void *start, size_t size, int advice) __asm__("madvise");

/* It is only advice, so a refusal does not matter. */
inline void prefer_huge_pages(void *block, size_t size)
{
    constexpr int madv_hugepage = 14;
    constexpr size_t page = 4096;
    const size_t before = reinterpret_cast<uintptr_t>(block) % page;
    if (block && size >= huge_page / 2)
        system_madvise(reinterpret_cast<void *>(reinterpret_cast<uintptr_t>(block) - before),
                       before + size, madv_hugepage);
}
#else
inline void prefer_huge_pages(void *, size_t) {}
#endif

/* The function of an onnxsize_allocator. */
inline void *reallocate(void *, void *block, size_t size)
{
    if (!size) {
        std::free(block);
        return nullptr;
    }
    /* Linux aligns a block to a huge page only if it fills whole ones, with malloc's own header. */
    constexpr size_t header = 64;
    if (size >= huge_page / 2 && size < SIZE_MAX / 2)
        size = (size + header + huge_page - 1) / huge_page * huge_page - header;
    void *const grown = std::realloc(block, size);
    prefer_huge_pages(grown, size);
    return grown;
}

/* Unlike a vector it neither zeroes new items nor, when it is large, copies the old ones. */
template <class Item> class Array
{
  public:
    Array() = default;
    Array(const Array &) = delete;
    ~Array() { std::free(items_); }

    Item *begin() const { return items_; }
    Item *end() const { return items_ + size_; }
    size_t size() const { return size_; }

    /* Makes room for `count` more items and returns the first. They become part of the array at
     * set_end. */
    Item *room(size_t count)
    {
        if (count > capacity_ - size_)
            grow(count);
        return end();
    }
    void set_end(const Item *new_end) { size_ = static_cast<size_t>(new_end - items_); }

  private:
    void grow(size_t count)
    {
        constexpr size_t most = SIZE_MAX / 2 / sizeof(Item);
        if (count > most - size_)
            throw std::bad_alloc();
        const size_t capacity = size_ + count + capacity_ / 2;
        void *const grown = reallocate(nullptr, items_, capacity * sizeof(Item));
        if (!grown)
            throw std::bad_alloc();
        items_ = static_cast<Item *>(grown);
        capacity_ = capacity;
    }

    Item *items_ = nullptr;
    size_t size_ = 0, capacity_ = 0;
};

} // namespace onnxsize::detail

#endif /* ONNXSIZE_MEMORY_HPP */
