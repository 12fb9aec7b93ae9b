#include "providers/wrappers/psp/psp_provider.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/crypto/psp_packet.h"
#include "base/net/recent_hosts.h"
#include "base/status.h"
#include "providers/wrappers/psp/handshaker.h"
#include "providers/wrappers/wrapper.h"

namespace metaroce {
namespace psp {
namespace {

static_assert(kPspLifetime <= NonceRange::kSize);

constexpr Duration kSweepInterval = std::chrono::seconds(10);
constexpr size_t kRoomForAcks = 4096;
// Fewer handshakes may have been damaged on the way. A peer with another key sends nine in a
// second.
constexpr uint64_t kLeastFailures = 6;

ProviderInfo InfoOver(ProviderInfo info, const crypto::Keys& keys) {
  const auto less = [](size_t bytes, size_t by) { return bytes - std::min(bytes, by); };
  info.max_pdu = less(info.max_pdu, kPspOverheadBytes);
  info.burst_bytes = less(info.burst_bytes, info.burst_datagrams * kPspOverheadBytes);
  info.max_pdu = std::min(info.max_pdu, info.burst_bytes);
  info.has_mcrc = false;
  info.frame_overhead += kPspOverheadBytes;
  info.psp_key_ids = crypto::IdsOf(keys);
  return info;
}

class PspProvider final : public ProviderWrapper {
 public:
  PspProvider(std::unique_ptr<Provider> wrapped, crypto::Keys keys, uint64_t lifetime)
      : ProviderWrapper(std::move(wrapped)),
        keys_(std::move(keys)),
        lifetime_(lifetime),
        info_(InfoOver(inner().info(), keys_)),
        memory_(2 * info_.burst_bytes + kRoomForAcks),
        outbox_(memory_),
        sealer_(inner()),
        handshaker_(keys_, peers_, sealer_, info_.planes, lifetime) {}

  const ProviderInfo& info() const override { return info_; }
  Outbox& outbox() override { return outbox_; }

  absl::StatusOr<std::unique_ptr<Provider>> OpenShard() override {
    METAROCE_ASSIGN_OR_RETURN(std::unique_ptr<Provider> shard, inner().OpenShard());
    return WithPsp(std::move(shard), keys_, lifetime_);
  }

  void Send(Time now, std::span<const Datagram> datagrams) override {
    SweepIfDue(now);
    while (!datagrams.empty()) {
      const Route& route = datagrams[0].route;
      const auto goes_elsewhere = [&](const Datagram& datagram) {
        return datagram.route.plane != route.plane || datagram.route.peer != route.peer;
      };
      const size_t count = std::ranges::find_if(datagrams, goes_elsewhere) - datagrams.begin();
      handshaker_.Send(now, datagrams.first(count));
      datagrams = datagrams.subspan(count);
    }
    sealer_.Flush(now);
  }

  std::span<const Datagram> Receive(Time now) override {
    now_ = now;
    SweepIfDue(now);
    const std::span<const Datagram> burst = inner().Receive(now);
    received_.clear();
    for (const Datagram& datagram : burst) {
      const std::optional<PspHeader> header = PspHeader::Read(datagram.bytes);
      if (!header) {
        ++clear_packets_;
        if (PspHeader::Resembles(datagram.bytes)) continue;
        if (sent_clear_.Add(now, datagram.route.peer) == 1) NoteRefusal(datagram, "not under PSP");
      } else if (header->content == PspContent::kPdu) {
        OpenPdu(now, *header, datagram);
      } else {
        OpenHandshake(now, *header, datagram);
      }
    }
    if (now >= handshaker_.deadline()) handshaker_.HandleTimer(now);
    sealer_.Flush(now);
    return received_;
  }

  Time deadline() const override { return std::min(inner().deadline(), handshaker_.deadline()); }

  bool HoldsDatagrams() const override { return handshaker_.holds_any(); }

  size_t ReceiveCapacity(size_t payload) const override {
    return inner().ReceiveCapacity(payload + kPspOverheadBytes);
  }

  bool MayLackKey(size_t plane, const Endpoint& peer) const override {
    return !handshaker_.HasMet(plane, peer) &&
           (sent_clear_.Count(now_, peer) > 0 || failed_.Count(now_, peer) >= kLeastFailures);
  }

  std::string ExplainSilence(size_t plane, const Endpoint& peer) const override {
    if (!MayLackKey(plane, peer)) return inner().ExplainSilence(plane, peer);
    return absl::StrCat("that host's packets are refused, so it likely has no key in common with ",
                        "this end, which has ", DescribeKeyIds(info_.psp_key_ids), "; ",
                        kShareTheKey);
  }

