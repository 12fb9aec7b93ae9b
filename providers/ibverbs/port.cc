#include "providers/ibverbs/port.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/process/errors.h"
#include "base/status.h"
#include "providers/ibverbs/inventory.h"

namespace metaroce::ibverbs {
namespace {

// Soft-RoCE's rate is that of the processor, whatever it claims.
constexpr uint32_t kRxeVendor = 0xffffff;
// A port that flaps without pause must still be reported.
constexpr int kMaxEventsPerRead = 64;

size_t BytesOf(ibv_mtu mtu) { return std::min(size_t{128} << mtu, kLargestMtu); }

bool SetNonblocking(int fd) { return fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK) == 0; }

// An address that is removed and added again may get another index.
bool FindGid(ibv_context* context, Source& source) {
  for (const GidEntry& entry : ListGids(context)) {
    Source moved = source;
    moved.gid_index = entry.source.gid_index;
    if (entry.source != moved) continue;
    source = moved;
    return true;
  }
  return false;
}

}  // namespace

uint32_t LinkMbps(Network network, uint8_t width, uint8_t speed) {
  // Each code is one bit. The rates are of one lane's data, without the line code.
  constexpr std::array<uint32_t, 5> kLanes = {1, 4, 8, 12, 2};
  using Rates = std::array<uint32_t, 8>;
  constexpr Rates kInfiniBand = {2000, 4000, 8000, 10000, 13636, 25000, 50000, 100000};
  // Ethernet borrows the code whose signalling rate is its data rate: 40 Gb/s may be 4 times QDR.
  constexpr Rates kEthernet = {2500, 5000, 10000, 10000, 14000, 25000, 50000, 100000};
  if (!std::has_single_bit(width) || !std::has_single_bit(speed) || width >> kLanes.size() != 0) {
    return 0;
  }
  const Rates& rates = network == Network::kInfiniBand ? kInfiniBand : kEthernet;
  return kLanes[std::countr_zero(width)] * rates[std::countr_zero(speed)];
}

absl::StatusOr<std::unique_ptr<Port>> Port::Open(const PlaneChoice& choice) {
  std::unique_ptr<Port> self(new Port(choice));
  METAROCE_ASSIGN_OR_RETURN(self->context_, OpenContext(choice.device));
  ibv_context* const context = self->context_.get();
  if (!self->reported_.valid() || !SetNonblocking(context->async_fd))
    return self->Failure("watch the port", errno);
  ibv_port_attr attributes = {};
  int error = ibv_query_device(context, &self->limits_);
  if (error == 0) error = ibv_query_port(context, self->number_, &attributes);
  if (error != 0) return self->Failure("query the port", error);
  if (choice.source.network == Network::kInfiniBand && attributes.state != IBV_PORT_ACTIVE) {
    return absl::FailedPreconditionError(
        absl::StrCat(choice.device,
                     " is not active, and so has no LID; check its cable and the subnet manager"));
  }
  self->domain_.reset(ibv_alloc_pd(context));
  if (self->domain_ == nullptr) return self->Failure("make a protection domain", errno);
  self->host_ = self->HostAt(attributes);
  self->mtu_ = BytesOf(attributes.active_mtu);
  self->Update(attributes);
  const auto query = [&port = *self, opened = choice.source] {
    return port.QueryAfterEvents(opened);
  };
  METAROCE_ASSIGN_OR_RETURN(self->thread_,
                            LinkThread::Start(context->async_fd, Duration::max(), query));
  return self;
}

IpAddress Port::HostAt(const ibv_port_attr& attributes) const {
  return source_.network == Network::kInfiniBand ? WithLid(source_.gid, attributes.lid)
                                                 : source_.gid;
}

void Port::Update(const ibv_port_attr& attributes) {
  up_ = attributes.state == IBV_PORT_ACTIVE && BytesOf(attributes.active_mtu) >= mtu_ &&
        HostAt(attributes) == host_;
  const bool has_rate = up_ && limits_.vendor_id != kRxeVendor;
  mbps_ =
      has_rate ? LinkMbps(source_.network, attributes.active_width, attributes.active_speed) : 0;
}

