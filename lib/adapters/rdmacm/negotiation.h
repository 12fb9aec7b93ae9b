#ifndef METAROCE_LIB_ADAPTERS_RDMACM_NEGOTIATION_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_NEGOTIATION_H_

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <cstdint>
#include <optional>

#include "lib/adapters/rdmacm/device.h"
#include "lib/adapters/rdmacm/message.h"

namespace metaroce::cm {

// What an id offers its peer, and the QP attributes that follow from the two offers.
class Negotiation {
 public:
  // `type` is RC, UC or UD.
  Negotiation(const Device& device, ibv_qp_type type);

  void SetPlane(const Device::Plane& plane) { plane_ = &plane; }
  void SetTos(uint8_t tos) { tos_ = tos; }
  void SetAckTimeout(uint8_t ack_timeout) { ack_timeout_ = ack_timeout; }
  void InheritOptions(const Negotiation& listener);

  // Records the peer's offer.
  void SetPeerOffer(const Message& offer);
  // Makes our offer. Either of `qp` and `param` may be null. Returns 0 or EINVAL.
  int Make(MessageType type, const ibv_qp* qp, const rdma_conn_param* param, Message& offer);

  // Fills in what moves a QP to attr.qp_state. Returns 0, or EINVAL if that is not yet known.
  int Attributes(ibv_qp_attr& attr, int& mask) const;
  // Takes a QP to INIT, and with RTS as `last` on through RTR. Returns 0 or an error.
  int Advance(ibv_qp* qp, ibv_qp_state last) const;
  // Of the peer, once its offer has come.
  ibv_ah_attr Address() const;

  // Until the peer's offer has come, its GID is taken to be `destination`.
  ibv_sa_path_rec Path(const IpAddress& destination) const;

 private:
  // These fill in one state's attributes, and return their mask.
  int InitAttributes(ibv_qp_attr& attr) const;
  int RtrAttributes(ibv_qp_attr& attr) const;
  int RtsAttributes(ibv_qp_attr& attr) const;

  ibv_mtu mtu() const;
  uint8_t tos() const;
  uint8_t ack_timeout() const;

  const Device& device_;
  const ibv_qp_type type_;
  const Device::Plane* plane_;
  const uint32_t psn_;
  std::optional<uint8_t> tos_;
  std::optional<uint8_t> ack_timeout_;
  uint8_t responder_resources_;
  uint8_t initiator_depth_;
  uint8_t retry_count_ = kMaxRetries;
  bool has_peer_offer_ = false;
  Message theirs_;
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_NEGOTIATION_H_
