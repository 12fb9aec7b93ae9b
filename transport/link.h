// What the parts of a connection share with each other, and with the rest of the device.

#ifndef METAROCE_TRANSPORT_LINK_H_
#define METAROCE_TRANSPORT_LINK_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "metaroce/config.h"
#include "metaroce/counters.h"
#include "metaroce/provider.h"
#include "transport/message/region_table.h"
#include "transport/path/entropy.h"
#include "transport/replies.h"
#include "transport/wire/codec.h"

namespace metaroce::transport {

struct DeviceContext {
  explicit DeviceContext(const Provider& its_provider)
      : provider(its_provider),
        info(provider.info()),
        framing{info.has_mcrc, info.min_pdu},
        entropy(info.entropy_values),
        replies(framing) {}

  // Only for what it knows of addresses. The engine neither sends nor receives.
  const Provider& provider;
  const ProviderInfo& info;
  wire::Framing framing;
  EntropyCounter entropy;
  Replies replies;
  RegionTable regions;
  Counters counters;
  // When the provider last had nothing for us. What it brings may have waited there since.
  Time last_drained = {};
};

struct Link {
  DeviceContext& device;
  TransportConfig config;
  uint32_t local_qp = 0;
  // These two are known once connected.
  uint32_t peer_qp = 0;
  std::vector<Endpoint> peer_planes = {};

  wire::BaseHeader Header(wire::Opcode opcode, uint32_t flow) const {
    return {opcode, static_cast<uint16_t>(flow), peer_qp, local_qp};
  }
  uint8_t ack_traffic_class() const { return config.ack_dscp << 2; }
  std::string PeerName() const {
    return absl::StrFormat("peer %s (QP %#x)", device.provider.Describe(peer_planes[0]), peer_qp);
  }
};

}  // namespace metaroce::transport

#endif  // METAROCE_TRANSPORT_LINK_H_
