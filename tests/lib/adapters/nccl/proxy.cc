#include "tests/lib/adapters/nccl/proxy.h"

#include <dlfcn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <thread>
#include <type_traits>
#include <utility>

namespace metaroce::nccl {
namespace {

constexpr Duration kPatience = std::chrono::seconds(100);

std::string logged;

void Record(LogLevel /*level*/, unsigned long /*subsystems*/, const char* /*file*/, int /*line*/,
            const char* format, ...) {
  std::array<char, 1024> line = {};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(line.data(), line.size(), format, arguments);
  va_end(arguments);
  logged.append(line.data()).push_back('\n');
}

}  // namespace

bool Spin(const std::function<bool()>& step) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!step()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  return true;
}

Bytes Pattern(size_t size, uint32_t seed) {
  Bytes bytes(size);
  uint8_t* const data = bytes.data();
  for (size_t i = 0; i < size; ++i) data[i] = (seed = seed * 1664525 + 1013904223) >> 24;
  return bytes;
}

const std::string& Logged() { return logged; }

uint64_t LoggedNumber(const std::string& key) {
  const size_t at = logged.rfind(key);
  return at == std::string::npos ? 0 : std::stoull(logged.substr(at + key.size()));
}

template <typename Plugin>
void Net::Bind(const Plugin& plugin) {
  constexpr bool kV8 = std::is_same_v<Plugin, PluginV8>;
  constexpr bool kV10 = std::is_same_v<Plugin, PluginV10>;
  static_assert(sizeof(calls) == sizeof(plugin.calls));
  std::memcpy(&calls, &plugin.calls, sizeof(calls));
  properties = [&](int device, PropertiesV8& out) {
    return [&]<typename Properties>(Result (*call)(int, Properties*)) {
      Properties given = {};
      const Result result = call(device, &given);
      out.memory_kinds = given.memory_kinds;
      out.speed_mbps = given.speed_mbps;
      out.max_group = given.max_group;
      return result;
    }(plugin.properties);
  };
  if constexpr (kV8) {
    init = [&] { return plugin.init(Record); };
    listen = [&](void* handle, void** out) { return plugin.listen(0, handle, out); };
    connect = [&](void* handle, void** out) { return plugin.connect(0, handle, out, nullptr); };
  } else if constexpr (kV10) {
    init = [&] { return plugin.init(Record, nullptr); };
    listen = [&](void* handle, void** out) { return plugin.listen(0, handle, out); };
    connect = [&](void* handle, void** out) {
      return plugin.connect(0, nullptr, handle, out, nullptr);
    };
  } else {
    init = [&] { return plugin.init(&context_, 1, nullptr, Record, nullptr); };
    finalize = [&] { return plugin.finalize(context_); };
    listen = [&](void* handle, void** out) { return plugin.listen(context_, 0, handle, out); };
    connect = [&](void* handle, void** out) {
      return plugin.connect(context_, 0, handle, out, nullptr);
    };
  }
  send = [&](void* sender, std::span<uint8_t> data, int tag, void* region, void** request) {
    if constexpr (kV8) {
      return plugin.calls.send(sender, data.data(), data.size(), tag, region, request);
    } else {
      return plugin.calls.send(sender, data.data(), data.size(), tag, region, nullptr, request);
    }
  };
  receive = [&](void* receiver, std::vector<void*> data, std::vector<size_t> sizes,
                std::vector<int> tags, void* region, void** request) {
    std::vector<void*> regions(data.size(), region);
    if constexpr (kV8) {
      std::vector<int> narrow(sizes.begin(), sizes.end());
      return plugin.calls.receive(receiver, data.size(), data.data(), narrow.data(), tags.data(),
                                  regions.data(), request);
    } else {
      return plugin.calls.receive(receiver, data.size(), data.data(), sizes.data(), tags.data(),
                                  regions.data(), nullptr, request);
    }
  };
}

