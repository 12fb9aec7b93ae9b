// The calls that NCCL makes, and their table in each version of its interface.

#include <atomic>
#include <exception>
#include <memory>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "lib/adapters/nccl/abi.h"
#include "lib/adapters/nccl/log.h"
#include "lib/adapters/nccl/setup.h"

namespace metaroce::nccl {
namespace {

constexpr const char* kPluginName = "MetaRoCE";
// For a plane whose provider cannot tell.
constexpr double kAssumedGbps = 10;

std::atomic<int> speed_mbps = 0;

// Runs `body`, which returns a status, and lets no exception into NCCL.
template <typename Body>
Result Guarded(const char* call, Body body) {
  try {
    const absl::Status status = body();
    return status.ok() ? Result::kSuccess : Failed(call, status);
  } catch (const std::exception& exception) {
    return Failed(call, absl::UnknownError(exception.what()));
  }
}

absl::Status CheckDevice(int device) {
  if (device == 0) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("there is no device ", device, ", only 0"));
}

// NCCL holds each end as a pointer to its Connection.
template <typename End>
absl::StatusOr<End*> As(void* pointer) {
  auto* const connection = static_cast<Connection*>(pointer);
  METAROCE_RETURN_IF_ERROR(connection->home().Check());
  return static_cast<End*>(connection);
}

Result Init(Logger logger) {
  SetLogger(logger);
  return Guarded("init", [] {
    METAROCE_ASSIGN_OR_RETURN(const std::shared_ptr<Node> node, Node::Get());
    double gbps = 0;
    for (const PlaneState& plane : node->device().plane_states()) {
      gbps += plane.gbps > 0 ? plane.gbps : kAssumedGbps;
    }
    speed_mbps = static_cast<int>(gbps * 1000);
    Log(LogLevel::kInfo,
        absl::StrCat("using ", absl::StrJoin(node->device().planes(), " "),
                     MayUseLl128() ? "; receives are copied in order, for LL128" : ""));
    return absl::OkStatus();
  });
}

Result InitContext(void** context, uint64_t /*communicator*/, void* /*config*/, Logger logger,
                   void* /*profiler*/) {
  // A context is only a name, for AbandonConnects().
  static std::atomic<uintptr_t> contexts = 0;
  *context = reinterpret_cast<void*>(++contexts);
  return Init(logger);
}

Result Finalize(void* context) {
  AbandonConnects(context);
  return Result::kSuccess;
}

Result CountDevices(int* count) {
  *count = 1;
  return Result::kSuccess;
}

// Having no PCI path puts the device beside the CPU, which is where its work is done.
template <typename Properties>
Result Describe(int device, Properties* out) {
  return Guarded("getProperties", [&] {
    METAROCE_RETURN_IF_ERROR(CheckDevice(device));
    *out = {};
    out->name = "metaroce0";
    out->memory_kinds = kHostMemory;
    out->speed_mbps = speed_mbps;
    out->port = 1;
    out->max_connections = 1 << 15;
    out->max_group = kMaxGroup;
    if constexpr (!std::is_same_v<Properties, PropertiesV8>) {
      out->fused_count = 1;
      out->max_point_to_point_bytes = out->max_collective_bytes = size_t{1} << 30;
    }
    if constexpr (requires { out->max_multi_request; }) out->max_multi_request = 1;
    if constexpr (requires { out->rail; }) out->rail = out->plane = -1;
    return absl::OkStatus();
  });
}

Result Listen(int device, void* handle, void** listener) {
  return Guarded("listen", [&] {
    METAROCE_RETURN_IF_ERROR(CheckDevice(device));
    METAROCE_ASSIGN_OR_RETURN(std::unique_ptr<Acceptor> acceptor, Acceptor::Open());
    acceptor->handle().Store(handle);
    *listener = acceptor.release();
    return absl::OkStatus();
  });
}

Result Connect(void* context, int device, void* handle, void** sender, void** /*offload*/) {
  *sender = nullptr;
  return Guarded("connect", [&] {
    METAROCE_RETURN_IF_ERROR(CheckDevice(device));
    METAROCE_ASSIGN_OR_RETURN(const Handle peer, Handle::Load(handle));
    METAROCE_ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection, StepConnect(context, peer));
    *sender = connection.release();
    return absl::OkStatus();
  });
}

Result Accept(void* listener, void** receiver, void** /*offload*/) {
  *receiver = nullptr;
  return Guarded("accept", [&] {
    METAROCE_ASSIGN_OR_RETURN(std::unique_ptr<Connection> connection,
                              static_cast<Acceptor*>(listener)->Accept());
    *receiver = connection.release();
    return absl::OkStatus();
  });
}

Result RegisterMemory(void* connection, void* data, size_t size, int kind, void** region) {
  return Guarded("regMr", [&] {
    if (kind != kHostMemory) return absl::InvalidArgumentError("only host memory is supported");
    METAROCE_ASSIGN_OR_RETURN(Connection* const end, As<Connection>(connection));
    METAROCE_ASSIGN_OR_RETURN(MemoryRegion made, end->Register(data, size));
    *region = new MemoryRegion(std::move(made));
    return absl::OkStatus();
  });
}

Result DeregisterMemory(void* /*connection*/, void* region) {
  delete static_cast<MemoryRegion*>(region);
  return Result::kSuccess;
}

