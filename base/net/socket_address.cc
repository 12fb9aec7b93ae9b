#include "base/net/socket_address.h"

#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/process/errors.h"

namespace metaroce {
namespace {

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_'; }

// getaddrinfo() would ask DNS about a mistyped address, and would read "10.0.1" as 10.0.0.1.
bool IsNameOrAddress(const std::string& host) {
  if (absl::StrContains(host, ':')) {
    return std::all_of(host.begin(), host.end(), absl::ascii_isgraph) &&
           ParseIpAddress(host.substr(0, host.find('%'))).has_value();
  }
  if (host.find_first_not_of("0123456789.") == std::string::npos) {
    return ParseIpAddress(host).has_value();
  }
  return std::all_of(host.begin(), host.end(), IsNameCharacter);
}

std::string WithoutBrackets(absl::string_view host) {
  host = absl::StripAsciiWhitespace(host);
  const bool bracketed = absl::StartsWith(host, "[") && absl::EndsWith(host, "]");
  return std::string(bracketed ? host.substr(1, host.size() - 2) : host);
}

SocketAddress AskSocket(int (*call)(int, sockaddr*, socklen_t*), const UniqueFd& socket) {
  RawAddress raw = {};
  socklen_t size = sizeof(raw);
  call(socket.get(), &raw.any, &size);
  return SocketAddress::From(&raw.any).value_or(SocketAddress());
}

int TellSocket(int (*call)(int, const sockaddr*, socklen_t), const UniqueFd& socket,
               const SocketAddress& address) {
  RawAddress raw;
  const socklen_t size = ToRawAddress({address.host, address.port}, address.scope, raw);
  return call(socket.get(), &raw.any, size) == 0 ? 0 : errno;
}

}  // namespace

std::optional<SocketAddress> SocketAddress::From(const sockaddr* address) {
  const int family = address == nullptr ? AF_UNSPEC : address->sa_family;
  if (family != AF_INET && family != AF_INET6) return std::nullopt;
  RawAddress raw = {};
  std::memcpy(&raw, address, family == AF_INET ? sizeof(raw.v4) : sizeof(raw.v6));
  const auto [host, port] = ToEndpoint(raw);
  return SocketAddress{host, static_cast<uint16_t>(port),
                       family == AF_INET ? 0 : raw.v6.sin6_scope_id};
}

absl::StatusOr<std::vector<SocketAddress>> SocketAddress::Resolve(const std::string& name,
                                                                  uint16_t port) {
  const std::string bare = WithoutBrackets(name);
  if (!IsNameOrAddress(bare)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "\"", absl::CHexEscape(name), "\" is not a host; give a name, or an address such as ",
        "10.0.0.2 or fd00::2, without the port (", port, ")"));
  }
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV | (absl::StrContains(bare, ':') ? AI_NUMERICHOST : 0);
  addrinfo* list = nullptr;
  errno = 0;
  const int error = getaddrinfo(bare.c_str(), absl::StrCat(port).c_str(), &hints, &list);
  if (error != 0) {
    if (IsOutOfDescriptors(errno)) return ErrnoStatus(errno, "cannot resolve " + bare);
    return absl::NotFoundError(absl::StrCat("cannot resolve ", JoinHostPort(name, port), " (",
                                            gai_strerror(error),
                                            "); check the name, or give an IP address"));
  }
  std::vector<SocketAddress> addresses;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    if (const auto address = From(entry->ai_addr)) addresses.push_back(*address);
  }
  freeaddrinfo(list);
  return addresses;
}

SocketAddress SocketAddress::LocalOf(const UniqueFd& socket) {
  return AskSocket(getsockname, socket);
}

SocketAddress SocketAddress::PeerOf(const UniqueFd& socket) {
  return AskSocket(getpeername, socket);
}

int SocketAddress::Bind(const UniqueFd& socket) const { return TellSocket(bind, socket, *this); }

int SocketAddress::Connect(const UniqueFd& socket) const {
  return TellSocket(connect, socket, *this);
}

std::string SocketAddress::HostText() const {
  if (scope == 0) return FormatIpAddress(host);
  std::array<char, IF_NAMESIZE> name = {};
  const bool named = if_indextoname(scope, name.data()) != nullptr;
  return absl::StrCat(FormatIpAddress(host), "%", named ? name.data() : absl::StrCat(scope));
}

std::string SocketAddress::ToString() const { return JoinHostPort(HostText(), port); }

std::string JoinHostPort(const std::string& host, uint16_t port) {
  const std::string name = WithoutBrackets(host);
  return absl::StrContains(name, ':') ? absl::StrCat("[", name, "]:", port)
                                      : absl::StrCat(name, ":", port);
}

std::optional<HostPort> SplitHostPort(absl::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == absl::string_view::npos) return std::nullopt;
  absl::string_view host = text.substr(0, colon);
  const bool well_formed = absl::ConsumePrefix(&host, "[") ? absl::ConsumeSuffix(&host, "]")
                                                           : !absl::StrContains(host, ':');
  uint32_t port = 0;
  if (!well_formed || host.empty() || !absl::SimpleAtoi(text.substr(colon + 1), &port) ||
      port > UINT16_MAX) {
    return std::nullopt;
  }
  return HostPort{std::string(host), static_cast<uint16_t>(port)};
}

}  // namespace metaroce
