// The native half of the Python package metaroce_torch: Gloo's algorithms on our transport, behind
// C functions for ctypes. metaroce_torch/_native.py declares them again.
//
// Those that can fail return null, or else the cause, which lasts until the thread's next failure.
// Sizes are in bytes. Collectives that run at the same time need different tags.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "gloo/allgatherv.h"
#include "gloo/allreduce.h"
#include "gloo/alltoallv.h"
#include "gloo/barrier.h"
#include "gloo/broadcast.h"
#include "gloo/gather.h"
#include "gloo/reduce.h"
#include "gloo/rendezvous/context.h"
#include "gloo/scatter.h"
#include "lib/adapters/gloo/store.h"
#include "metaroce/counters.h"
#include "metaroce/gloo.h"
#include "reductions.h"

namespace metaroce::torch_backend {

using GlooDevice = std::shared_ptr<gloo::transport::Device>;
using Context = std::shared_ptr<gloo::Context>;
using Buffer = gloo::transport::UnboundBuffer;

// These return whether they succeeded. What `GetKey` points to lasts until its next call.
using SetKey = bool (*)(const char* key, const char* value, size_t size);
using GetKey = bool (*)(const char* key, const char** value, size_t* size);

namespace {

class PythonStore final : public gloo::rendezvous::Store {
 public:
  PythonStore(SetKey set_key, GetKey get_key) : set_key_(set_key), get_key_(get_key) {}

  void set(const std::string& key, const std::vector<char>& value) override {
    if (!set_key_(key.c_str(), value.data(), value.size()))
      throw std::runtime_error("cannot give the store this rank's address");
  }

  std::vector<char> get(const std::string& key) override {
    const char* value = nullptr;
    size_t size = 0;
    if (!get_key_(key.c_str(), &value, &size))
      throw std::runtime_error("cannot get another rank's address from the store");
    return {value, value + size};
  }

  // get() waits for its key.
  using Store::wait;
  void wait(const std::vector<std::string>& /*keys*/) override {}

