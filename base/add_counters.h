#ifndef METAROCE_BASE_ADD_COUNTERS_H_
#define METAROCE_BASE_ADD_COUNTERS_H_

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>

namespace metaroce {

// Adds two structures whose members are all uint64_t, such as Counters, member by member. With
// std::minus as `Operation`, it takes `part` off `total` instead.
template <typename Struct, typename Operation = std::plus<>>
void AddCounters(const Struct& part, Struct& total, Operation operation = {}) {
  using Words = std::array<uint64_t, sizeof(Struct) / sizeof(uint64_t)>;
  const auto addend = std::bit_cast<Words>(part);
  auto sum = std::bit_cast<Words>(total);
  for (size_t i = 0; i < sum.size(); ++i) sum[i] = operation(sum[i], addend[i]);
  total = std::bit_cast<Struct>(sum);
}

}  // namespace metaroce

#endif  // METAROCE_BASE_ADD_COUNTERS_H_
