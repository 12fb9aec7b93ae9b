// The extension point that moves datagrams. A provider never looks inside one.
//
// Calling contract: each shard of a device has a provider of its own, and makes one call to it at a
// time, none of which may block. OpenShard() is the exception. Like the network behind it, a
// provider may lose, reorder or repeat datagrams; the engine recovers.

#ifndef METAROCE_PROVIDER_H_
#define METAROCE_PROVIDER_H_

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "metaroce/address.h"
#include "metaroce/counters.h"
#include "metaroce/time.h"

namespace metaroce {

// The ECN field: the two low bits of a traffic class (RFC 3168).
inline constexpr uint8_t kEcnMask = 0b11;
inline constexpr uint8_t kEcnCapable = 0b10;
inline constexpr uint8_t kEcnCongested = 0b11;

struct Route {
  // Outbound, the destination. Inbound, the source, whose port need not be one that listens.
  Endpoint peer = {};
  // Chooses the path within the plane, modulo ProviderInfo::entropy_values. Inbound, any value
  // that changes when the sender's does, such as the UDP source port.
  uint16_t entropy = 0;
  uint8_t plane = 0;
  // DSCP in the six high bits, ECN in the two low ones.
  uint8_t traffic_class = 0;

  friend bool operator==(const Route&, const Route&) = default;
};

// One MetaRoCE PDU, from its base header to its mCRC.
struct Datagram {
  std::span<std::byte> bytes = {};
  Route route = {};
};

// Collects a burst in memory that the provider lends.
class Outbox {
 public:
  static constexpr size_t kMaxDatagrams = 256;

  // Each datagram goes right behind the last.
  explicit Outbox(std::span<std::byte> memory) : memory_(memory.data()), bytes_(memory.size()) {}

  // Each goes into a buffer of its own, of `max_pdu` bytes. Send() may keep a datagram's buffer,
  // and put a fresh one in its slot.
  Outbox(std::span<std::byte* const> slots, size_t max_pdu)
      : slots_(slots.data()),
        capacity_(std::min(slots.size(), kMaxDatagrams)),
        bytes_(capacity_ * max_pdu) {}

  bool HasRoom(size_t datagrams, size_t bytes) const {
    return count_ + datagrams <= capacity_ && used_ + bytes <= bytes_;
  }

  // Where to build the next datagram. Commit() then adds it.
  std::byte* next() const { return slots_ != nullptr ? slots_[count_] : memory_ + used_; }
  void Commit(size_t size, const Route& route) {
    datagrams_[count_] = {{next(), size}, route};
    ++count_;
    used_ += size;
  }

  void Clear() { count_ = used_ = 0; }
  bool empty() const { return count_ == 0; }
  std::span<const Datagram> datagrams() const { return {datagrams_.data(), count_}; }

 private:
  std::byte* memory_ = nullptr;
  std::byte* const* slots_ = nullptr;
  size_t capacity_ = kMaxDatagrams;
  size_t bytes_;
  size_t used_ = 0;
  size_t count_ = 0;
  std::array<Datagram, kMaxDatagrams> datagrams_;
};

// What a provider declares once, when it opens.
struct ProviderInfo {
  std::string name = {};
  // Where this device listens: 1 to kMaxPlanes entries.
  std::vector<Endpoint> planes = {};
  // Tells apart the devices and shards that share a host address. It becomes bits 16 to 23 of QP
  // numbers.
  uint8_t instance = 0;
  // The largest datagram that every plane carries.
  size_t max_pdu = 0;
  // Framing (§4.1): whether a PDU ends in an mCRC, and the length that shorter ones are padded to.
  bool has_mcrc = true;
  size_t min_pdu = 0;
  // How many distinct paths each plane offers: at least 1.
  uint32_t entropy_values = 1;
  // The largest burst that is worth sending on one route at once. It holds at least `max_pdu`.
  size_t burst_datagrams = 1;
  size_t burst_bytes = 0;
  // How many bytes of datagrams can wait for Receive() before more are dropped; 0 for no limit. Any
  // overhead for each datagram, such as the kernel's, has already been subtracted.
  size_t receive_capacity_bytes = 0;
  // What a datagram takes of a link beyond its own size: outer headers, preamble and gap.
  size_t frame_overhead = 0;
  // Pacing: a port of known rate gets no new data while what is queued there would take this long
  // to send. It must cover the usual pause between two calls.
  Duration transmit_ahead = std::chrono::microseconds(500);
  // Whether Provider::TakeClosedPorts() can tell that a peer's process has ended.
  bool reports_closed_ports = false;
  // Whether a path may carry less than `max_pdu`, as one through a switch may. The first data for a
  // peer then waits for an echo of full size, so that the QP can still lower its MTU.
  bool paths_may_be_narrower = false;
  // How many shards a device may have, counting this one. See Provider::OpenShard().
  uint32_t max_shards = 1;
  // As in an Address. The device fills it in as it puts PSP over a provider.
  std::vector<uint32_t> psp_key_ids = {};
};

// The links behind the planes (§7.5.5).
struct PortStatus {
  uint16_t up = 0xffff;                        // Bit i: plane i has a carrier.
  std::array<uint32_t, kMaxPlanes> mbps = {};  // 0 if unknown.

