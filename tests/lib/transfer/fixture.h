#ifndef METAROCE_TESTS_LIB_TRANSFER_FIXTURE_H_
#define METAROCE_TESTS_LIB_TRANSFER_FIXTURE_H_

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "metaroce/transfer.h"
#include "tests/support/host.h"
#include "tests/support/waiting.h"

namespace metaroce::transfer {

using absl::StatusCode;
using test::IsError;
using test::kForever;
using test::Pattern;
using Bytes = std::vector<std::byte>;

inline constexpr ExposeOptions kWritable = {.writable = true};
inline constexpr size_t kMiB = size_t{1} << 20;

// With more shards than this machine may have cores.
inline Config TestConfig() { return {.planes = {"2"}, .stat = false, .threads = 3}; }

// Two shards may touch the same bytes with no effect: blocks that repeat bring the same ones, and a
// packet that is resent needlessly is dropped. The thread sanitizer takes either for a race.
inline Config ConfigForReusedBytes() {
  Config config = TestConfig();
#ifdef __SANITIZE_THREAD__
  config.threads = 1;
#endif
  return config;
}

inline Endpoint OpenServer(const Config& config = TestConfig(), uint16_t port = 0) {
  return Endpoint::Open({.port = port, .host = "127.0.0.1", .config = config}).value();
}

inline Endpoint OpenClient(const Config& config = TestConfig()) {
  return Endpoint::Open({.config = config}).value();
}

inline std::string Loopback(uint16_t port) { return absl::StrCat("127.0.0.1:", port); }

inline Peer ConnectTo(Endpoint& client, const Endpoint& server) {
  return client.Connect(Loopback(*server.port()), kForever).value();
}

// The first MiB, a hundred thousand times over.
inline BatchOptions Endless() { return {.blocks = std::vector<Block>(100'000, {0, 0, kMiB})}; }

inline absl::Status Result(const Batch& batch) { return batch.Wait(kForever); }

inline std::string NextMessage(Endpoint& endpoint) {
  return endpoint.Wait(kForever).value().data.value();
}

// Declare it after the memory that it uses.
struct Pair {
  explicit Pair(const Config& config = TestConfig())
      : server(OpenServer(config)), client(OpenClient(config)), peer(ConnectTo(client, server)) {}

  Endpoint server;
  Endpoint client;
  Peer peer;
};

}  // namespace metaroce::transfer

#endif  // METAROCE_TESTS_LIB_TRANSFER_FIXTURE_H_
