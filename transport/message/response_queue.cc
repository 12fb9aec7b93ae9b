#include "transport/message/response_queue.h"

#include <algorithm>

namespace metaroce::transport {

void ResponseQueue::Add(const Response& response) {
  const auto packets = static_cast<uint32_t>(context_.PacketsFor(response.read.length));
  entries_.Push({response, packets, packets});
  context_.unsent_packets += packets;
}

PacketId ResponseQueue::TakePacket() {
  if (!returned_.empty()) {
    const PacketId id = returned_.back();
    returned_.pop_back();
    return id;
  }
  const PacketId id = next_;
  --context_.unsent_packets;
  if (++next_.index == At(id).packets) SkipResponse();
  return id;
}

uint32_t ResponseQueue::TakeTrain(const PacketId& leader, uint32_t most) {
  if (next_ != leader.After(1) || !returned_.empty()) return 0;
  const uint32_t packets = std::min(most, LongestTrain(leader.index, At(leader).packets));
  next_.index += packets;
  context_.unsent_packets -= packets;
  return packets;
}

void ResponseQueue::SkipResponse() {
  context_.unsent_packets -= At(next_).packets - next_.index;
  next_.index = 0;
  ++next_.request;
}

// A program may rightly destroy a region as soon as its peer has finished reading, while an ack is
// still missing here. So a packet whose memory is gone is sent empty. If the peer already has that
// FSN, it acknowledges it. If not, it fails the read, which a NAK could no longer make it do.
void ResponseQueue::Describe(const PacketId& id, wire::DataPacket& packet) const {
  const Response& response = At(id).response;
  packet.base.opcode = response.original ? wire::Opcode::kAtomicAck : wire::Opcode::kReadResponse;
  packet.meth.msn = response.msn;
  packet.meth.csn = {};
  packet.meth.posn = id.index;
  packet.original_data = response.original.value_or(0);
  packet.payload = {};
  packet.long_padding = false;

  const wire::Reth& read = response.read;
  if (read.length == 0) return;
  const ProgramBytes memory =
      context_.Resolve(read.key, read.address, read.length, Access::kRemoteRead);
  const uint32_t offset = id.index * context_.config.mtu;
  if (memory)
    memory.Slice(offset, std::min(context_.config.mtu, read.length - offset)).LendTo(packet);
}

std::optional<Response> ResponseQueue::OnDelivered(const PacketId& first, uint32_t packets) {
  At(first).unacknowledged -= packets;
  if (At(first).unacknowledged > 0) return std::nullopt;
  return Finish(first);
}

Response ResponseQueue::Abandon(const PacketId& id) {
  At(id).unacknowledged = 0;
  if (next_.request == id.request) SkipResponse();
  std::erase_if(returned_, [&](const PacketId& other) { return other.request == id.request; });
  context_.packets_abandoned = true;
  return Finish(id);
}

void ResponseQueue::AbandonAll() {
  while (!entries_.empty()) Abandon({.request = head_});
}

Response ResponseQueue::Finish(const PacketId& id) {
  const Response response = At(id).response;
  for (; !entries_.empty() && entries_.front().unacknowledged == 0; ++head_) entries_.Pop();
  return response;
}

}  // namespace metaroce::transport
