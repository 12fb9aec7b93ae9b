#include "lib/adapters/rdmacm/id.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "base/net/interfaces.h"
#include "base/net/loopback.h"
#include "base/process/errors.h"
#include "lib/adapters/rdmacm/abi.h"
#include "lib/adapters/rdmacm/connection.h"
#include "lib/adapters/rdmacm/lookup.h"
#include "lib/adapters/rdmacm/shortage.h"
#include "lib/adapters/rdmacm/tcp_port.h"
#include "lib/adapters/rdmacm/udp_port.h"

namespace metaroce::cm {
namespace {

// Converts a program's address to one with the socket's port.
int Import(const Settings& settings, const sockaddr* given, SocketAddress& address) {
  if (given == nullptr) return EINVAL;
  const std::optional<SocketAddress> parsed = SocketAddress::From(given);
  if (!parsed) return given->sa_family == AF_IB ? EOPNOTSUPP : EINVAL;
  address = *parsed;
  address.port = settings.ToSocketPort(parsed->port);
  return address.port == 0 && parsed->port != 0 ? EADDRNOTAVAIL : 0;
}

// A client on another host never reaches such a listener, so only the wait can tell of it.
constexpr std::chrono::seconds kAdviceDelay(3);

bool MayHaveForgottenPlanes(const Device& device) {
  const char* planes = std::getenv("METAROCE_PLANES");
  if (!device.loopback_only() || (planes != nullptr && *planes != '\0')) return false;
  return std::ranges::any_of(
      ListInterfaces().value_or(std::vector<Interface>()),
      [](const Interface& each) { return each.up && !each.loopback && !each.addresses.empty(); });
}

template <typename T>
bool ReadOption(const void* value, size_t length, T& option) {
  if (value == nullptr || length != sizeof(T)) return false;
  std::memcpy(&option, value, sizeof(T));
  return true;
}

}  // namespace

Id::Id(Services& services, std::shared_ptr<Channel> channel, bool synchronous, void* context,
       Kind kind)
    : services_(services),
      kind_(kind),
      channel_(std::move(channel)),
      synchronous_(synchronous),
      negotiation_(*services.device, kind.type) {
  visible_.channel = channel_->visible();
  visible_.context = context;
  visible_.ps = kind.space;
  visible_.qp_type = kind.type;
}

int Id::SetOption(int name, const void* value, size_t length) {
  uint8_t byte = 0;
  int flag = 0;
  switch (name) {
    case RDMA_OPTION_ID_TOS:
      if (!ReadOption(value, length, byte)) return EINVAL;
      negotiation_.SetTos(byte);
      return 0;
    case RDMA_OPTION_ID_ACK_TIMEOUT:
      if (!ReadOption(value, length, byte) || byte > kMaxAckTimeout || datagrams()) return EINVAL;
      negotiation_.SetAckTimeout(byte);
      return 0;
    case RDMA_OPTION_ID_REUSEADDR:
      if (!ReadOption(value, length, flag) || state_ != State::kIdle) return EINVAL;
      shares_port_ = flag != 0;
      return 0;
    case RDMA_OPTION_ID_AFONLY:
      if (!ReadOption(value, length, flag) || state_ > State::kBound) return EINVAL;
      if (state_ == State::kBound && source_.host == kAnyIpv6) {
        if (one_family_ && flag == 0) return EINVAL;
        if (flag != 0) port_->CloseIpv4();
      }
      one_family_ = flag != 0;
      return 0;
    default:
      return ENOSYS;
  }
}

// ---- Addresses

int Id::Bind(const sockaddr* address) {
  if (state_ != State::kIdle) return EINVAL;
  const Device& device = *services_.device;
  SocketAddress local;
  if (const int error = Import(services_.settings, address, local)) return error;
  if (const int error = CheckLocal(local)) return error;
  std::vector<SocketAddress> hosts = {local};
  // The host's own name is a plane's address to other hosts.
  if (IsUnspecified(local.host) || local.host == kOwnNameHost)
    hosts = device.WildcardHosts(IsIpv4(local.host) || !one_family_, !IsIpv4(local.host));

  std::shared_ptr<Port> port = datagrams()
                                   ? std::shared_ptr<Port>(std::make_shared<UdpPort>(services_))
                                   : std::make_shared<TcpPort>(services_);
  if (const int error = port->Bind(hosts, local.port, shares_port_)) {
    ExplainPortInUse(error, local.port);
    return error;
  }
  port_ = std::move(port);
  source_ = {local.host, port_->number(), local.scope};
  state_ = State::kBound;
  services_.advice.OnAddressUsed();
  PublishAddress(source_, address->sa_family, visible_.route.addr.src_storage);
  if (device.Serves(local.host)) PublishDevice();
  return 0;
}

int Id::Listen(int backlog) {
  if (state_ == State::kIdle) {
    const sockaddr_in any = {AF_INET, 0, {}, {}};
    if (const int error = Bind(reinterpret_cast<const sockaddr*>(&any))) return error;
  }
  if (state_ != State::kBound) return EINVAL;
  const int error = port_->Listen(
      backlog, [this](std::unique_ptr<Exchange> request) { OnRequest(std::move(request)); });
  ExplainPortInUse(error, source_.port);
  if (error != 0) return error;
  state_ = State::kListening;
  if (IsUnspecified(source_.host) && MayHaveForgottenPlanes(*services_.device)) {
    port_->UnlessRequestedWithin(kAdviceDelay, [this] {
      Log(services_.advice.LevelOf(PlaneAdvice::Kind::kNoClient),
          "rdmacm: hint: still listening, and clients on this host can connect. For those on "
          "others: %s",
          kOnLoopbackAlone);
    });
  }
  return 0;
}

int Id::ResolveAddress(const sockaddr* source, const sockaddr* destination) {
  if (state_ > State::kBound) return EINVAL;
  SocketAddress to;
  if (const int error = Import(services_.settings, destination, to)) return error;
  SocketAddress from = source_;
  if (state_ == State::kIdle && source != nullptr && source->sa_family != AF_UNSPEC) {
    if (const int error = Import(services_.settings, source, from)) return error;
    if (const int error = CheckLocal(from)) return error;
  }
  if (from.host == kOwnNameHost && IsUnicast(to.host) && !IsLoopback(to.host)) from.host = kAnyIpv4;
  if (!IsUnspecified(from.host) && IsIpv4(from.host) != IsIpv4(to.host)) return EINVAL;
  // As in the kernel, a wildcard destination means this host.
  if (IsUnspecified(to.host))
    to.host = !IsUnspecified(from.host) ? from.host
              : IsIpv4(to.host)         ? kLoopbackIpv4
                                        : kLoopbackIpv6;
  if (IsIpv6LinkLocal(to.host) && to.scope == 0) to.scope = from.scope;

  if (const int error = services_.device->Route(to, from)) {
    if (!IsOutOfDescriptors(error) && !IsLoopback(to.host)) services_.advice.CannotReach(to.host);
    ExplainShortage(error, "look up a route");
    Post(RDMA_CM_EVENT_ADDR_ERROR, -error);
    return 0;
  }
  if (const int error = OpenSource(from)) return error;
  destination_ = to;
  state_ = State::kAddressResolved;
  services_.advice.OnAddressUsed();
  PublishAddress(source_, destination->sa_family, visible_.route.addr.src_storage);
  PublishAddress(destination_, destination->sa_family, visible_.route.addr.dst_storage);
  PublishDevice();
  Post(RDMA_CM_EVENT_ADDR_RESOLVED);
  return 0;
}

int Id::ResolveRoute() {
  if (state_ != State::kAddressResolved) return EINVAL;
  state_ = State::kRouteResolved;
  PublishPath();
  Post(RDMA_CM_EVENT_ROUTE_RESOLVED);
  return 0;
}

int Id::CheckLocal(SocketAddress& address) const {
  if (IsUnspecified(address.host) || IsLoopback(address.host)) return 0;
  if (!services_.device->Serves(address.host)) {
    services_.advice.CannotBind(address.host);
    return ENODEV;
  }
  const Device::Plane* plane = services_.device->Find(address.host);
  address.scope = plane != nullptr ? plane->address.scope : 0;
  return 0;
}

// A socket that listens cannot connect, so a bound id gives up its port and takes it again.
int Id::OpenSource(const SocketAddress& source) {
  port_.reset();
  source_socket_ =
      Socket::Open(services_.reactor, datagrams() ? SOCK_DGRAM : SOCK_STREAM, source, shares_port_);
  if (source_socket_ == nullptr) {
    const int error = errno;
    ExplainPortInUse(error, source.port);
    source_ = {};
    state_ = State::kIdle;
    return error;
  }
  source_ = SocketAddress::LocalOf(source_socket_->fd());
  return 0;
}

void Id::ExplainPortInUse(int error, uint16_t port) const {
  if (error != EADDRINUSE) return;
  const char* protocol = datagrams() ? "UDP" : "TCP";
  Log(LogLevel::kError,
      "rdmacm: %s port %u is taken. RDMA ports share %s's numbers here; to move them, give "
      "METAROCE_CM_PORT_OFFSET the same value on all hosts",
      protocol, port, protocol);
}

void Id::PublishAddress(SocketAddress address, int family, sockaddr_storage& published) const {
  if (address.port != 0) address.port = services_.settings.ToProgramPort(address.port);
  RawAddress raw;
  const socklen_t size =
      ToRawAddress({address.host, address.port}, address.scope, raw, family == AF_INET6);
  published = {};
  std::memcpy(&published, &raw, size);
}

void Id::PublishDevice() {
  const Device& device = *services_.device;
  const Message* offer = exchange_ ? exchange_->offer() : nullptr;
  const Device::Plane& plane =
      device.PlaneOf(source_.host, offer != nullptr ? offer->gid : destination_.host);
  negotiation_.SetPlane(plane);
  visible_.verbs = device.context();
  visible_.port_num = Device::kPort;
  if (visible_.pd == nullptr) visible_.pd = device.default_pd();
  // A loopback destination is this host, which the QP reaches through its own plane.
  path_ =
      negotiation_.Path(IsLoopback(destination_.host) && device.Find(destination_.host) == nullptr
                            ? plane.address.host
                            : destination_.host);
  visible_.route.addr.addr.ibaddr = {path_.sgid, path_.dgid, path_.pkey};
}

void Id::PublishPath() {
  PublishDevice();
  visible_.route.path_rec = &path_;
  visible_.route.num_paths = 1;
}

// ---- Connections

int Id::Connect(const rdma_conn_param* param) {
  if (state_ != State::kRouteResolved) return EINVAL;
  Message request;
  const MessageType type = datagrams() ? MessageType::kLookup : MessageType::kRequest;
  if (const int error = negotiation_.Make(type, visible_.qp, param, request)) return error;
  state_ = State::kExchanging;
  if (datagrams()) {
    exchange_ = std::make_unique<Lookup>(services_, std::move(source_socket_), destination_,
                                         std::move(request), MakeReporter());
  } else {
    exchange_ = std::make_unique<Connection>(services_, std::move(source_socket_), destination_,
                                             std::move(request), MakeReporter());
  }
  return 0;
}

void Id::OnRequest(std::unique_ptr<Exchange> request) {
  // One for another type of QP is rejected as it goes.
  if (request->offer()->uc != (kind_.type == IBV_QPT_UC)) return OnRequestTaken();
  std::unique_ptr<Event> event = MakeEvent(RDMA_CM_EVENT_CONNECT_REQUEST, 0, request->offer());
  event->request = std::move(request);
  channel_->Push(std::move(event));
}

void Id::Adopt(const Id& listener, std::unique_ptr<Exchange> request) {
  state_ = State::kExchanging;
  exchange_ = std::move(request);
  source_ = exchange_->local();
  destination_ = exchange_->peer();
  negotiation_.InheritOptions(listener.negotiation_);
  negotiation_.SetPeerOffer(*exchange_->offer());
  PublishAddress(source_, source_.family(), visible_.route.addr.src_storage);
  PublishAddress(destination_, source_.family(), visible_.route.addr.dst_storage);
  PublishPath();
  exchange_->Adopt(MakeReporter());
}

int Id::Accept(const rdma_conn_param* param) {
  if (!Is(Exchange::State::kRequested)) return EINVAL;
  Message reply;
  const MessageType type = datagrams() ? MessageType::kAnswer : MessageType::kReply;
  if (const int error = negotiation_.Make(type, visible_.qp, param, reply)) return error;
  if (visible_.qp != nullptr && !datagrams()) {
    if (const int error = negotiation_.Advance(visible_.qp, IBV_QPS_RTS)) return error;
  }
  return exchange_->Accept(reply);
}

int Id::Reject(const void* private_data, size_t length) {
  const auto* data = static_cast<const uint8_t*>(private_data);
  if (data == nullptr) length = 0;
  const MessageType type = datagrams() ? MessageType::kAnswer : MessageType::kReject;
  if (!exchange_ || length > PrivateDataLimit(type)) return EINVAL;
  return exchange_->Reject({data, data + length});
}

int Id::Establish() {
  return exchange_ && visible_.qp == nullptr ? exchange_->Establish() : EINVAL;
}

int Id::Disconnect() {
  FailQp();
  return exchange_ ? exchange_->Disconnect() : EINVAL;
}

bool Id::disconnecting() const { return Is(Exchange::State::kDisconnecting); }

void Id::FailQp() const {
  if (visible_.qp == nullptr) return;
  ibv_qp_attr attr = {};
  attr.qp_state = IBV_QPS_ERR;
  ibv_modify_qp(visible_.qp, &attr, IBV_QP_STATE);
}

// ---- Events

Exchange::Reporter Id::MakeReporter() {
  return [this](rdma_cm_event_type type, int status, const Message* cause) {
    Post(type, status, cause);
  };
}

std::unique_ptr<Event> Id::MakeEvent(rdma_cm_event_type type, int status, const Message* cause) {
  auto event = std::make_unique<Event>();
  event->owner = this;
  event->visible.id = &visible_;
  event->visible.event = type;
  event->visible.status = status;
  if (cause == nullptr) return event;
  std::copy(cause->private_data.begin(), cause->private_data.end(), event->private_data.begin());
  const auto length = static_cast<uint8_t>(PrivateDataLimit(cause->type));
  if (datagrams()) {
    event->visible.param.ud = {event->private_data.data(), length, {}, 0, 0};
    return event;
  }
  // The program sees the depths from its own side, so they change places.
  event->visible.param.conn = {.private_data = event->private_data.data(),
                               .private_data_len = length,
                               .responder_resources = cause->initiator_depth,
                               .initiator_depth = cause->responder_resources,
                               .flow_control = cause->flow_control,
                               .retry_count = cause->retry_count,
                               .rnr_retry_count = cause->rnr_retry_count,
                               .srq = cause->srq,
                               .qp_num = cause->qp_number};
  return event;
}

void Id::Post(rdma_cm_event_type type, int status, const Message* cause) {
  channel_->Push(MakeEvent(type, status, cause));
}

int Id::Announce(int type, int status, uint64_t argument) {
  if (state_ == State::kClosed) return EINVAL;
  std::unique_ptr<Event> event = MakeEvent({}, status, nullptr);
  std::memcpy(&event->visible.event, &type, sizeof(type));
  std::memcpy(&event->visible.param, &argument, sizeof(argument));
  channel_->Push(std::move(event));
  return 0;
}

bool Id::Deliver(rdma_cm_event& event) {
  if (NumberOf(event.event) == RDMA_CM_EVENT_REJECTED) FailQp();
  if (NumberOf(event.event) == RDMA_CM_EVENT_ESTABLISHED && datagrams()) {
    negotiation_.SetPeerOffer(*exchange_->offer());
    event.param.ud.ah_attr = negotiation_.Address();
    event.param.ud.qp_num = exchange_->offer()->qp_number;
    event.param.ud.qkey = RDMA_UDP_QKEY;
  }
  if (NumberOf(event.event) != RDMA_CM_EVENT_CONNECT_RESPONSE) return true;
  if (!Is(Exchange::State::kReplied)) return false;
  negotiation_.SetPeerOffer(*exchange_->offer());
  if (visible_.qp == nullptr) return true;

  event.status = -negotiation_.Advance(visible_.qp, IBV_QPS_RTS);
  if (event.status == 0) {
    event.event = RDMA_CM_EVENT_ESTABLISHED;
    exchange_->Establish();
  } else {
    event.event = RDMA_CM_EVENT_CONNECT_ERROR;
    exchange_->Reject({});
    FailQp();
  }
  return true;
}

void Id::Migrate(std::shared_ptr<Channel> channel, bool synchronous) {
  for (std::unique_ptr<Event>& event : channel_->Extract(this)) channel->Push(std::move(event));
  channel_ = std::move(channel);
  synchronous_ = synchronous;
  visible_.channel = channel_->visible();
}

void Id::Close() {
  state_ = State::kClosed;
  if (port_) port_->StopListening();
  port_.reset();
  source_socket_.reset();
  exchange_.reset();
  channel_->Extract(this);
}

}  // namespace metaroce::cm
