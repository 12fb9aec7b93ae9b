#include "lib/transfer/rendezvous.h"

#include <string>
#include <utility>

#include "base/net/loopback.h"
#include "base/random.h"
#include "base/status.h"
#include "base/text/text.h"

namespace metaroce::transfer::internal {
namespace {

constexpr uint32_t kJoinKey = 0x4d525401;
constexpr uint32_t kDatagrams = 256;
constexpr size_t kDatagramSlotBytes = kGrhBytes + kMaxInlineBytes;
constexpr size_t kMaxRefusalBytes = 512;
// A client that has not said hello by the time that this many more have come is dropped.
constexpr size_t kMaxUnheard = 4096;

}  // namespace

absl::StatusOr<std::unique_ptr<Rendezvous>> Rendezvous::Open(Shared& shared, LocalDevice& device) {
  std::unique_ptr<Rendezvous> rendezvous(new Rendezvous(shared, device));
  METAROCE_RETURN_IF_ERROR(rendezvous->Start());
  return rendezvous;
}

Rendezvous::Rendezvous(Shared& shared, LocalDevice& device)
    : shared_(shared),
      device_(device),
      subscription_(device, [this](const Completion& completion) { OnCompletion(completion); }),
      slots_(kDatagrams * kDatagramSlotBytes) {}

absl::Status Rendezvous::Start() {
  // A datagram that waited for its receipt on a dead plane would hold up those for the others.
  TransportConfig config = device_.device().config().transport;
  config.resend_datagrams = false;
  ProtectionDomain& domain = device_.domain();
  METAROCE_ASSIGN_OR_RETURN(CompletionQueue* const cq, device_.Queue(0));
  METAROCE_ASSIGN_OR_RETURN(
      qp_, domain.CreateDatagramQueuePair(*cq, {.receive_depth = kDatagrams, .transport = config}));
  METAROCE_ASSIGN_OR_RETURN(unconnected_,
                            device_.CreateQueuePair(0, {.send_depth = 1, .receive_depth = 1}));
  METAROCE_ASSIGN_OR_RETURN(region_, domain.RegisterUnwatched(slots_.data(), slots_.size()));
  while (receives_posted_ < kDatagrams) PostReceive();
  qp_->Accept(kJoinKey);
  address_ = {shared_.name, SystemRandom(), qp_->number(), unconnected_->address(), LoopbackId()};
  return absl::OkStatus();
}

void Rendezvous::PostReceive() {
  const size_t offset = receives_posted_++ % kDatagrams * kDatagramSlotBytes;
  qp_->Receive(region_->Slice(offset, kDatagramSlotBytes), {.id = subscription_.id()})
      .IgnoreError();
}

// One that cannot leave is as good as lost.
void Rendezvous::Send(Control message, const Destination& to) {
  std::string bytes = Encode(std::move(message));
  if (qp_->sending_stopped()) qp_->ResumeSending();
  const LocalBuffer from = {reinterpret_cast<std::byte*>(bytes.data()), bytes.size()};
  qp_->Send(from, to, {.signalled = false, .inline_data = true}).IgnoreError();
}

void Rendezvous::Request(const PublicAddress& server, uint64_t nonce,
                         const Connection& connection) {
  const Address control = connection.address();
  const Wiring& wiring = device_.device().config().transport.wiring;
  for (size_t ours = 0; ours < control.planes.size(); ++ours) {
    for (size_t theirs = 0; theirs < server.device.planes.size(); ++theirs) {
      if ((wiring[ours] >> theirs & 1) == 0) continue;
      Send(JoinRequest{server.secret, nonce, ours, theirs, qp_->number(), control},
           {static_cast<uint8_t>(ours), server.device.planes[theirs].host,
            static_cast<uint32_t>(server.datagram_qp), kJoinKey});
    }
  }
}

void Rendezvous::OnCompletion(const Completion& completion) {
  const char* const slot = &slots_[receives_posted_ % kDatagrams * kDatagramSlotBytes];
  const size_t size = completion.ok() ? completion.bytes - kGrhBytes : 0;
  const absl::StatusOr<Control> message = Decode({slot + kGrhBytes, size});
  if (completion.status != CompletionStatus::kFlushed) PostReceive();
  if (!message.ok()) return;

  if (const auto* request = std::get_if<JoinRequest>(&*message)) return Handle(*request);
  if (const auto* answer = std::get_if<JoinAnswer>(&*message)) {
    const std::shared_ptr<Connection> client = FindClient(answer->nonce);
    const absl::Status status = client ? client->Connect(answer->control) : absl::OkStatus();
    if (!status.ok()) client->End(status);
  } else if (const auto* refusal = std::get_if<JoinRefusal>(&*message)) {
    if (const std::shared_ptr<Connection> client = FindClient(refusal->nonce)) {
      client->End(absl::UnavailableError("it refused: " + Printable(refusal->cause)));
    }
  }
}

std::shared_ptr<Connection> Rendezvous::FindClient(uint64_t nonce) const {
  const auto found = shared_.connections.find({nonce, Role::kClient});
  return found == shared_.connections.end() || found->second->connected() ? nullptr : found->second;
}

void Rendezvous::Handle(const JoinRequest& request) {
  if (request.secret != address_.secret || request.client_plane >= request.control.planes.size() ||
      request.server_plane >= address_.device.planes.size()) {
    return;
  }
  const Destination client = {static_cast<uint8_t>(request.server_plane),
                              request.control.planes[request.client_plane].host,
                              static_cast<uint32_t>(request.datagram_qp), kJoinKey};
  const absl::StatusOr<Address> control = Accept(request);
  if (control.ok()) return Send(JoinAnswer{request.nonce, *control}, client);
  const std::string cause(control.status().message().substr(0, kMaxRefusalBytes));
  Send(JoinRefusal{request.nonce, cause}, client);
}

absl::StatusOr<Address> Rendezvous::Accept(const JoinRequest& request) {
  METAROCE_RETURN_IF_ERROR(shared_.closed);
  const ConnectionKey key = {request.nonce, Role::kServer};
  if (const auto known = shared_.connections.find(key); known != shared_.connections.end()) {
    return known->second->address();
  }
  METAROCE_ASSIGN_OR_RETURN(const auto connection, Connection::Create(shared_, device_, key, ""));
  if (absl::Status status = connection->Connect(request.control); !status.ok()) {
    connection->End(status);
    return status;
  }
  accepted_.push_back(connection);
  if (accepted_.size() > kMaxUnheard) {
    const std::shared_ptr<Connection> oldest = accepted_.front().lock();
    accepted_.pop_front();
    if (oldest && !oldest->established())
      oldest->End(absl::UnavailableError("it never said hello"));
  }
  return connection->address();
}

}  // namespace metaroce::transfer::internal
