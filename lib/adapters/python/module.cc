// metaroce._native: the transfer layer, call for call. _native.pyi has its types, and the package's
// Python files make of it what users see.

#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/net/wait.h"
#include "base/process/errors.h"
#include "base/status.h"
#include "lib/adapters/python/calls.h"
#include "lib/adapters/python/held_buffer.h"
#include "metaroce/settings.h"
#include "metaroce/transfer.h"

namespace metaroce::python {
namespace {

namespace py = pybind11;
using Seconds = std::optional<double>;
using transfer::Batch;
using transfer::Peer;

// Brings the layer's callbacks to an event loop, as tokens behind one descriptor.
class Waker : public std::enable_shared_from_this<Waker> {
 public:
  Waker() {
    if (!wakeup_.valid()) Check(SystemError("make an eventfd"), Doing::kSetUp);
  }

  int fd() const { return wakeup_.fd(); }

  std::function<void()> Callback(uint64_t token) {
    return [self = shared_from_this(), token] {
      const std::lock_guard hold(self->mutex_);
      self->tokens_.push_back(token);
      if (self->tokens_.size() == 1) self->wakeup_.Signal();
    };
  }

  std::vector<uint64_t> Take() {
    const std::lock_guard hold(mutex_);
    wakeup_.Clear();
    return std::exchange(tokens_, {});
  }

