#ifndef METAROCE_TRANSPORT_QP_ENGINE_CONTEXT_H_
#define METAROCE_TRANSPORT_QP_ENGINE_CONTEXT_H_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "cc/rate_advisor.h"
#include "cc/send_rate.h"
#include "metaroce/congestion.h"
#include "metaroce/counters.h"
#include "metaroce/provider.h"
#include "transport/message/queue_context.h"
#include "transport/path/entropy.h"
#include "transport/path/local_ports.h"
#include "transport/qp/explanations.h"
#include "transport/qp/peer_budget.h"
#include "transport/qp/replies.h"
#include "transport/qp/warnings.h"
#include "transport/wire/codec.h"
#include "transport/wire/fragment.h"
#include "transport/wire/mtu.h"

namespace metaroce::transport {

using Controllers = std::map<std::string, ControllerFactory>;

// What an engine needs from the device whose shard it is. The functions are called from within the
// engine's own calls.
struct EngineEnvironment {
  size_t shard;  // Counted from 0.
  LinkQueues& link_queues;
  cc::ReceiveLoad& receive_load;
  // Offered in addition to the built-in congestion controllers.
  Controllers controllers;
  std::function<uint64_t()> random;
  DeviceKeys& keys;
  MemoryGuard* memory_guard;
  std::function<void(AsyncEvent)> on_event;
  // The same count for every shard that asks about that peer.
  std::function<std::shared_ptr<SendingShards>(const PeerIdentity&)> sending_shards;
  // The planes of a peer that has been met before, by the host of one; none if it is not known.
  std::function<void(std::span<const Endpoint>)> remember_planes;
  std::function<std::vector<Endpoint>(const Endpoint&)> known_planes;
  // Shows the user a line. See Warnings.
  std::function<void(const std::string&)> warn;
  // Passes a datagram to the device's shard with that instance number. False if there is none.
  std::function<bool(uint8_t instance, const Datagram&)> forward;
  // LoopbackId(), if any plane is on the kernel's loopback.
  std::optional<uint32_t> loopback = {};
};

// What all the connections of one engine share.
struct EngineContext : MessageResources {
  EngineContext(const Provider& its_provider, double link_gbps, const EngineEnvironment& device)
      : MessageResources{RegionTable(device.keys, device.shard, device.memory_guard),
                         device.on_event},
        provider(its_provider),
        info(provider.info()),
        framing{info.has_mcrc, info.min_pdu},
        max_payload(wire::LargestMtu(info.max_pdu)),
        max_mtu(std::bit_floor(max_payload)),
        ports(provider, link_gbps, device.link_queues, device.shard),
        entropy(info.entropy_values),
        replies(framing),
        advisor(device.receive_load, device.shard),
        controllers(device.controllers),
        sending_shards(device.sending_shards),
        remember_planes(device.remember_planes),
        known_planes(device.known_planes),
        warnings(device.warn),
        explanations(provider) {}

  // Where the shard that has that QP listens, on the host of `at`.
  Endpoint ListenerOf(const Endpoint& at, uint32_t qp_number) const {
    return provider.ListenerOf(at, static_cast<uint8_t>(qp_number >> 16));
  }
  // The route for answering a packet that no connection owns.
  Route RouteBack(const wire::BaseHeader& base, const Route& from, uint32_t dscp) const {
    return {ListenerOf(from.peer, base.source_qp), from.entropy, from.plane,
            static_cast<uint8_t>(dscp << 2)};
  }
  bool IsOurHost(const Endpoint& endpoint) const {
    return std::ranges::count(info.planes, endpoint.host, &Endpoint::host) > 0;
  }

  // Used only to check and describe addresses. The engine neither sends nor receives.
  const Provider& provider;
  const ProviderInfo& info;
  wire::Framing framing;
  uint32_t max_payload;  // These two are what the planes carry, as in an Address.
  uint32_t max_mtu;
  uint64_t id = 0;  // Address::device. With a plane on loopback, its high half is LoopbackId().
  bool on_loopback_alone = false;
  LocalPorts ports;
  EntropyCounter entropy;
  // The base port of the next QP (§7.5.3). A counter spreads a few QPs more evenly than a hash.
  uint32_t next_base = 0;
  Replies replies;
  wire::Reassembly reassembly;
  cc::RateAdvisor advisor;
  cc::SendRate send_rate;
  Controllers controllers;
  decltype(EngineEnvironment::sending_shards) sending_shards;
  decltype(EngineEnvironment::remember_planes) remember_planes;
  decltype(EngineEnvironment::known_planes) known_planes;
  Warnings warnings;
  Explanations explanations;
  ControllerCounters controller_counters = {};
  // When the provider last had no packets for us. A packet may have waited in it since then.
  Time last_drained = {};
  bool drops_new_data = false;  // See Engine::SetDropsNewData().
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_QP_ENGINE_CONTEXT_H_
