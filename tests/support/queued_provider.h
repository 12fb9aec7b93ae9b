#ifndef METAROCE_TESTS_SUPPORT_QUEUED_PROVIDER_H_
#define METAROCE_TESTS_SUPPORT_QUEUED_PROVIDER_H_

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "metaroce/provider.h"
#include "tests/support/sim_pair.h"

namespace metaroce::test {

// Hands the device the datagrams that a test has queued: all in one burst, or each in its own.
class QueuedProvider final : public Provider {
 public:
  explicit QueuedProvider(bool together) : together_(together) {}

  const ProviderInfo& info() const override { return info_; }
  Outbox& outbox() override { return outbox_; }
  void Send(Time now, std::span<const Datagram> datagrams) override {
    for (const Datagram& datagram : datagrams) sent.push_back(Decode(now, 0, datagram));
  }
  std::span<const Datagram> Receive(Time /*now*/) override {
    const std::span<const Datagram> rest = std::span(queued).subspan(next_);
    const std::span<const Datagram> burst = together_ || rest.empty() ? rest : rest.first(1);
    next_ += burst.size();
    return burst;
  }
  absl::Status CheckPeer(size_t /*plane*/, const Endpoint& /*peer*/) const override { return {}; }
  Endpoint ListenerOf(const Endpoint& source, uint8_t /*instance*/) const override {
    return source;
  }
  std::string Describe(const Endpoint& /*endpoint*/) const override { return "peer"; }

  std::vector<Datagram> queued;
  std::vector<Seen> sent;

 private:
  bool together_;
  size_t next_ = 0;
  ProviderInfo info_ = {.name = "queued", .planes = {{}}, .max_pdu = 1024, .burst_bytes = 1024};
  std::vector<std::byte> memory_ = std::vector<std::byte>(1 << 16);
  Outbox outbox_{memory_};
};

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_QUEUED_PROVIDER_H_
