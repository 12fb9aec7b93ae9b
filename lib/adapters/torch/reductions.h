// The functions with which Gloo combines the elements of two ranks.

#ifndef METAROCE_LIB_ADAPTERS_TORCH_REDUCTIONS_H_
#define METAROCE_LIB_ADAPTERS_TORCH_REDUCTIONS_H_

#include <cstddef>
#include <string_view>

namespace metaroce::torch_backend {

struct Reduction {
  // `out` may be the same as `a` or `b`.
  void (*combine)(void* out, const void* a, const void* b, size_t count);
  size_t element_bytes;
};

// Takes PyTorch's names, such as "float32" and "SUM". Returns null if the type has no such
// operation. The result is never freed.
const Reduction* FindReduction(std::string_view type, std::string_view operation);

}  // namespace metaroce::torch_backend

#endif  // METAROCE_LIB_ADAPTERS_TORCH_REDUCTIONS_H_