bool Port::QueryAfterEvents(const Source& opened) {
  Report report = {.source = opened};
  bool concerned = false;
  ibv_async_event event;
  for (int i = 0; i < kMaxEventsPerRead && ibv_get_async_event(context_.get(), &event) == 0; ++i) {
    const ibv_event_type type = event.event_type;
    const bool of_a_port = type == IBV_EVENT_PORT_ACTIVE || type == IBV_EVENT_PORT_ERR ||
                           type == IBV_EVENT_GID_CHANGE || type == IBV_EVENT_LID_CHANGE;
    // A QP's failure shows in its completions.
    concerned |= type == IBV_EVENT_DEVICE_FATAL || (of_a_port && event.element.port_num == number_);
    report.gone |= type == IBV_EVENT_DEVICE_FATAL;
    ibv_ack_async_event(&event);
  }
  if (!concerned) return true;
  if (report.gone || ibv_query_port(context_.get(), number_, &report.attributes) != 0 ||
      !FindGid(context_.get(), report.source)) {
    report.attributes.state = IBV_PORT_DOWN;
  }
  {
    const std::lock_guard hold(report_mutex_);
    report_ = report;
  }
  reported_.Signal();
  return !report.gone;
}

bool Port::ReadEvents() {
  reported_.Clear();
  const std::lock_guard hold(report_mutex_);
  if (!report_) return false;
  source_ = report_->source;
  gone_ = report_->gone;
  Update(report_->attributes);
  report_.reset();
  return true;
}

absl::Status Port::Failure(const std::string& action, int error) const {
  const std::string what =
      absl::StrCat("cannot ", action, " on ", name_, ": ", DescribeErrno(error));
  rlimit locked = {};
  getrlimit(RLIMIT_MEMLOCK, &locked);
  if ((error == ENOMEM || error == EPERM || error == EAGAIN) && locked.rlim_cur != RLIM_INFINITY) {
    return absl::ResourceExhaustedError(
        absl::StrCat(what, "; this process may lock only ", locked.rlim_cur >> 10,
                     " KiB of memory, so raise `ulimit -l`: memlock in limits.conf, LimitMEMLOCK "
                     "for systemd, or "
                     "--ulimit memlock=-1 for a container"));
  }
  return absl::UnavailableError(what + "; the kernel's log may say why");
}

absl::StatusOr<Owned<ibv_mr>> Port::Register(std::span<std::byte> memory, int access) const {
  if (memory.empty()) return absl::ResourceExhaustedError("there is no memory for packet buffers");
  Owned<ibv_mr> region(ibv_reg_mr(domain(), memory.data(), memory.size(), access));
  if (region != nullptr) return region;
  const int error = errno;
  return Failure(absl::StrCat("register ", memory.size() >> 10, " KiB"), error);
}

absl::StatusOr<Owned<ibv_comp_channel>> Port::MakeChannel() const {
  Owned<ibv_comp_channel> channel(ibv_create_comp_channel(context_.get()));
  if (channel != nullptr && SetNonblocking(channel->fd)) return channel;
  return Failure("make a channel", errno);
}

absl::StatusOr<Owned<ibv_cq>> Port::MakeCq(size_t entries, ibv_comp_channel* channel) const {
  Owned<ibv_cq> cq(ibv_create_cq(context_.get(), static_cast<int>(entries), nullptr, channel, 0));
  if (cq != nullptr) return cq;
  return Failure("make a CQ", errno);
}

absl::StatusOr<Owned<ibv_qp>> Port::MakeQp(ibv_cq* cq, uint32_t sends, uint32_t receives) const {
  ibv_qp_init_attr init = {};
  init.send_cq = init.recv_cq = cq;
  init.cap = {sends, receives, 1, 1, 0};
  init.qp_type = IBV_QPT_UD;
  Owned<ibv_qp> qp(ibv_create_qp(domain(), &init));
  if (qp == nullptr) return Failure("make a UD QP", errno);
  if (const int error = Restart(qp.get()); error != 0) return Failure("start a UD QP", error);
  return qp;
}

int Port::Restart(ibv_qp* qp) const {
  ibv_qp_attr attributes = {};
  attributes.port_num = number_;
  attributes.qkey = kQkey;
  const auto move = [&](ibv_qp_state state, int mask) {
    attributes.qp_state = state;
    return ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask);
  };
  int error = qp->state == IBV_QPS_RESET ? 0 : move(IBV_QPS_RESET, 0);
  if (error == 0) error = move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
  if (error == 0) error = move(IBV_QPS_RTR, 0);
  if (error == 0) error = move(IBV_QPS_RTS, IBV_QP_SQ_PSN);
  return error;
}

}  // namespace metaroce::ibverbs
