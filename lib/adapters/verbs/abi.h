// What rdma-core 65 has and older headers lack, so that a build serves the same programs whichever
// headers made it. The names are our own, since the installed headers may have rdma-core's.

#ifndef METAROCE_LIB_ADAPTERS_VERBS_ABI_H_
#define METAROCE_LIB_ADAPTERS_VERBS_ABI_H_

#include <infiniband/verbs.h>

#include <array>
#include <cstddef>
#include <cstdint>

struct ibv_buf;  // NOLINT(readability-identifier-naming)

namespace metaroce::verbs {

// Null pointers, where newer headers and providers look for members that our headers lack.
struct Room {
  std::array<void*, 16> null_pointers = {};
};

// A structure that grows at its end.
template <typename Structure>
struct Extensible : Structure, Room {
  Extensible() : Structure{} {}
};

// An ibv_mr_init_attr. Of the members after `comp_mask`, only those that it names may be read.
struct MrInitAttributes {
  size_t length;
  int access;
  uint64_t comp_mask;
  uint64_t iova;
  void* addr;
  int fd;
  uint64_t fd_offset;
  void* dmah;
  ibv_buf* buf;
};

inline constexpr uint64_t kMrIova = 1 << 0;
inline constexpr uint64_t kMrAddress = 1 << 1;
inline constexpr uint64_t kMrFd = 1 << 2;
inline constexpr uint64_t kMrFdOffset = 1 << 3;
inline constexpr uint64_t kMrDmaHandle = 1 << 4;
inline constexpr uint64_t kMrBuffer = 1 << 5;

ibv_mr* RegisterExtended(ibv_pd* pd, MrInitAttributes* attributes) __asm__("ibv_reg_mr_ex");

}  // namespace metaroce::verbs

#endif  // METAROCE_LIB_ADAPTERS_VERBS_ABI_H_