  friend bool operator==(const PortStatus&, const PortStatus&) = default;
};

class Provider {
 public:
  Provider() = default;
  Provider(const Provider&) = delete;
  Provider& operator=(const Provider&) = delete;
  virtual ~Provider() = default;

  // It must not change once the provider is open.
  virtual const ProviderInfo& info() const = 0;

  // Opens the provider of a further shard: the same planes and hosts, with an instance number and
  // listeners of its own. It is called only on a device's first provider, which outlives the
  // result. It may block, and may run while another thread makes any other call. If it fails, the
  // device goes on with the shards that it has.
  virtual absl::StatusOr<std::unique_ptr<Provider>> OpenShard() {
    return absl::UnimplementedError("the provider has a single shard");
  }

  // The same object for the provider's life. Only Send() and Receive() may change it, or else
  // deadline() must then call for a Receive(). Report a rate only if it is true: the engine paces
  // by it.
  virtual const PortStatus& ports() const {
    static constexpr PortStatus kAlwaysUp;
    return kAlwaysUp;
  }

  // Where to build datagrams. It is the same object for the provider's life, and when empty it has
  // room for a whole burst.
  virtual Outbox& outbox() = 0;

  // Sends datagrams in order. Their bytes may lie anywhere, the provider may change them, and the
  // caller reuses them as soon as this returns. Count those that are not sent in `send_drops`.
  virtual void Send(Time now, std::span<const Datagram> datagrams) = 0;

  // Returns a burst of what has arrived, or nothing. It stays valid until the next Receive(). A
  // short one need not mean that nothing more waits.
  virtual std::span<const Datagram> Receive(Time now) = 0;

  // A descriptor that is readable while Receive() has something. With -1, the device polls: without
  // a pause while there is traffic, and each millisecond otherwise. Receive() may change it to
  // another that is not -1, and the earlier one must then stay open.
  virtual int fd() const { return -1; }

  // When Receive() must be called even though the descriptor is silent.
  virtual Time deadline() const { return kNever; }

  // Whether datagrams that Send() took are still to leave. A closing device waits a moment for
  // them.
  virtual bool HoldsDatagrams() const { return false; }

  // The peers' endpoints for which an ICMP port unreachable has arrived since the last call,
  // however long ago that was. They stay valid until the next Send() or call of this. It may
  // cost system calls: a device asks a few times a second for each peer that it watches.
  virtual std::span<const Endpoint> TakeClosedPorts() { return {}; }

  // Says why `peer` cannot be reached from `plane`, if that is known without sending. It is asked
  // about each pair of ports that TransportConfig::wiring joins.
  virtual absl::Status CheckPeer(size_t plane, const Endpoint& peer) const = 0;

  // What on this host may be losing the packets between `plane` and `peer`, such as a missing
  // route, and the command that cures it; empty if nothing is known. It is asked only once they
  // have gone unanswered, so it may cost system calls.
  virtual std::string ExplainSilence(size_t /*plane*/, const Endpoint& /*peer*/) const {
    return {};
  }

  // Under PSP: whether `peer` has never authenticated on `plane`, and its host has failed to.
  virtual bool MayLackKey(size_t /*plane*/, const Endpoint& /*peer*/) const { return false; }
  // Under PSP: a line on the latest host that seemed to lack the key, or empty if none has.
  virtual std::string ExplainRefusals() const { return {}; }

  // The listening endpoint of the shard that sent from `source` and has this instance number.
  virtual Endpoint ListenerOf(const Endpoint& source, uint8_t instance) const = 0;

  // As text for messages: "10.0.0.2:2766".
  virtual std::string Describe(const Endpoint& endpoint) const = 0;

  // Adds the counters that a provider keeps.
  virtual void AddCounters(Counters& /*counters*/) const {}

  // How many full packets with this payload can wait for Receive(); 0 for no limit. By default each
  // takes at least a page of ProviderInfo::receive_capacity_bytes, however small it is.
  virtual size_t ReceiveCapacity(size_t payload) const {
    const size_t bytes = info().receive_capacity_bytes;
    return bytes == 0 ? 0 : std::max<size_t>(bytes / std::max<size_t>(payload, 4096), 1);
  }
};

}  // namespace metaroce

#endif  // METAROCE_PROVIDER_H_
