#ifndef METAROCE_PROVIDERS_WRAPPERS_WRAPPER_H_
#define METAROCE_PROVIDERS_WRAPPERS_WRAPPER_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "metaroce/provider.h"

namespace metaroce {

// A provider that wraps another and sees its datagrams. The rest passes straight through.
class ProviderWrapper : public Provider {
 public:
  const ProviderInfo& info() const override { return inner_->info(); }
  const PortStatus& ports() const final { return inner_->ports(); }
  Outbox& outbox() override { return inner_->outbox(); }
  int fd() const final { return inner_->fd(); }
  size_t ReceiveCapacity(size_t payload) const override { return inner_->ReceiveCapacity(payload); }
  Time deadline() const override { return inner_->deadline(); }
  std::span<const Endpoint> TakeClosedPorts() override { return inner_->TakeClosedPorts(); }
  absl::Status CheckPeer(size_t plane, const Endpoint& peer) const final {
    return inner_->CheckPeer(plane, peer);
  }
  std::string ExplainSilence(size_t plane, const Endpoint& peer) const override {
    return inner_->ExplainSilence(plane, peer);
  }
  Endpoint ListenerOf(const Endpoint& source, uint8_t instance) const final {
    return inner_->ListenerOf(source, instance);
  }
  std::string Describe(const Endpoint& endpoint) const final { return inner_->Describe(endpoint); }

 protected:
  explicit ProviderWrapper(std::unique_ptr<Provider> inner) : inner_(std::move(inner)) {}

  Provider& inner() const { return *inner_; }

 private:
  std::unique_ptr<Provider> inner_;
};

}  // namespace metaroce

#endif  // METAROCE_PROVIDERS_WRAPPERS_WRAPPER_H_
