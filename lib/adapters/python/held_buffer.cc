#include "lib/adapters/python/held_buffer.h"

#include <pybind11/pybind11.h>

#include <atomic>
#include <memory>
#include <utility>

namespace metaroce::python {
namespace {

struct HeldBuffer {
  Py_buffer view = {};
  HeldBuffer* next = nullptr;
};

// It has no lock that a forked child could find held.
constinit std::atomic<HeldBuffer*> unused_buffers = nullptr;

void LetGo(HeldBuffer* buffer) {
  HeldBuffer* first = unused_buffers.load();
  do {
    buffer->next = first;
  } while (!unused_buffers.compare_exchange_weak(first, buffer));
  if (first != nullptr) return;
  const auto release = [](void*) {
    ReleaseUnusedBuffers();
    return 0;
  };
  Py_AddPendingCall(release, nullptr);
}

}  // namespace

transfer::Memory HoldBuffer(const pybind11::handle& object) {
  auto buffer = std::make_unique<HeldBuffer>();
  // Without a format, since NumPy has none for some of its types.
  if (PyObject_GetBuffer(object.ptr(), &buffer->view, PyBUF_STRIDES) != 0) {
    throw pybind11::error_already_set();
  }
  if (PyBuffer_IsContiguous(&buffer->view, 'C') == 0) {
    PyBuffer_Release(&buffer->view);
    throw pybind11::value_error(
        "the buffer is not contiguous in C order; numpy.ascontiguousarray() makes a copy that is");
  }
  const std::shared_ptr<HeldBuffer> owner(buffer.release(), LetGo);
  const Py_buffer& view = owner->view;
  const auto size = static_cast<size_t>(view.len);
  if (view.readonly != 0) return {static_cast<const void*>(view.buf), size, owner};
  return {view.buf, size, owner};
}

void ReleaseUnusedBuffers() {
  for (HeldBuffer* next = unused_buffers.exchange(nullptr); next != nullptr;) {
    const std::unique_ptr<HeldBuffer> buffer(std::exchange(next, next->next));
    PyBuffer_Release(&buffer->view);
  }
}

}  // namespace metaroce::python