Result Send(void* sender, void* data, size_t size, int tag, void* region, void** request) {
  *request = nullptr;
  return Guarded("isend", [&] {
    METAROCE_ASSIGN_OR_RETURN(Sender* const end, As<Sender>(sender));
    METAROCE_ASSIGN_OR_RETURN(*request,
                              end->Send(data, size, tag, static_cast<MemoryRegion*>(region)));
    return absl::OkStatus();
  });
}

template <typename Size>
Result Receive(void* receiver, int count, void** data, Size* sizes, int* tags, void** regions,
               void** request) {
  *request = nullptr;
  return Guarded("irecv", [&] {
    if (count < 1 || count > static_cast<int>(kMaxGroup)) {
      return absl::InvalidArgumentError(
          absl::StrCat("a receive takes 1 to ", kMaxGroup, " buffers, not ", count));
    }
    std::array<Receiver::Buffer, kMaxGroup> buffers;
    for (int i = 0; i < count; ++i) {
      buffers[i] = {data[i], static_cast<size_t>(sizes[i]), tags[i],
                    static_cast<MemoryRegion*>(regions[i])};
    }
    METAROCE_ASSIGN_OR_RETURN(Receiver* const end, As<Receiver>(receiver));
    METAROCE_ASSIGN_OR_RETURN(*request, end->Receive(std::span(buffers).first(count)));
    return absl::OkStatus();
  });
}

// Only a GPU's memory needs it.
Result Flush(void* /*receiver*/, int /*count*/, void** /*data*/, int* /*sizes*/, void** /*regions*/,
             void** request) {
  *request = nullptr;
  return Result::kSuccess;
}

Result Test(void* request, int* done, int* sizes) {
  *done = 0;
  return Guarded("test", [&] {
    Request& pending = *static_cast<Request*>(request);
    METAROCE_RETURN_IF_ERROR(pending.connection->home().Check());
    METAROCE_ASSIGN_OR_RETURN(*done, pending.connection->Test(pending, sizes));
    return absl::OkStatus();
  });
}

template <typename Object>
Result Close(void* pointer) {
  auto* const object = static_cast<Object*>(pointer);
  if (object != nullptr) DeleteAtHome{object->home()}(object);
  return Result::kSuccess;
}

template <typename Calls>
constexpr Calls CallsWith(decltype(Calls::send) send, decltype(Calls::receive) receive) {
  return {.accept = Accept,
          .register_memory = RegisterMemory,
          .register_dma_buffer = nullptr,
          .deregister_memory = DeregisterMemory,
          .send = send,
          .receive = receive,
          .flush = Flush,
          .test = Test,
          .close_sender = Close<Connection>,
          .close_receiver = Close<Connection>,
          .close_listener = Close<Acceptor>,
          .offload_region = nullptr,
          .receive_consumed = nullptr};
}

constexpr CallsV8 kCallsV8 = CallsWith<CallsV8>(
    [](void* sender, void* data, int size, int tag, void* region, void** request) {
      return Send(sender, data, size, tag, region, request);
    },
    Receive<int>);

constexpr CallsV10 kCallsV10 = CallsWith<CallsV10>(
    [](void* sender, void* data, size_t size, int tag, void* region, void* /*profile*/,
       void** request) { return Send(sender, data, size, tag, region, request); },
    [](void* receiver, int count, void** data, size_t* sizes, int* tags, void** regions,
       void** /*profiles*/,
       void** request) { return Receive(receiver, count, data, sizes, tags, regions, request); });

template <typename Properties>
constexpr ContextPlugin<Properties> kContextPlugin = {
    .name = kPluginName,
    .init = InitContext,
    .devices = CountDevices,
    .properties = Describe<Properties>,
    .listen = [](void* /*context*/, int device, void* handle,
                 void** listener) { return Listen(device, handle, listener); },
    .connect = Connect,
    .calls = kCallsV10,
    .fuse_devices = nullptr,
    .finalize = Finalize,
    .set_attributes = nullptr};

}  // namespace

// Not const, because NCCL takes them as writable.
// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

constinit PluginV8 ncclNetPlugin_v8 = {
    .name = kPluginName,
    .init = Init,
    .devices = CountDevices,
    .properties = Describe<PropertiesV8>,
    .listen = Listen,
    .connect = [](int device, void* handle, void** sender,
                  void** offload) { return Connect(nullptr, device, handle, sender, offload); },
    .calls = kCallsV8};

constinit PluginV10 ncclNetPlugin_v10 = {
    .name = kPluginName,
    .init = [](Logger logger, void* /*profiler*/) { return Init(logger); },
    .devices = CountDevices,
    .properties = Describe<PropertiesV10>,
    .listen = Listen,
    .connect = [](int device, void* /*config*/, void* handle, void** sender,
                  void** offload) { return Connect(nullptr, device, handle, sender, offload); },
    .calls = kCallsV10,
    .fuse_devices = nullptr};

constinit PluginV11 ncclNetPlugin_v11 = kContextPlugin<PropertiesV11>;
constinit PluginV12 ncclNetPlugin_v12 = kContextPlugin<PropertiesV12>;

}  // extern "C"
// NOLINTEND(readability-identifier-naming)

}  // namespace metaroce::nccl
