// The binary interface between NCCL or RCCL and a network plugin, in its versions 8, 10, 11 and 12.
// Only the order and the sizes of the members matter. A `void*` stands for each pointer to a
// structure that we never look into.

#ifndef METAROCE_LIB_ADAPTERS_NCCL_ABI_H_
#define METAROCE_LIB_ADAPTERS_NCCL_ABI_H_

#include <array>
#include <cstddef>
#include <cstdint>

namespace metaroce::nccl {

enum class Result : int {
  kSuccess = 0,
  kSystemError = 2,
  kInternalError = 3,
  kInvalidArgument = 4,
  kInvalidUsage = 5,
  kRemoteError = 6,
};

enum class LogLevel : int { kWarn = 2, kInfo = 3 };
using Logger = void (*)(LogLevel level, unsigned long subsystems, const char* file, int line,
                        const char* format, ...);
inline constexpr unsigned long kInitAndNetSubsystems = 1 | 16;

inline constexpr size_t kHandleBytes = 128;
inline constexpr int kHostMemory = 1;
// How many receives NCCL may have pending on one connection.
inline constexpr size_t kMaxReceives = 32;

struct PropertiesV8 {
  const char* name;
  const char* pci_path;
  uint64_t guid;
  int memory_kinds;
  int global_registration;
  int speed_mbps;
  int port;
  float latency_us;
  int max_connections;
  int max_group;
  int offload_kind;
  int offload_version;
};

// What the later versions begin with.
template <size_t MaxFused>
struct WideProperties {
  const char* name;
  const char* pci_path;
  uint64_t guid;
  int memory_kinds;
  int global_registration;
  int force_flush;
  int speed_mbps;
  int port;
  float latency_us;
  int max_connections;
  int max_group;
  int offload_kind;
  int offload_version;
  int fused_count;
  std::array<int, MaxFused> fused_devices;
  size_t max_point_to_point_bytes;
  size_t max_collective_bytes;
};

using PropertiesV10 = WideProperties<4>;

struct PropertiesV11 : WideProperties<4> {
  int max_multi_request;
};

struct PropertiesV12 : WideProperties<8> {
  int max_multi_request;
  int16_t rail;
  int16_t plane;
};

// The calls on connections, which every version has in this order.
template <typename SendCall, typename ReceiveCall>
struct ConnectionCalls {
  Result (*accept)(void* listener, void** receiver, void** offload);
  Result (*register_memory)(void* connection, void* data, size_t size, int kind, void** region);
  void* register_dma_buffer;
  Result (*deregister_memory)(void* connection, void* region);
  SendCall* send;
  ReceiveCall* receive;
  Result (*flush)(void* receiver, int count, void** data, int* sizes, void** regions,
                  void** request);
  Result (*test)(void* request, int* done, int* sizes);
  Result (*close_sender)(void* sender);
  Result (*close_receiver)(void* receiver);
  Result (*close_listener)(void* listener);
  void* offload_region;
  void* receive_consumed;
};

using CallsV8 = ConnectionCalls<Result(void* sender, void* data, int size, int tag, void* region,
                                       void** request),
                                Result(void* receiver, int count, void** data, int* sizes,
                                       int* tags, void** regions, void** request)>;

using CallsV10 =
    ConnectionCalls<Result(void* sender, void* data, size_t size, int tag, void* region,
                           void* profile, void** request),
                    Result(void* receiver, int count, void** data, size_t* sizes, int* tags,
                           void** regions, void** profiles, void** request)>;

struct PluginV8 {
  const char* name;
  Result (*init)(Logger logger);
  Result (*devices)(int* count);
  Result (*properties)(int device, PropertiesV8* properties);
  Result (*listen)(int device, void* handle, void** listener);
  Result (*connect)(int device, void* handle, void** sender, void** offload);
  CallsV8 calls;
};

struct PluginV10 {
  const char* name;
  Result (*init)(Logger logger, void* profiler);
  Result (*devices)(int* count);
  Result (*properties)(int device, PropertiesV10* properties);
  Result (*listen)(int device, void* handle, void** listener);
  Result (*connect)(int device, void* config, void* handle, void** sender, void** offload);
  CallsV10 calls;
  void* fuse_devices;
};

// From version 11, each communicator has a context.
template <typename Properties>
struct ContextPlugin {
  const char* name;
  Result (*init)(void** context, uint64_t communicator, void* config, Logger logger,
                 void* profiler);
  Result (*devices)(int* count);
  Result (*properties)(int device, Properties* properties);
  Result (*listen)(void* context, int device, void* handle, void** listener);
  Result (*connect)(void* context, int device, void* handle, void** sender, void** offload);
  CallsV10 calls;
  void* fuse_devices;
  Result (*finalize)(void* context);
  void* set_attributes;
};

using PluginV11 = ContextPlugin<PropertiesV11>;
using PluginV12 = ContextPlugin<PropertiesV12>;

}  // namespace metaroce::nccl

#endif  // METAROCE_LIB_ADAPTERS_NCCL_ABI_H_
