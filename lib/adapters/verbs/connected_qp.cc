// The life of a connection and its tags, and what chapter 10 makes of their attributes.

#include "lib/adapters/verbs/connected_qp.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/net/ip_address.h"
#include "lib/adapters/verbs/context.h"
#include "lib/adapters/verbs/loopback_peer.h"
#include "lib/adapters/verbs/modify.h"
#include "lib/adapters/verbs/objects.h"

namespace metaroce::verbs {
namespace {

using std::chrono::microseconds;

constexpr uint8_t kMaxRetries = 7;
constexpr int kPsns = IBV_QP_SQ_PSN | IBV_QP_RQ_PSN;

// §10.3. A UC responder takes any PSN at the start of a message, so there the two need not match.
FirstMessage FirstMessageOf(const ConnectedQp& qp, uint32_t psn) {
  psn &= qp.reliable() ? kPsnMask : 0;
  return {.msn = static_cast<uint16_t>(psn), .csn = static_cast<uint16_t>(psn >> 16)};
}

// ---- The core's objects

int MakePair(ConnectedQp& qp, std::optional<uint32_t> number) {
  QueuePairOptions options = qp.CoreOptions();
  options.number = number;
  options.transport = ContextOf(qp.qp_base.context).core->config().transport;
  options.transport->rc_ordering = true;
  // A NIC silently drops packets for a destroyed QP, so the sender's error comes late. Programs
  // rely on that when they still send after their peer has finished, as ibv_srq_pingpong does.
  options.transport->close_grace =
      std::max<Duration>(options.transport->close_grace, std::chrono::milliseconds(100));
  options.transport->mtu = BytesOf(kMtu8192);  // Until path_mtu lowers it.
  options.best_effort = !qp.reliable();
  auto pair = static_cast<Pd*>(qp.qp_base.pd)
                  ->core.CreateQueuePair(*Cq::Of(qp.qp_base.send_cq).core, options);
  if (!pair.ok()) return Refuse(pair.status());
  qp.core = &qp.pair.emplace(*std::move(pair));
  return 0;
}

int MakeTag(ConnectedQp& first, ConnectedQp& qp) {
  QueuePairOptions options = qp.CoreOptions();
  options.first_sent = FirstMessageOf(qp, qp.sq_psn);
  options.first_received = FirstMessageOf(qp, qp.rq_psn);
  auto tag = first.pair->CreateTag(qp.tag(), *Cq::Of(qp.qp_base.send_cq).core, options);
  if (!tag.ok()) return Refuse(tag.status());
  qp.core = &qp.further_tag.emplace(*std::move(tag));
  qp.connection->tags_used[qp.tag()] = true;
  return 0;
}

void DropCore(ConnectedQp& qp) {
  const std::scoped_lock hold(qp.sending, qp.receiving);
  qp.core = nullptr;
  qp.pair.reset();
  qp.further_tag.reset();
  DiscardCompletions(qp.qp_base);
}

// Given tag 0, drops the pending work of all its QP's tags without completions, and recreates the
// core's objects with the same number. The QP is then in RESET.
int Remake(ConnectedQp& first) {
  Connection& connection = *first.connection;
  connection.phase = IBV_QPS_RESET;
  for (const auto& [number, qp] : connection.tags) DropCore(*qp);
  // Until the last tag has gone, the old connection can still fail them all.
  for (const auto& [number, qp] : connection.tags) qp->failed = false;
  connection.tags_used.reset();
  connection.failure_logged = false;
  for (const auto& [number, qp] : connection.tags) {
    const int error = number == 0 ? MakePair(first, first.qp_base.qp_num) : MakeTag(first, *qp);
    if (error != 0) return error;
  }
  return 0;
}

// ---- Attributes

// Applies a change to the attributes that all tags share. NICs take retry counts above 7, and
// libfabric passes 15.
ibv_qp_attr Merged(ibv_qp_attr merged, const Change& change) {
  const ibv_qp_attr& attr = change.attr;
  if (change.Has(IBV_QP_ACCESS_FLAGS)) merged.qp_access_flags = attr.qp_access_flags;
  if (change.Has(IBV_QP_PORT)) merged.port_num = attr.port_num;
  if (change.Has(IBV_QP_AV)) merged.ah_attr = attr.ah_attr;
  if (change.Has(IBV_QP_PATH_MTU)) merged.path_mtu = attr.path_mtu;
  if (change.Has(IBV_QP_DEST_QPN)) merged.dest_qp_num = attr.dest_qp_num & kQpNumberMask;
  if (change.Has(IBV_QP_MAX_DEST_RD_ATOMIC)) merged.max_dest_rd_atomic = attr.max_dest_rd_atomic;
  if (change.Has(IBV_QP_MAX_QP_RD_ATOMIC)) merged.max_rd_atomic = attr.max_rd_atomic;
  if (change.Has(IBV_QP_MIN_RNR_TIMER)) merged.min_rnr_timer = attr.min_rnr_timer;
  if (change.Has(IBV_QP_TIMEOUT)) merged.timeout = attr.timeout;
  if (change.Has(IBV_QP_RETRY_CNT)) merged.retry_cnt = std::min(attr.retry_cnt, kMaxRetries);
  if (change.Has(IBV_QP_RNR_RETRY)) merged.rnr_retry = std::min(attr.rnr_retry, kMaxRetries);
  return merged;
}

// 10, 20, 30, 40, 60, 80, 120 µs and so on, with 0 for the longest.
Duration RnrTimer(uint8_t code) {
  if (code == 1) return microseconds(10);
  const int step = code == 0 ? kMaxTimerCode + 1 : code;
  return microseconds((step % 2 == 0 ? 10 : 15) << step / 2);
}

Adjustment AdjustmentFor(const ConnectedQp& qp, const ibv_qp_attr& attr, ibv_qp_state state) {
  constexpr Duration kLongestBackoff = microseconds(163'840);  // §8.5.6.
  // A receiver in software may be descheduled for longer than a NIC would wait.
  constexpr Duration kLeastRnrWait = std::chrono::milliseconds(100);

  if (!qp.reliable()) {
    // To give up on a peer that is only stopped or late would lose all later messages too.
    return {.ack_timeout = kEndlessAckTimeout,
            .remote_access = RemoteAccessOf(attr.qp_access_flags & IBV_ACCESS_REMOTE_WRITE)};
  }
  const Duration rnr_timer = RnrTimer(attr.min_rnr_timer);
  Adjustment adjustment = {.brnr_backoff = std::min(rnr_timer, kLongestBackoff),
                           .remote_access = RemoteAccessOf(attr.qp_access_flags)};
  if (state != IBV_QPS_RTS) return adjustment;
  adjustment.ack_timeout =
      attr.timeout == 0 ? kEndlessAckTimeout : Duration(int64_t{4096} << attr.timeout);  // §10.4.
  adjustment.retry_count = attr.retry_cnt;
  adjustment.brnr_timeout = attr.rnr_retry == kMaxRetries
                                ? Duration::zero()
                                : std::max(kLeastRnrWait, (attr.rnr_retry + 1) * rnr_timer);
  adjustment.max_reads = std::max<uint32_t>(attr.max_rd_atomic, 1);
  return adjustment;
}

// ---- Transitions

int SetPsns(ConnectedQp& qp, const Change& change) {
  absl::Status status;
  if (change.Has(IBV_QP_RQ_PSN)) {
    status.Update(qp.core->SetFirstReceived(FirstMessageOf(qp, change.attr.rq_psn)));
  }
  if (change.Has(IBV_QP_SQ_PSN)) {
    status.Update(qp.core->SetFirstSent(FirstMessageOf(qp, change.attr.sq_psn)));
  }
  return status.ok() ? 0 : Refuse(status);
}

void RecordPsns(ConnectedQp& qp, const Change& change) {
  if (change.Has(IBV_QP_RQ_PSN)) qp.rq_psn = change.attr.rq_psn & kPsnMask;
  if (change.Has(IBV_QP_SQ_PSN)) qp.sq_psn = change.attr.sq_psn & kPsnMask;
}

// A program can only name powers of two. One that names the largest that the planes carry gets all
// that they do carry, unless the setting `mtu` asks for no more.
uint32_t MtuLimit(const Device& device, ibv_mtu path_mtu) {
  const uint32_t asked = BytesOf(path_mtu);
  if (asked < device.max_mtu()) return asked;
  return std::max(device.max_mtu(), device.config().transport.mtu);
}

int Connect(ConnectedQp& qp, const ibv_qp_attr& attr, const AddressVectors& addresses,
            uint32_t rq_psn) {
  const FirstMessage first = FirstMessageOf(qp, rq_psn);
  Contact contact = {.paths = addresses.Paths(),
                     .qp_number = attr.dest_qp_num,
                     .mtu = MtuLimit(*ContextOf(qp.qp_base.context).core, attr.path_mtu),
                     .first_msn = first.msn,
                     .first_csn = first.csn};
  if (contact.paths.empty()) return Refuse(EINVAL, "RTR needs a source and a destination GID");
  contact.dscp = DscpOf(attr.ah_attr);
  if (const absl::Status status = qp.pair->Discover(contact); !status.ok()) {
    // The planes are at fault, and programs report only "failed to modify QP".
    Log(LogLevel::kError, "QP 0x%06x cannot connect: %s", qp.qp_base.qp_num,
        std::string(status.message()).c_str());
    return ErrnoOf(status);
  }
  ExplainAbsentLoopbackPeer(ContextOf(qp.qp_base.context),
                            {contact.paths[0].plane, contact.paths[0].host, contact.qp_number});

  Log(LogLevel::kInfo, "QP 0x%06x connects to QP 0x%06x at %s; path MTU %u, GID pairs %zu",
      qp.qp_base.qp_num, contact.qp_number, FormatIpAddress(contact.paths[0].host).c_str(),
      BytesOf(attr.path_mtu), contact.paths.size());
  return 0;
}

// To INIT, RTR or RTS. If it fails halfway nothing is undone, since a retry sets the same values.
int Advance(ConnectedQp& qp, ibv_qp_state to, const Change& change) {
  Connection& connection = *qp.connection;
  const auto unmade = [](const auto& entry) { return entry.second->core == nullptr; };
  if (std::ranges::any_of(connection.tags, unmade)) {
    if (const int error = Remake(qp)) return error;
  }
  const ibv_qp_attr attr = Merged(connection.attr, change);
  AddressVectors addresses = connection.addresses;
  if (change.Has(IBV_QP_AV)) {
    const std::vector<uint8_t>& planes = ContextOf(qp.qp_base.context).gid_planes;
    if (const int error = addresses.Add(attr.ah_attr, planes)) return error;
  }
  if (const int error = SetPsns(qp, change)) return error;
  if (to != IBV_QPS_INIT) {
    const absl::Status status = qp.pair->Adjust(AdjustmentFor(qp, attr, to));
    if (!status.ok()) return Refuse(status);
  }
  if (to == IBV_QPS_RTR) {
    if (const int error = Connect(qp, attr, addresses, change.attr.rq_psn)) return error;
  }
  RecordPsns(qp, change);
  connection.attr = attr;
  connection.addresses = std::move(addresses);
  connection.phase = to;
  return 0;
}

int Reset(ConnectedQp& first) {
  Connection& connection = *first.connection;
  connection.attr = {};
  connection.addresses = {};
  for (const auto& [number, qp] : connection.tags) qp->sq_psn = qp->rq_psn = 0;
  return Remake(first);
}

int Abort(ConnectedQp& qp) {
  AsyncEvents& events = ContextOf(qp.qp_base.context).events;
  if (qp.tag() != 0) {
    qp.core->AbortTag();
    events.OnAborted(qp);
    return 0;
  }
  qp.pair->Abort();
  for (const auto& [number, tag] : qp.connection->tags) events.OnAborted(*tag);
  return 0;
}

// A tag other than 0 has only its PSNs to set, and no state transitions (§10.6.3). A program that
// brings it up like any QP passes the shared attributes too. They are ignored: tag 0 sets them.
int ConfigureTag(ConnectedQp& qp, const Change& change) {
  const ibv_qp_state state = qp.state();
  if (!change.Has(IBV_QP_STATE)) {
    if (change.Has(~kPsns)) return Refuse(EINVAL, "a tag has only its PSNs to itself");
  } else if (change.attr.qp_state < IBV_QPS_INIT || change.attr.qp_state > IBV_QPS_RTS) {
    return Refuse(EINVAL, "a tag cannot go to %s by itself", NameOf(change.attr.qp_state));
  }
  if ((change.Has(IBV_QP_RQ_PSN) && state >= IBV_QPS_RTR) ||
      (change.Has(IBV_QP_SQ_PSN) && state >= IBV_QPS_RTS)) {
    return Refuse(EINVAL, "a tag's rq_psn must come before RTR, and its sq_psn before RTS");
  }
  if (qp.core != nullptr) {
    if (const int error = SetPsns(qp, change)) return error;
  }
  RecordPsns(qp, change);
  return 0;
}

int MakeTransition(ConnectedQp& qp, ibv_qp_state to, const Change& change) {
  if (qp.tag() != 0 && to != IBV_QPS_ERR) return ConfigureTag(qp, change);
  if (const int error = CheckTransition(qp.type, qp.state(), to, change.mask)) return error;
  if (to == IBV_QPS_RESET) return Reset(qp);
  return to == IBV_QPS_ERR ? Abort(qp) : Advance(qp, to, change);
}

}  // namespace

ConnectedQp::~ConnectedQp() {
  if (connection == nullptr) return;
  ContextOf(qp_base.context).events.Unwatch(*this);
  connection->tags.erase(tag());
}

int ConnectedQp::Begin() {
  connection = std::make_shared<Connection>();
  if (const int error = MakePair(*this, std::nullopt)) return error;
  qp_base.qp_num = pair->number();
  connection->tags[0] = this;
  return 0;
}

int ConnectedQp::Join(ConnectedQp& first, uint32_t qp_num) {
  qp_base.qp_num = qp_num;
  if (first.core == nullptr || first.connection->tags_used[tag()]) {
    if (const int error = Remake(first)) return error;
  }
  connection = first.connection;
  connection->tags[tag()] = this;
  return MakeTag(first, *this);
}

ibv_qp_attr ConnectedQp::Attributes() const {
  ibv_qp_attr attr = connection->attr;
  attr.sq_psn = sq_psn;
  attr.rq_psn = rq_psn;
  return attr;
}

int ConnectedQp::Modify(ibv_qp_state to, const Change& change) {
  const int error = MakeTransition(*this, to, change);
  for (const auto& [number, qp] : connection->tags) qp->qp_base.state = qp->state();
  return error;
}

}  // namespace metaroce::verbs