 private:
  const SetKey set_key_;
  const GetKey get_key_;
};

const char* Remember(const std::exception& error) {
  thread_local std::string cause;
  cause = error.what();
  return cause.c_str();
}

template <typename Body>
const char* Try(const Body& body) {
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    return Remember(error);
  }
}

template <typename Options, typename Body>
const char* Collective(const Context& context, uint32_t tag, int64_t timeout_ms, const Body& body) {
  return Try([&] {
    Options options(context);
    options.setTag(tag);
    options.setTimeout(std::chrono::milliseconds(timeout_ms));
    body(options);
  });
}

// Gloo cuts a buffer between elements, and takes their size from a pointer's type.
template <typename Body>
void WithElementType(const Reduction& reduction, const Body& body) {
  switch (reduction.element_bytes) {
    case 1:
      return body(uint8_t{});
    case 2:
      return body(uint16_t{});
    case 4:
      return body(uint32_t{});
    default:
      return body(uint64_t{});
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

// The device stays open until the process ends.
const char* metaroce_torch_open(GlooDevice** device) {
  return Try([&] { *device = new GlooDevice(CreateGlooDevice()); });
}

// Calls `report` for each counter, with zero if `device` is null. Those of the planes are summed.
const char* metaroce_torch_counters(const GlooDevice* device,
                                    void (*report)(const char* name, uint64_t value)) {
  return Try([&] {
    const Counters counters = device != nullptr ? GlooCounters(**device) : Counters{};
    for (const CounterInfo& info : DescribeCounters()) {
      report(std::string(info.name).c_str(), counters.*info.member);
    }
    PlaneCounters total;
    for (const PlaneCounters& plane : counters.planes) {
      total.bytes_sent += plane.bytes_sent;
      total.bytes_received += plane.bytes_received;
    }
    report("bytes_sent", total.bytes_sent);
    report("bytes_received", total.bytes_received);
  });
}

const char* metaroce_torch_connect(GlooDevice* device, int rank, int size, int64_t timeout_ms,
                                   SetKey set_key, GetKey get_key, Context** context) {
  return Try([&] {
    const auto mesh = std::make_shared<gloo::rendezvous::Context>(rank, size);
    mesh->setTimeout(std::chrono::milliseconds(timeout_ms));
    const GlooStore store = std::make_shared<PythonStore>(set_key, get_key);
    mesh->connectFullMesh(AsArgument(store), *device);
    *context = new Context(mesh);
  });
}

void metaroce_torch_disconnect(Context* context) { delete context; }

const Reduction* metaroce_torch_reduction(const char* type, const char* operation) {
  return FindReduction(type, operation);
}

// Each of the `count` buffers counts as an input, and gets the result.
const char* metaroce_torch_allreduce(const Context* context, uint32_t tag, int64_t timeout_ms,
                                     void* const* buffers, size_t count, size_t size,
                                     const Reduction* reduction) {
  if (size == 0) return nullptr;
  return Collective<gloo::AllreduceOptions>(*context, tag, timeout_ms, [&](auto& options) {
    WithElementType(*reduction, [&]<typename T>(T) {
      std::vector<T*> outputs(count);
      for (size_t i = 0; i < count; ++i) outputs[i] = static_cast<T*>(buffers[i]);
      options.setOutputs(outputs.data(), count, size / sizeof(T));
    });
    options.setReduceFunction(reduction->combine);
    gloo::allreduce(options);
  });
}

const char* metaroce_torch_reduce(const Context* context, uint32_t tag, int64_t timeout_ms,
                                  void* data, size_t size, const Reduction* reduction, int root) {
  if (size == 0) return nullptr;
  return Collective<gloo::ReduceOptions>(*context, tag, timeout_ms, [&](auto& options) {
    WithElementType(*reduction, [&]<typename T>(T) {
      options.setOutput(static_cast<T*>(data), size / sizeof(T));
    });
    options.setReduceFunction(reduction->combine);
    options.setRoot(root);
    gloo::reduce(options);
  });
}

const char* metaroce_torch_broadcast(const Context* context, uint32_t tag, int64_t timeout_ms,
                                     char* data, size_t size, int root) {
  if (size == 0) return nullptr;
  return Collective<gloo::BroadcastOptions>(*context, tag, timeout_ms, [&](auto& options) {
    options.setOutput(data, size);
    options.setRoot(root);
    gloo::broadcast(options);
  });
}

// `data` has a part for each rank, of which this rank's is filled in.
const char* metaroce_torch_allgather(const Context* context, uint32_t tag, int64_t timeout_ms,
                                     char* data, const int64_t* sizes) {
  const int64_t* const end = sizes + (*context)->size;
  if (std::accumulate(sizes, end, int64_t{0}) == 0) return nullptr;
  return Collective<gloo::AllgathervOptions>(*context, tag, timeout_ms, [&](auto& options) {
    options.setOutput(data, std::vector<size_t>(sizes, end));
    gloo::allgatherv(options);
  });
}

// Only the root needs `out`.
const char* metaroce_torch_gather(const Context* context, uint32_t tag, int64_t timeout_ms,
                                  char* out, char* in, size_t size, int root) {
  if (size == 0) return nullptr;
  return Collective<gloo::GatherOptions>(*context, tag, timeout_ms, [&](auto& options) {
    if ((*context)->rank == root) options.setOutput(out, size * (*context)->size);
    options.setInput(in, size);
    options.setRoot(root);
    gloo::gather(options);
  });
}

// Only the root needs `in`, with a buffer for each rank.
const char* metaroce_torch_scatter(const Context* context, uint32_t tag, int64_t timeout_ms,
                                   char* out, char** in, size_t size, int root) {
  if (size == 0) return nullptr;
  return Collective<gloo::ScatterOptions>(*context, tag, timeout_ms, [&](auto& options) {
    if ((*context)->rank == root) options.setInputs(in, (*context)->size, size);
    options.setOutput(out, size);
    options.setRoot(root);
    gloo::scatter(options);
  });
}

const char* metaroce_torch_alltoall(const Context* context, uint32_t tag, int64_t timeout_ms,
                                    char* out, const int64_t* out_sizes, char* in,
                                    const int64_t* in_sizes) {
  return Collective<gloo::AlltoallvOptions>(*context, tag, timeout_ms, [&](auto& options) {
    options.setOutput(out, std::vector<int64_t>(out_sizes, out_sizes + (*context)->size));
    options.setInput(in, std::vector<int64_t>(in_sizes, in_sizes + (*context)->size));
    gloo::alltoallv(options);
  });
}

const char* metaroce_torch_barrier(const Context* context, uint32_t tag, int64_t timeout_ms) {
  return Collective<gloo::BarrierOptions>(*context, tag, timeout_ms,
                                          [](auto& options) { gloo::barrier(options); });
}

// Starts a send or a receive. A receive from a negative `peer` takes any rank's send.
const char* metaroce_torch_post(const Context* context, bool sends, void* data, size_t size,
                                int peer, uint64_t slot, Buffer** posted) {
  return Try([&] {
    std::unique_ptr<Buffer> buffer = (*context)->createUnboundBuffer(data, size);
    if (sends) {
      buffer->send(peer, slot);
    } else if (peer >= 0) {
      buffer->recv(peer, slot);
    } else {
      std::vector<int> everyone((*context)->size);
      std::iota(everyone.begin(), everyone.end(), 0);
      buffer->recv(everyone, slot);
    }
    *posted = buffer.release();
  });
}

const char* metaroce_torch_wait(Buffer* posted, bool sends, int64_t timeout_ms, int* peer) {
  const std::chrono::milliseconds timeout(timeout_ms);
  return Try([&] { sends ? posted->waitSend(peer, timeout) : posted->waitRecv(peer, timeout); });
}

// After this the transfer's memory is never touched.
void metaroce_torch_forget(Buffer* posted) { delete posted; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace metaroce::torch_backend
