// Questions to the kernel about the network of the calling thread's namespace (rtnetlink(7)).

#ifndef METAROCE_BASE_NET_NETLINK_H_
#define METAROCE_BASE_NET_NETLINK_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/net/ip_address.h"

namespace metaroce::netlink {

// The start of `bytes`, with zeros for what is missing.
template <typename T>
T Read(std::string_view bytes) {
  T value = {};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof(value));
  return value;
}

template <typename T>
std::string_view BytesOf(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

// A run of attributes, whose bytes must outlive it. One that is missing reads as empty or zero.
class Attributes {
 public:
  explicit Attributes(std::string_view bytes) : bytes_(bytes) {}
  // Those behind a message's fixed part.
  template <typename Header>
  static Attributes After(std::string_view message) {
    return Attributes(message.substr(std::min(sizeof(Header), message.size())));
  }

  std::vector<std::string_view> All(uint16_t type) const;
  std::string_view Bytes(uint16_t type) const;
  uint32_t Number(uint16_t type) const { return Read<uint32_t>(Bytes(type)); }
  std::string Text(uint16_t type) const;
  std::optional<IpAddress> Address(uint16_t type) const;

 private:
  std::string_view bytes_;
};

// Nothing unless there are 4 or 16 bytes.
std::optional<IpAddress> AddressIn(std::string_view bytes);

class Request {
 public:
  // `header` is the fixed part, such as an rtmsg.
  Request(uint16_t type, std::string_view header) : type_(type), body_(header) {}

  Request& Add(uint16_t type, uint32_t number) { return AddBytes(type, BytesOf(number)); }
  Request& Add(uint16_t type, const IpAddress& address);

  // These return the answer's messages without their netlink headers, or nothing and leave errno.
  // They may wait for the kernel's lock on the network's configuration.
  std::optional<std::vector<std::string>> Get() const;
  std::optional<std::vector<std::string>> Dump() const;

 private:
  Request& AddBytes(uint16_t type, std::string_view value);
  std::optional<std::vector<std::string>> Ask(bool dump, bool& interrupted) const;

  uint16_t type_;
  std::string body_;
};

}  // namespace metaroce::netlink

#endif  // METAROCE_BASE_NET_NETLINK_H_
