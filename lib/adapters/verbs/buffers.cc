// The buffers that a device allocates for a program, which for us are ordinary pages. They are
// exported only if the installed rdma-core has these calls.

#include <sys/mman.h>

#include <cstdint>
#include <memory>

#include "lib/adapters/verbs/call.h"
#include "lib/adapters/verbs/context.h"

// NOLINTBEGIN(readability-identifier-naming): older headers do not declare these.
struct ibv_buf {
  ibv_pd* pd;
  void* data;
  size_t size;
};

namespace metaroce::verbs {

extern "C" {

void* ibv_alloc_buf(ibv_pd* pd, size_t size, ibv_buf** buf) {
  const int error = Shielded(__func__, [&] {
    auto made = std::make_unique<ibv_buf>(ibv_buf{pd, nullptr, size});
    made->data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (made->data == MAP_FAILED) return Refuse(errno, "cannot map %zu bytes", size);
    *buf = made.release();
    return 0;
  });
  return error == 0 ? (*buf)->data : nullptr;
}

void ibv_free_buf(ibv_buf* buf) {
  const std::unique_ptr<ibv_buf> owned(buf);
  if (buf != nullptr) munmap(buf->data, buf->size);
}

ibv_mr* ibv_reg_buf_mr(ibv_pd* pd, ibv_buf* buf, void* addr, size_t length, int access) {
  const int error = Shielded(__func__, [&] {
    if (buf == nullptr || pd != buf->pd) return Refuse(EINVAL, "it is no buffer of this PD");
    const size_t offset =
        reinterpret_cast<uintptr_t>(addr) - reinterpret_cast<uintptr_t>(buf->data);
    if (offset > buf->size || length > buf->size - offset) {
      return Refuse(EINVAL, "the range is not within the buffer's %zu bytes", buf->size);
    }
    return 0;
  });
  if (error != 0) return nullptr;
  return ibv_reg_mr_iova2(pd, addr, length, reinterpret_cast<uintptr_t>(addr), access);
}

}  // extern "C"

}  // namespace metaroce::verbs
// NOLINTEND(readability-identifier-naming)
