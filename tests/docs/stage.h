// What the manual's C++ fragments take for granted. Each becomes the body of a member function of
// Stage, so one that needs another name adds it here. A mistake ends the program.
#ifndef METAROCE_TESTS_DOCS_STAGE_H_
#define METAROCE_TESTS_DOCS_STAGE_H_

#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <string>
#include <thread>
#include <utility>

#include "lib/sim/scenario/scenario.h"
#include "metaroce/metaroce.h"
#include "metaroce/settings.h"
#include "metaroce/sim.h"
#include "metaroce/transfer.h"

namespace metaroce::docs {

inline void Check(const absl::Status& status) {
  if (status.ok()) return;
  std::cerr << status << '\n';
  std::abort();
}

struct End {
  Device device = Device::Open({.planes = {"4"}}).value();
  ProtectionDomain domain = device.CreateProtectionDomain();
  CompletionQueue cq = device.CreateCompletionQueue().value();
  QueuePair qp = domain.CreateQueuePair(cq).value();
  std::string memory = std::string(4096, '.');
  MemoryRegion region = domain.Register(memory, Access::kRemoteWrite).value();
};

struct Stage : End {
  ~Stage() {
    if (peer.joinable()) peer.join();
    Check(Validate(config));
  }

  // Returns the loopback port of a peer that exchanges its address and then its buffer.
  uint16_t StartPeer() {
    Listener listener = Listener::Open("127.0.0.1", 0).value();
    const uint16_t port = listener.port();
    peer = std::thread([listener = std::move(listener)]() mutable {
      End end;
      Channel channel = listener.Accept(Channel::kDefaultTimeout).value();
      Check(end.qp.Connect(channel.Exchange(end.qp.address()).value()));
      Check(channel.Exchange(end.region.remote()).status());
    });
    return port;
  }

  Config config;
  std::array<Completion, 16> completions;
  std::thread peer;
};

// A scenario starts with its version. Any other file holds settings.
inline void LoadToml(const std::string& text) {
  if (text.starts_with("version")) return Check(scenario::ParseScenario(text).status());
  const std::filesystem::path path =
      std::filesystem::temp_directory_path() / ("metaroce-docs-" + std::to_string(getpid()));
  std::ofstream(path) << text;
  Config config;
  const absl::Status status = ApplySettingsFile(path, config);
  std::filesystem::remove(path);
  Check(status);
  Check(Validate(config));
}

}  // namespace metaroce::docs

#endif  // METAROCE_TESTS_DOCS_STAGE_H_
