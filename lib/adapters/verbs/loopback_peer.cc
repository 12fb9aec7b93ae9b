#include "lib/adapters/verbs/loopback_peer.h"

#include <vector>

#include "base/net/loopback.h"
#include "base/net/socket.h"

namespace metaroce::verbs {
namespace {

// A QP number names its shard's UDP port. That of another context can be judged only by the port.
bool IsAbsent(Context& context, const Endpoint& ours, const Destination& peer) {
  const Config& config = context.core->config();
  const SocketAddress listener = {peer.host,
                                  static_cast<uint16_t>(config.udp_port + (peer.qp_number >> 16))};
  if (Endpoint{listener.host, listener.port} == ours) {
    return context.events.Find(peer.qp_number) == nullptr;
  }
  const UniqueFd socket = OpenSocket(listener.family(), SOCK_DGRAM);
  return socket.valid() && listener.Bind(socket) == 0;
}

}  // namespace

void ExplainAbsentLoopbackPeer(Context& context, const Destination& peer) {
  const Config& config = context.core->config();
  if (context.explained_loopback || config.provider != "udp" || config.peer_port != 0) return;
  const std::vector<Endpoint> planes = context.core->endpoints();
  if (!AreAllLoopback(planes) || !IsAbsent(context, planes[peer.plane], peer)) return;
  if (context.explained_loopback.exchange(true)) return;
  context.run.Leave(sysfs::Mark::kPeerAbsent);
  Log(LogLevel::kError, "there is no QP 0x%06x at %s. If the peer is on another host: %s",
      peer.qp_number, FormatIpAddress(peer.host).c_str(), kOnLoopbackAlone);
}

}  // namespace metaroce::verbs