  std::string ExplainRefusals() const override { return refusals_; }

  void AddCounters(Counters& counters) const override {
    inner().AddCounters(counters);
    counters.send_drops += handshaker_.drops();
    counters.psp_associations += peers_.outbound_count();
    counters.psp_clear_packets += clear_packets_;
    counters.psp_auth_failures += auth_failures_;
    counters.psp_unknown_association += unknown_association_;
    counters.psp_replays += replays_;
  }

 private:
  void OpenPdu(Time now, const PspHeader& header, const Datagram& datagram) {
    Inbound* const inbound = peers_.Find(now, NonceRange::IdOf(header.spi, header.iv));
    if (inbound == nullptr) {
      ++unknown_association_;
      return;
    }
    const uint32_t number = inbound->nonces.range.NumberOf(header.iv);
    if (!inbound->window.IsNew(now, number)) {
      ++replays_;
      return;
    }
    const auto pdu = crypto::OpenPsp(*inbound->nonces.cipher, datagram.bytes);
    if (!pdu) {
      ++auth_failures_;
      return;
    }

    if (inbound->window.empty()) handshaker_.Confirm(now, *inbound);
    inbound->window.Add(number);
    Peer& peer = *inbound->peer;
    ++peer.received;
    peer.heard_at = now;
    Datagram& opened = received_.emplace_back(datagram);
    opened.bytes = *pdu;
    // PSP does not cover the IP header, so a source that is not the peer's own is not believed.
    const auto is_source = [&](const Host& host) {
      return Endpoint{host, datagram.route.peer.port} == datagram.route.peer;
    };
    const Host& usual = peer.hosts[std::min<size_t>(datagram.route.plane, peer.hosts.size() - 1)];
    if (!is_source(usual) && std::ranges::none_of(peer.hosts, is_source)) {
      opened.route.peer.host = usual;
    }
  }

  void OpenHandshake(Time now, const PspHeader& header, const Datagram& datagram) {
    const crypto::MasterKey* const key = crypto::OpenPspWithAny(keys_, header.spi, datagram.bytes);
    if (key == nullptr) {
      if (failed_.Add(now, datagram.route.peer) == kLeastFailures) {
        NoteRefusal(datagram, "under another key");
      }
      ++auth_failures_;
      return;
    }
    // While keys change, a peer asks under both, and we may have only one.
    failed_.Remove(datagram.route.peer);
    // One that we cannot read may be of a later release.
    const std::optional<Handshake> message = DecodeHandshake(crypto::PspPayload(datagram.bytes));
    if (message && !handshaker_.Handle(now, *message, *key, datagram.route)) ++replays_;
  }

  void NoteRefusal(const Datagram& refused, const char* what) {
    refusals_ = DescribeRefusals(Describe(refused.route.peer), what, info_.psp_key_ids);
  }

  // It comes before any use of an association, since the process may have been stopped.
  void SweepIfDue(Time now) {
    if (now < next_sweep_) return;
    next_sweep_ = now + kSweepInterval;
    peers_.Sweep(now);
    handshaker_.Sweep(now);
  }

  const crypto::Keys keys_;
  const uint64_t lifetime_;
  const ProviderInfo info_;
  std::vector<std::byte> memory_;
  Outbox outbox_;
  Sealer sealer_;
  Peers peers_;
  Handshaker handshaker_;
  std::vector<Datagram> received_;
  RecentHosts sent_clear_;
  RecentHosts failed_;  // Their handshakes.
  std::string refusals_;
  Time now_ = {};
  Time next_sweep_ = Time::min();

  uint64_t clear_packets_ = 0;
  uint64_t auth_failures_ = 0;
  uint64_t unknown_association_ = 0;
  uint64_t replays_ = 0;
};

}  // namespace
}  // namespace psp

absl::StatusOr<std::unique_ptr<Provider>> WithPsp(std::unique_ptr<Provider> inner,
                                                  crypto::Keys keys, uint64_t lifetime) {
  // PSP has no length field, so a packet must arrive with nothing added.
  if (inner->info().min_pdu > kPspOverheadBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("psp_key_file cannot be used with '", inner->info().name,
                     "', which pads its frames; PSP needs the encapsulation udp"));
  }
  return std::make_unique<psp::PspProvider>(std::move(inner), std::move(keys), lifetime);
}

}  // namespace metaroce