 private:
  Wakeup wakeup_;
  std::mutex mutex_;
  std::vector<uint64_t> tokens_;
};

// `blocks` is an array of Block.
transfer::BatchOptions MakeOptions(const std::optional<py::bytes>& blocks,
                                   std::optional<std::string> notify) {
  transfer::BatchOptions options = {.notify = std::move(notify)};
  if (!blocks) return options;
  const auto bytes = static_cast<std::string_view>(*blocks);
  options.blocks.emplace(bytes.size() / sizeof(transfer::Block));
  std::copy_n(bytes.begin(), options.blocks->size() * sizeof(transfer::Block),
              reinterpret_cast<char*>(options.blocks->data()));
  return options;
}

py::list ToList(const std::vector<transfer::BufferInfo>& buffers) {
  py::list list;
  for (const transfer::BufferInfo& buffer : buffers) {
    list.append(py::make_tuple(py::bytes(buffer.name), buffer.size, buffer.writable));
  }
  return list;
}

py::dict ToDict(const Counters& counters) {
  py::dict values;
  for (const CounterInfo& info : DescribeCounters()) {
    values[py::str(info.name.data(), info.name.size())] = counters.*info.member;
  }
  return values;
}

absl::StatusOr<transfer::Endpoint> OpenEndpoint(
    std::optional<uint16_t> port, const std::string& host,
    const std::map<std::string, std::string>& settings) {
  METAROCE_ASSIGN_OR_RETURN(Config config, ConfigFromEnvironment());
  for (const auto& [name, value] : settings) {
    METAROCE_RETURN_IF_ERROR(ApplySetting(name, value, config));
  }
  return transfer::Endpoint::Open({port, host, std::move(config)});
}

void BindBatch(py::module_& module) {
  py::class_<Batch>(module, "Batch")
      .def("done", [](const Batch& batch) { return WithoutGil([&] { return batch.done(); }); })
      .def("wait",
           [](const Batch& batch, Seconds timeout) {
             Check(Interruptibly(timeout, [&](Duration slice) { return batch.Wait(slice); }),
                   Doing::kWait);
           })
      .def("on_done", [](const Batch& batch, Waker& waker,
                         uint64_t token) { batch.OnDone(waker.Callback(token)); })
      .def("bytes_moved", &Batch::bytes_moved)
      .def("bytes_total", &Batch::bytes_total);
}

void BindPeer(py::module_& module) {
  py::class_<Peer>(module, "Peer")
      .def("transfer",
           [](const Peer& peer, bool reads, const std::string& name, const py::object& buffer,
              const std::optional<py::bytes>& blocks, std::optional<std::string> notify) {
             transfer::Memory memory = HoldBuffer(buffer);
             if (reads && memory.constant())
               throw py::value_error("the buffer to read into is read-only");
             transfer::BatchOptions options = MakeOptions(blocks, std::move(notify));
             return WithoutGil([&] {
               return reads ? peer.Read(name, std::move(memory), std::move(options))
                            : peer.Write(std::move(memory), name, std::move(options));
             });
           })
      .def("notify",
           [](const Peer& peer, std::string message) {
             return WithoutGil([&] { return peer.Notify(std::move(message)); });
           })
      .def("buffers",
           [](const Peer& peer, Seconds timeout) {
             return ToList(
                 Check(WithoutGil([&] { return peer.List(ToDuration(timeout)); }), Doing::kWait));
           })
      .def("when_flushed",
           [](const Peer& peer) { return WithoutGil([&] { return peer.WhenFlushed(); }); })
      .def("close", [](const Peer& peer) { WithoutGil([&] { peer.Close(Duration::zero()); }); })
      .def("abort", [](const Peer& peer) { WithoutGil([&] { peer.Abort(); }); })
      .def("connected",
           [](const Peer& peer) { return WithoutGil([&] { return peer.status().ok(); }); })
      .def("name", &Peer::name)
      .def("id", &Peer::id);
}

void BindEndpoint(py::module_& module) {
  using transfer::Endpoint;
  py::class_<Endpoint>(module, "Endpoint")
      .def(py::init([](std::optional<uint16_t> port, const std::string& host,
                       const std::map<std::string, std::string>& settings) {
        return Check(WithoutGil([&] { return OpenEndpoint(port, host, settings); }), Doing::kSetUp);
      }))
      .def(
          "expose",
          [](Endpoint& endpoint, const std::string& name, const py::object& buffer, bool writable) {
            transfer::Memory memory = HoldBuffer(buffer);
            Check(WithoutGil([&] { return endpoint.Expose(name, std::move(memory), {writable}); }),
                  Doing::kSetUp);
          })
      .def("withdraw",
           [](Endpoint& endpoint, const std::string& name) {
             Check(WithoutGil([&] { return endpoint.Withdraw(name); }), Doing::kSetUp);
           })
      .def(
          "buffers",
          [](Endpoint& endpoint) { return ToList(WithoutGil([&] { return endpoint.buffers(); })); })
      .def("connect",
           [](Endpoint& endpoint, const std::string& where, Seconds timeout) {
             return Check(WithoutGil([&] { return endpoint.Connect(where, ToDuration(timeout)); }),
                          Doing::kConnect);
           })
      .def("join",
           [](Endpoint& endpoint, const std::string& address, Seconds timeout) {
             return Check(WithoutGil([&] { return endpoint.Join(address, ToDuration(timeout)); }),
                          Doing::kConnect);
           })
      .def("address",
           [](Endpoint& endpoint) {
             return py::bytes(WithoutGil([&] { return endpoint.address(); }));
           })
      .def("port", &Endpoint::port)
      .def("peers", [](Endpoint& endpoint) { return WithoutGil([&] { return endpoint.peers(); }); })
      .def("wait",
           [](Endpoint& endpoint, Seconds timeout) {
             const transfer::Message message =
                 Check(Interruptibly(timeout, [&](Duration slice) { return endpoint.Wait(slice); }),
                       Doing::kWait);
             return py::make_tuple(message.peer,
                                   message.data.ok()
                                       ? py::object(py::bytes(*message.data))
                                       : ToException(message.data.status(), Doing::kWait));
           })
      .def("on_message",
           [](Endpoint& endpoint, Waker& waker, uint64_t token) {
             WithoutGil([&] { endpoint.OnMessage(waker.Callback(token)); });
           })
      .def("close",
           [](Endpoint& endpoint) { WithoutGil([&] { endpoint.Close(Duration::zero()); }); })
      .def("abort", [](Endpoint& endpoint) { WithoutGil([&] { endpoint.Abort(); }); })
      .def("counters", [](Endpoint& endpoint) {
        return ToDict(WithoutGil([&] { return endpoint.counters(); }));
      });
}

}  // namespace
}  // namespace metaroce::python

PYBIND11_MODULE(_native, module) {
  namespace python = metaroce::python;
  module.attr("version") = METAROCE_VERSION;
  pybind11::class_<python::Waker, std::shared_ptr<python::Waker>>(module, "Waker")
      .def(pybind11::init())
      .def("fileno", &python::Waker::fd)
      .def("take", &python::Waker::Take);
  python::BindBatch(module);
  python::BindPeer(module);
  python::BindEndpoint(module);
}
