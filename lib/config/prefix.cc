#include "lib/config/prefix.h"

#include <arpa/inet.h>

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "lib/config/text.h"

namespace metaroce {
namespace {

constexpr size_t kHostBits = 128;
// RFC 4291 §2.5.5.2.
constexpr size_t kIpv4Offset = 12;
constexpr Prefix::Host kMappedIpv4 = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

Prefix::Host FirstBits(Prefix::Host host, size_t length) {
  for (uint8_t& byte : host) {
    const size_t kept = std::min<size_t>(length, 8);
    byte &= 0xff00U >> kept;
    length -= kept;
  }
  return host;
}

}  // namespace

absl::StatusOr<Prefix> Prefix::Parse(absl::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const auto refuse = [&](const auto&... cause) {
    return absl::InvalidArgumentError(absl::StrCat("the prefix ", Quote(text), cause...));
  };
  const size_t slash = text.find('/');
  const std::string address(absl::StripAsciiWhitespace(text.substr(0, slash)));
  const bool ipv6 = absl::StrContains(address, ':');
  const int family = ipv6 ? AF_INET6 : AF_INET;
  const size_t offset = ipv6 ? 0 : kIpv4Offset;

  Host host = kMappedIpv4;
  if (absl::StrContains(address, '\0') || inet_pton(family, address.c_str(), &host[offset]) != 1) {
    return refuse(" is not in CIDR form, such as 10.8.0.0/16 or fd00:8::/32");
  }
  const size_t most = kHostBits - 8 * offset;
  size_t written = most;
  if (slash != absl::string_view::npos &&
      (!absl::SimpleAtoi(text.substr(slash + 1), &written) || written > most)) {
    return refuse(" needs a length from 0 to ", most, " after its slash");
  }

  // Either the address or the length may be the mistake, so neither is put right in silence.
  const size_t length = 8 * offset + written;
  const Host first = FirstBits(host, length);
  if (first != host) {
    char right[INET6_ADDRSTRLEN] = {};
    inet_ntop(family, &first[offset], right, sizeof(right));
    return refuse(" has bits set beyond its length; did you mean ", right, "/", written, "?");
  }
  return Prefix(first, length);
}

bool Prefix::Contains(const Host& host) const { return FirstBits(host, length_) == first_; }

}  // namespace metaroce
