// Loads the plugin and calls it as NCCL's proxy thread does, through any version of its interface.

#ifndef METAROCE_TESTS_LIB_ADAPTERS_NCCL_PROXY_H_
#define METAROCE_TESTS_LIB_ADAPTERS_NCCL_PROXY_H_

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "gtest/gtest.h"
#include "lib/adapters/nccl/abi.h"
#include "metaroce/channel.h"

namespace metaroce::nccl {

using Bytes = std::vector<uint8_t>;
using HandleBytes = std::array<char, kHandleBytes>;

// Repeats `step` until it returns true. It gives up only on what must be a hang.
bool Spin(const std::function<bool()>& step);
Bytes Pattern(size_t size, uint32_t seed);

// What the plugin has logged in this process, and the number after the last `key` in that.
const std::string& Logged();
uint64_t LoggedNumber(const std::string& key);

// One form for the calls of all versions.
class Net {
 public:
  explicit Net(int version);

  std::function<Result()> init;
  std::function<Result()> finalize = [] { return Result::kSuccess; };
  std::function<Result(int device, PropertiesV8& out)> properties;
  std::function<Result(void* handle, void** listener)> listen;
  std::function<Result(void* handle, void** sender)> connect;
  std::function<Result(void* sender, std::span<uint8_t> data, int tag, void* region,
                       void** request)>
      send;
  std::function<Result(void* receiver, std::vector<void*> data, std::vector<size_t> sizes,
                       std::vector<int> tags, void* region, void** request)>
      receive;
  // Those that are the same in all versions.
  CallsV10 calls = {};

 private:
  template <typename Plugin>
  void Bind(const Plugin& plugin);

  void* context_ = nullptr;
};

// One end of a connection, with one registered buffer.
class End {
 public:
  enum class Role : uint8_t { kSender, kReceiver };

  // The handle travels over `bootstrap`.
  End(Net& net, Role role, Channel& bootstrap, size_t bytes);
  End(const End&) = delete;
  End& operator=(const End&) = delete;
  ~End();

  // Each is repeated until it gives a request or fails.
  Result Send(size_t offset, size_t size, int tag, void*& request);
  Result Wait(void* request, int* sizes = nullptr);
  // Buffer i has the tag i, and follows buffer i - 1.
  void* Receive(size_t offset, size_t size, int count = 1);

  Bytes memory;
  void* connection = nullptr;
  void* region = nullptr;

 private:
  Net& net_;
  Role role_;
};

// Another process, whose failed expectations fail the test. Make it before any connection.
class Rank {
 public:
  explicit Rank(const std::function<void(Channel&)>& body);
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;
  ~Rank();

  Channel& bootstrap() { return *bootstrap_; }
  void Kill();

 private:
  pid_t pid_ = 0;
  std::optional<Channel> bootstrap_;
};

}  // namespace metaroce::nccl

#endif  // METAROCE_TESTS_LIB_ADAPTERS_NCCL_PROXY_H_
