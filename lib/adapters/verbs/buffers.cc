// The buffers that a device allocates for a program, which for us are ordinary pages, and
// ibv_reg_mr_ex(), which can name one.

#include <sys/mman.h>

#include <cinttypes>
#include <cstdint>
#include <memory>

#include "lib/adapters/verbs/abi.h"
#include "lib/adapters/verbs/context.h"

// NOLINTBEGIN(readability-identifier-naming): older headers do not declare these.
struct ibv_buf {
  ibv_pd* pd;
  void* data;
  size_t size;
};

namespace metaroce::verbs {
namespace {

int CheckWithinBuffer(const ibv_pd* pd, const MrInitAttributes& attributes) {
  const ibv_buf* const buf = attributes.buf;
  if (buf == nullptr || pd != buf->pd) return Refuse(EINVAL, "it is no buffer of this PD");
  const size_t offset =
      reinterpret_cast<uintptr_t>(attributes.addr) - reinterpret_cast<uintptr_t>(buf->data);
  if (offset > buf->size || attributes.length > buf->size - offset) {
    return Refuse(EINVAL, "the range is not within the buffer's %zu bytes", buf->size);
  }
  return 0;
}

int CheckMrAttributes(const ibv_pd* pd, const MrInitAttributes* attributes) {
  if (attributes == nullptr) return Refuse(EINVAL, "the attributes are null");
  const uint64_t mask = attributes->comp_mask;
  constexpr uint64_t kInMemory = kMrAddress | kMrBuffer;
  constexpr uint64_t kInFile = kMrFd | kMrFdOffset;
  if ((mask & kInMemory) != 0 && (mask & kInFile) != 0) {
    return Refuse(EINVAL, "comp_mask names both memory and a file");
  }
  if ((mask & (kMrAddress | kMrFd)) == 0) return Refuse(EINVAL, "comp_mask names no address");
  if (const uint64_t others = mask & ~(kInMemory | kMrIova); others != 0) {
    return Refuse(EOPNOTSUPP, "comp_mask %#" PRIx64 " needs more than ordinary memory", others);
  }
  return (mask & kMrBuffer) != 0 ? CheckWithinBuffer(pd, *attributes) : 0;
}

ibv_mr* RegisterByAttributes(const char* name, ibv_pd* pd, const MrInitAttributes* attributes) {
  ibv_mr* result = nullptr;
  ControlCall(name, pd, [&](Context& context) {
    if (const int error = CheckMrAttributes(pd, attributes)) return error;
    const uint64_t iova = (attributes->comp_mask & kMrIova) != 0
                              ? attributes->iova
                              : reinterpret_cast<uintptr_t>(attributes->addr);
    return Register(context, pd, {attributes->addr, attributes->length, iova, attributes->access},
                    result);
  });
  return result;
}

}  // namespace

ibv_mr* RegisterExtended(ibv_pd* pd, MrInitAttributes* attributes) {
  return RegisterByAttributes("ibv_reg_mr_ex", pd, attributes);
}

extern "C" {

void* ibv_alloc_buf(ibv_pd* pd, size_t size, ibv_buf** buf) {
  const int error = ControlCall(__func__, pd, [&](Context&) {
    if (buf == nullptr) return Refuse(EINVAL, "there is no place for the handle");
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
  MrInitAttributes attributes = {};
  attributes.length = length;
  attributes.access = access;
  attributes.comp_mask = kMrAddress | kMrBuffer;
  attributes.addr = addr;
  attributes.buf = buf;
  return RegisterByAttributes(__func__, pd, &attributes);
}

int ibv_export_buf_dmabuf_fd(ibv_buf* /*buf*/) {
  return MinusOneIf(Shielded(__func__, [] { return Refuse(ENODATA, "it is no DMA-buf"); }));
}

}  // extern "C"

}  // namespace metaroce::verbs
// NOLINTEND(readability-identifier-naming)