Net::Net(int version) {
  void* library = dlopen(METAROCE_NCCL_PLUGIN, RTLD_NOW | RTLD_LOCAL);
  const void* table = dlsym(library, ("ncclNetPlugin_v" + std::to_string(version)).c_str());
  if (table == nullptr) {
    std::fprintf(stderr, "cannot load version %d of %s\n", version, METAROCE_NCCL_PLUGIN);
    std::abort();
  }
  if (version == 8) Bind(*static_cast<const PluginV8*>(table));
  if (version == 10) Bind(*static_cast<const PluginV10*>(table));
  if (version == 11) Bind(*static_cast<const PluginV11*>(table));
  if (version == 12) Bind(*static_cast<const PluginV12*>(table));
}

End::End(Net& net, Role role, Channel& bootstrap, size_t bytes)
    : memory(bytes), net_(net), role_(role) {
  EXPECT_EQ(net.init(), Result::kSuccess) << Logged();
  if (role == Role::kSender) {
    std::string handle = bootstrap.Receive(kPatience).value();
    Spin([&] { return net.connect(handle.data(), &connection) != Result::kSuccess || connection; });
  } else {
    // On the heap, where a sanitizer sees an overrun.
    std::vector<char> handle(kHandleBytes);
    void* listener = nullptr;
    EXPECT_EQ(net.listen(handle.data(), &listener), Result::kSuccess);
    EXPECT_TRUE(bootstrap.Send({handle.data(), handle.size()}).ok());
    Spin([&] {
      return net.calls.accept(listener, &connection, nullptr) != Result::kSuccess || connection;
    });
    net.calls.close_listener(listener);
  }
  if (connection == nullptr) {
    std::fprintf(stderr, "no connection:\n%s", Logged().c_str());
    std::abort();
  }
  EXPECT_EQ(net.calls.register_memory(connection, memory.data(), bytes, kHostMemory, &region),
            Result::kSuccess);
}

End::~End() {
  EXPECT_EQ(net_.calls.deregister_memory(connection, region), Result::kSuccess);
  const auto close = role_ == Role::kSender ? net_.calls.close_sender : net_.calls.close_receiver;
  EXPECT_EQ(close(connection), Result::kSuccess);
  EXPECT_EQ(net_.finalize(), Result::kSuccess);
}

Result End::Send(size_t offset, size_t size, int tag, void*& request) {
  Result result = Result::kSuccess;
  EXPECT_TRUE(Spin([&] {
    result = net_.send(connection, std::span(memory).subspan(offset, size), tag, region, &request);
    return result != Result::kSuccess || request != nullptr;
  }));
  return result;
}

Result End::Wait(void* request, int* sizes) {
  if (request == nullptr) return Result::kInternalError;
  Result result = Result::kSuccess;
  int done = 0;
  EXPECT_TRUE(Spin([&] {
    result = net_.calls.test(request, &done, sizes);
    return result != Result::kSuccess || done != 0;
  }));
  return result;
}

void* End::Receive(size_t offset, size_t size, int count) {
  std::vector<void*> data(count);
  for (int i = 0; i < count; ++i) data[i] = memory.data() + offset + i * size;
  std::vector<int> tags(count);
  std::iota(tags.begin(), tags.end(), 0);
  void* request = nullptr;
  EXPECT_EQ(net_.receive(connection, data, std::vector(count, size), tags, region, &request),
            Result::kSuccess);
  return request;
}

Rank::Rank(const std::function<void(Channel&)>& body) {
  Listener listener = Listener::Open("127.0.0.1", 0).value();
  std::fflush(nullptr);
  pid_ = fork();
  if (pid_ != 0) {
    bootstrap_ = listener.Accept(kPatience).value();
    return;
  }
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  Channel channel = Channel::Connect("127.0.0.1", listener.port()).value();
  body(channel);
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

Rank::~Rank() {
  if (pid_ == 0) return;
  bootstrap_.reset();
  int status = -1;
  waitpid(pid_, &status, 0);
  EXPECT_EQ(status, 0) << "the other rank failed";
}

void Rank::Kill() {
  kill(pid_, SIGKILL);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

}  // namespace metaroce::nccl
