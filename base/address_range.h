#ifndef METAROCE_BASE_ADDRESS_RANGE_H_
#define METAROCE_BASE_ADDRESS_RANGE_H_

#include <cstddef>
#include <cstdint>

namespace metaroce {

// The addresses of this process from `begin` up to `end`.
struct AddressRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;

  size_t size() const { return end - begin; }
};

}  // namespace metaroce

#endif  // METAROCE_BASE_ADDRESS_RANGE_H_
