#ifndef METAROCE_TESTS_LIB_CORE_SHARDED_DEVICE_H_
#define METAROCE_TESTS_LIB_CORE_SHARDED_DEVICE_H_

#include <cstdint>
#include <optional>
#include <utility>

#include "tests/support/host.h"
#include "tests/support/waiting.h"

namespace metaroce::test {

// A device on loopback that may have four shards, whatever the machine.
struct ShardedDevice {
  explicit ShardedDevice(Config config = {}, Environment environment = {})
      : device(Open(std::move(config), std::move(environment))) {}

  static Device Open(Config config, Environment environment) {
    if (config.threads == 0) config.threads = 4;
    config.linger = {};
    return Device::Open(config, std::move(environment)).value();
  }

  CompletionQueue Cq(std::optional<uint32_t> shard = {}) {
    return device.CreateCompletionQueue({.shard = shard}).value();
  }
  QueuePair Qp(CompletionQueue& cq, const QueuePairOptions& options = {}) {
    return domain.CreateQueuePair(cq, options).value();
  }

  Device device;
  ProtectionDomain domain = device.CreateProtectionDomain();
};

// Each shard has a UDP port of its own.
inline uint32_t UdpPortOf(const QueuePair& qp) { return qp.address().planes[0].port; }

inline Completion Next(CompletionQueue& cq) { return cq.Wait(kForever).value(); }

// Two QPs on one completion queue, connected through their own device.
struct Loop {
  Loop(ShardedDevice& host, uint32_t shard)
      : cq(host.Cq(shard)), from(host.Qp(cq)), to(host.Qp(cq)) {
    Connect(from, to);
  }

  CompletionStatus Write(const Memory& source, const RemoteBuffer& target) {
    EXPECT_OK(from.Write(source.region, target));
    return Next(cq).status;
  }

  CompletionQueue cq;
  QueuePair from;
  QueuePair to;
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_LIB_CORE_SHARDED_DEVICE_H_
