#include "lib/config/prefix.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/text/text.h"

namespace metaroce {
namespace {

constexpr size_t kHostBits = 128;

IpAddress FirstBits(IpAddress host, size_t length) {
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
  const size_t offset = ipv6 ? 0 : kIpv4Offset;

  const std::optional<IpAddress> host = ParseIpAddress(address);
  if (!host) {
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
  const IpAddress first = FirstBits(*host, length);
  if (first != host) {
    const std::string right = (ipv6 && IsIpv4(first) ? "::ffff:" : "") + FormatIpAddress(first);
    return refuse(" has bits set beyond its length; did you mean ", right, "/", written, "?");
  }
  return Prefix(first, length);
}

}  // namespace metaroce
