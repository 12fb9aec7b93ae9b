#include "lib/adapters/rdmacm/negotiation.h"

#include <algorithm>
#include <bit>

#include "base/net/outer_frame.h"
#include "base/random.h"

namespace metaroce::cm {
namespace {

constexpr uint8_t kSelectorExactly = 2;

// A stopped process sends no acks, where its NIC would. So all the tries together take 137 s or
// more: 4.096 µs times 2 to the 25th.
uint8_t DefaultAckTimeout(uint8_t retry_count) { return 26 - std::bit_width(retry_count + 1U); }

// What a null rdma_conn_param means.
constexpr rdma_conn_param kDefaultParam = {
    nullptr, 0, RDMA_MAX_RESP_RES, RDMA_MAX_INIT_DEPTH, 0, kMaxRetries, kMaxRetries, 0, 0};

}  // namespace

Negotiation::Negotiation(const Device& device, ibv_qp_type type)
    : device_(device),
      type_(type),
      plane_(&device.planes().front()),
      psn_(SystemRandom() & kMax24Bits),
      responder_resources_(device.max_responder_resources()),
      initiator_depth_(device.max_initiator_depth()) {}

void Negotiation::InheritOptions(const Negotiation& listener) {
  tos_ = listener.tos_;
  ack_timeout_ = listener.ack_timeout_;
}

void Negotiation::SetPeerOffer(const Message& offer) {
  has_peer_offer_ = true;
  theirs_ = offer;
  responder_resources_ = std::min(offer.initiator_depth, device_.max_responder_resources());
  initiator_depth_ = std::min(offer.responder_resources, device_.max_initiator_depth());
  if (offer.type == MessageType::kRequest) retry_count_ = offer.retry_count;
}

int Negotiation::Make(MessageType type, const ibv_qp* qp, const rdma_conn_param* param,
                      Message& offer) {
  // Nobody needs the number of the QP that makes a lookup.
  if (qp == nullptr && param == nullptr && type != MessageType::kLookup) return EINVAL;
  const rdma_conn_param& given = param == nullptr ? kDefaultParam : *param;
  const auto* data = static_cast<const uint8_t*>(given.private_data);
  const size_t length = data == nullptr ? 0 : given.private_data_len;
  const uint8_t resources = given.responder_resources == RDMA_MAX_RESP_RES
                                ? responder_resources_
                                : given.responder_resources;
  const uint8_t depth =
      given.initiator_depth == RDMA_MAX_INIT_DEPTH ? initiator_depth_ : given.initiator_depth;
  const bool too_deep =
      resources > device_.max_responder_resources() || depth > device_.max_initiator_depth();
  if (length > PrivateDataLimit(type) || (too_deep && type_ == IBV_QPT_RC)) return EINVAL;

  responder_resources_ = resources;
  initiator_depth_ = depth;
  if (type == MessageType::kRequest) retry_count_ = std::min(given.retry_count, kMaxRetries);
  offer = {.type = type,
           .qp_number = qp == nullptr ? given.qp_num & kMax24Bits : qp->qp_num,
           .psn = psn_,
           .gid = plane_->address.host,
           .mtu = static_cast<uint8_t>(mtu()),
           .responder_resources = resources,
           .initiator_depth = depth,
           .retry_count = retry_count_,
           .rnr_retry_count = std::min(given.rnr_retry_count, kMaxRetries),
           .ack_timeout = ack_timeout(),
           .tos = tos(),
           .flow_control = given.flow_control != 0,
           .srq = qp == nullptr ? given.srq != 0 : qp->srq != nullptr,
           .uc = type_ == IBV_QPT_UC,
           .private_data = {data, data + length}};
  return 0;
}

int Negotiation::Attributes(ibv_qp_attr& attr, int& mask) const {
  const ibv_qp_state state = attr.qp_state;
  const bool known = has_peer_offer_ || type_ == IBV_QPT_UD;
  if (state != IBV_QPS_INIT && !(known && (state == IBV_QPS_RTR || state == IBV_QPS_RTS))) {
    return EINVAL;
  }
  attr = {};
  attr.qp_state = state;
  attr.port_num = Device::kPort;
  mask = IBV_QP_STATE;
  if (state == IBV_QPS_INIT) mask |= InitAttributes(attr);
  if (state == IBV_QPS_RTR) mask |= RtrAttributes(attr);
  if (state == IBV_QPS_RTS) mask |= RtsAttributes(attr);
  return 0;
}

int Negotiation::InitAttributes(ibv_qp_attr& attr) const {
  constexpr int kCommon = IBV_QP_PKEY_INDEX | IBV_QP_PORT;
  if (type_ == IBV_QPT_UD) {
    attr.qkey = RDMA_UDP_QKEY;
    return kCommon | IBV_QP_QKEY;
  }
  if (has_peer_offer_) attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  if (has_peer_offer_ && type_ == IBV_QPT_RC &&
      std::max(responder_resources_, theirs_.initiator_depth) > 0) {
    attr.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
  }
  return kCommon | IBV_QP_ACCESS_FLAGS;
}

int Negotiation::RtrAttributes(ibv_qp_attr& attr) const {
  constexpr int kConnected = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
  if (type_ == IBV_QPT_UD) return 0;
  attr.ah_attr = Address();
  attr.path_mtu = mtu();
  attr.dest_qp_num = theirs_.qp_number;
  attr.rq_psn = theirs_.psn;
  if (type_ == IBV_QPT_UC) return kConnected;
  attr.max_dest_rd_atomic = responder_resources_;
  return kConnected | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
}

int Negotiation::RtsAttributes(ibv_qp_attr& attr) const {
  attr.sq_psn = psn_;
  if (type_ != IBV_QPT_RC) return IBV_QP_SQ_PSN;
  attr.timeout = ack_timeout();
  attr.retry_cnt = retry_count_;
  // Each end's offer says how often the other should retry after its RNR NAKs.
  attr.rnr_retry = theirs_.rnr_retry_count;
  attr.max_rd_atomic = initiator_depth_;
  return IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
         IBV_QP_MAX_QP_RD_ATOMIC;
}

int Negotiation::Advance(ibv_qp* qp, ibv_qp_state last) const {
  for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
    if (state > last) break;
    ibv_qp_attr attr = {};
    attr.qp_state = state;
    int mask = 0;
    if (const int error = Attributes(attr, mask)) return error;
    if (const int error = ibv_modify_qp(qp, &attr, mask)) return error;
  }
  return 0;
}

