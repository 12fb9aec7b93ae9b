#include "base/net/socket_address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <cstring>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"

namespace metaroce {
namespace {

bool IsNameCharacter(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '.' || c == '_'; }

// getaddrinfo() would ask DNS about a mistyped address, and would read "10.0.1" as 10.0.0.1.
bool IsNameOrAddress(const std::string& host) {
  in6_addr parsed = {};
  if (absl::StrContains(host, ':')) {
    return std::all_of(host.begin(), host.end(), absl::ascii_isgraph) &&
           inet_pton(AF_INET6, host.substr(0, host.find('%')).c_str(), &parsed) == 1;
  }
  if (host.find_first_not_of("0123456789.") == std::string::npos) {
    return inet_pton(AF_INET, host.c_str(), &parsed) == 1;
  }
  return std::all_of(host.begin(), host.end(), IsNameCharacter);
}

std::string WithoutBrackets(absl::string_view host) {
  host = absl::StripAsciiWhitespace(host);
  const bool bracketed = absl::StartsWith(host, "[") && absl::EndsWith(host, "]");
  return std::string(bracketed ? host.substr(1, host.size() - 2) : host);
}

}  // namespace

absl::StatusOr<std::vector<SocketAddress>> SocketAddress::Resolve(const std::string& host,
                                                                  uint16_t port) {
  const std::string name = WithoutBrackets(host);
  if (!IsNameOrAddress(name)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "\"", absl::CHexEscape(host), "\" is not a host; give a name, or an address such as ",
        "10.0.0.2 or fd00::2, without the port (", port, ")"));
  }
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV | (absl::StrContains(name, ':') ? AI_NUMERICHOST : 0);
  addrinfo* list = nullptr;
  const int error = getaddrinfo(name.c_str(), absl::StrCat(port).c_str(), &hints, &list);
  if (error != 0) {
    return absl::NotFoundError(absl::StrCat("cannot resolve ", JoinHostPort(name, port), " (",
                                            gai_strerror(error),
                                            "); check the name, or give an IP address"));
  }
  std::vector<SocketAddress> addresses;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    SocketAddress& address = addresses.emplace_back();
    address.size_ = entry->ai_addrlen;
    std::memcpy(address.data(), entry->ai_addr, entry->ai_addrlen);
  }
  freeaddrinfo(list);
  return addresses;
}

SocketAddress SocketAddress::LocalOf(int fd) {
  SocketAddress address;
  getsockname(fd, address.data(), &address.size_);
  return address;
}

int SocketAddress::Accept(int listener, int flags, SocketAddress& peer) {
  return accept4(listener, peer.data(), &peer.size_, flags);
}

std::string SocketAddress::host() const {
  char text[NI_MAXHOST] = {};
  if (getnameinfo(get(), size_, text, sizeof(text), nullptr, 0, NI_NUMERICHOST) != 0) return "?";
  return std::string(absl::StrContains(text, '.') ? absl::StripPrefix(text, "::ffff:") : text);
}

uint16_t SocketAddress::port() const {
  // Both families keep it in the same place.
  sockaddr_in start = {};
  std::memcpy(&start, &storage_, sizeof(start));
  return ntohs(start.sin_port);
}

std::string SocketAddress::ToString() const { return JoinHostPort(host(), port()); }

std::string JoinHostPort(const std::string& host, uint16_t port) {
  const std::string name = WithoutBrackets(host);
  return absl::StrContains(name, ':') ? absl::StrCat("[", name, "]:", port)
                                      : absl::StrCat(name, ":", port);
}

}  // namespace metaroce
