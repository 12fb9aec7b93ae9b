#include "lib/transfer/address_exchange.h"

#include <sys/socket.h>

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/net/tcp.h"
#include "base/process/thread.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/config/key_file.h"

namespace metaroce::transfer::internal {
namespace {

// Descriptors or memory have run out, and may come back.
constexpr Duration kAcceptPause = std::chrono::milliseconds(100);

}  // namespace

absl::StatusOr<std::unique_ptr<AddressServer>> AddressServer::Open(const std::string& host,
                                                                   uint16_t port,
                                                                   const Config& config) {
  METAROCE_ASSIGN_OR_RETURN(crypto::Keys keys, KeysOf(config));
  METAROCE_ASSIGN_OR_RETURN(UniqueFd socket, TcpListen(host, port, /*close_on_fork=*/true));
  return std::unique_ptr<AddressServer>(new AddressServer(std::move(socket), std::move(keys)));
}

AddressServer::AddressServer(UniqueFd socket, crypto::Keys keys)
    : local_(SocketAddress::LocalOf(socket)),
      socket_(socket.get()),
      listener_(std::move(socket), /*close_on_fork=*/true, std::move(keys)) {}

AddressServer::~AddressServer() {
  stopping_ = true;
  // It makes accept() fail, and ends a wait for it.
  shutdown(socket_, SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
}

absl::Status AddressServer::Start(Source source) {
  METAROCE_ASSIGN_OR_RETURN(
      thread_,
      StartThread("metaroce-listen", [this, source = std::move(source)] { Serve(source); }));
  return absl::OkStatus();
}

// Nothing here waits for a client: its query has come, and the answer fits the socket's buffer.
void AddressServer::Serve(const Source& source) {
  const Deadline at_once(Duration::zero());
  while (!stopping_) {
    absl::StatusOr<FrameStream> client = listener_.AcceptSender(Deadline(Duration::max()));
    if (!client.ok()) {
      if (!stopping_) std::this_thread::sleep_for(kAcceptPause);
      continue;
    }
    const absl::StatusOr<Control> query =
        Decode(client->Receive(FrameKind::kMessage, at_once).value_or(""));
    const absl::StatusOr<PublicAddress> address =
        query.ok() ? source(client->local()) : From("the query", query.status());
    const Control answer =
        address.ok() ? Control(*address) : AddressRefusal{std::string(address.status().message())};
    client->Send(FrameKind::kMessage, Encode(answer), at_once).IgnoreError();
  }
}

absl::StatusOr<FetchedAddress> FetchAddress(std::string_view host_and_port, const Config& config,
                                            const Deadline& deadline) {
  const std::optional<HostPort> where = SplitHostPort(Trim(ToAbsl(host_and_port)));
  if (!where) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot connect to ", Quote(ToAbsl(host_and_port)),
                     ": give a host and a port, as in \"node1:9000\" or \"[fd00::2]:9000\""));
  }
  METAROCE_ASSIGN_OR_RETURN(const crypto::Keys keys, KeysOf(config));
  METAROCE_ASSIGN_OR_RETURN(TcpConnection connection, TcpConnect(where->host, where->port, deadline,
                                                                 /*await_listener=*/true));
  FrameStream stream(std::move(connection), keys, FrameStream::Role::kClient);
  const auto failure = [&](absl::string_view cause) {
    return absl::UnavailableError(
        absl::StrCat("cannot connect to ", JoinHostPort(where->host, where->port), ": ", cause));
  };
  // If this fails, so does the next.
  stream.Send(FrameKind::kMessage, Encode(AddressQuery{}), deadline).IgnoreError();
  const absl::StatusOr<std::string> bytes = stream.Receive(FrameKind::kMessage, deadline);
  if (absl::IsPermissionDenied(bytes.status())) {
    return From("cannot connect to " + JoinHostPort(where->host, where->port), bytes.status());
  }
  const absl::StatusOr<Control> answer = bytes.ok() ? Decode(*bytes) : bytes.status();
  if (!answer.ok()) {
    return failure(absl::StrCat("something listens there, but gave no endpoint's address: ",
                                answer.status().message()));
  }
  if (const auto* server = std::get_if<PublicAddress>(&*answer)) {
    return FetchedAddress{*server, stream.local()};
  }
  const auto* refusal = std::get_if<AddressRefusal>(&*answer);
  return failure("it refused: " + (refusal != nullptr ? Printable(refusal->cause) : "no cause"));
}

}  // namespace metaroce::transfer::internal