ibv_ah_attr Negotiation::Address() const {
  ibv_ah_attr address = {};
  address.is_global = 1;
  address.port_num = Device::kPort;
  address.grh = {std::bit_cast<ibv_gid>(theirs_.gid), 0, plane_->gid_index, kHopLimit, tos()};
  return address;
}

ibv_sa_path_rec Negotiation::Path(const IpAddress& destination) const {
  ibv_sa_path_rec path = {};
  path.dgid = std::bit_cast<ibv_gid>(has_peer_offer_ ? theirs_.gid : destination);
  path.sgid = std::bit_cast<ibv_gid>(plane_->address.host);
  path.hop_limit = kHopLimit;
  path.traffic_class = tos();
  path.reversible = 1;
  path.numb_path = 1;
  path.pkey = 0xffff;
  path.mtu_selector = kSelectorExactly;
  path.mtu = mtu();
  path.packet_life_time_selector = kSelectorExactly;
  path.packet_life_time = std::max(ack_timeout() - 1, 0);
  return path;
}

ibv_mtu Negotiation::mtu() const {
  return has_peer_offer_ ? std::min(device_.mtu(), static_cast<ibv_mtu>(theirs_.mtu))
                         : device_.mtu();
}

// The passive end follows the request in these two, unless it has a setting of its own.
uint8_t Negotiation::tos() const {
  return tos_.value_or(theirs_.type == MessageType::kRequest ? theirs_.tos : 0);
}

uint8_t Negotiation::ack_timeout() const {
  const bool passive = theirs_.type == MessageType::kRequest;
  return ack_timeout_.value_or(passive ? theirs_.ack_timeout : DefaultAckTimeout(retry_count_));
}

}  // namespace metaroce::cm
