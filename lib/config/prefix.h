#ifndef METAROCE_LIB_CONFIG_PREFIX_H_
#define METAROCE_LIB_CONFIG_PREFIX_H_

#include <cstddef>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/net/ip_address.h"

namespace metaroce {

// A block of addresses. IPv4 is held in its mapped form, as in an Endpoint or a GID, so 10.0.0.0/8
// and ::ffff:10.0.0.0/104 are the same prefix.
class Prefix {
 public:
  // From CIDR form. An address without a length stands for itself alone.
  static absl::StatusOr<Prefix> Parse(absl::string_view text);

  // Out of 128 bits.
  size_t length() const { return length_; }
  bool Contains(const IpAddress& host) const { return CommonPrefixBits(host, first_) >= length_; }

  friend bool operator==(const Prefix&, const Prefix&) = default;

 private:
  Prefix(const IpAddress& first, size_t length) : first_(first), length_(length) {}

  IpAddress first_;
  size_t length_;
};

}  // namespace metaroce

#endif  // METAROCE_LIB_CONFIG_PREFIX_H_
