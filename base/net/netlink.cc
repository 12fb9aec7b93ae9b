#include "base/net/netlink.h"

#include <linux/netlink.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include <cerrno>

#include "base/net/socket.h"

namespace metaroce::netlink {
namespace {

// The kernel puts at most half of this in one datagram.
constexpr size_t kAnswerBytes = 64 << 10;
constexpr int kMostDumps = 4;

void Skip(std::string_view& bytes, size_t length) {
  bytes.remove_prefix(std::min<size_t>(NLMSG_ALIGN(length), bytes.size()));
}

}  // namespace

std::vector<std::string_view> Attributes::All(uint16_t type) const {
  std::vector<std::string_view> values;
  for (std::string_view rest = bytes_; rest.size() >= sizeof(rtattr);) {
    const auto head = Read<rtattr>(rest);
    if (head.rta_len < sizeof(head)) break;
    if ((head.rta_type & NLA_TYPE_MASK) == type) {
      values.push_back(rest.substr(sizeof(head), head.rta_len - sizeof(head)));
    }
    Skip(rest, head.rta_len);
  }
  return values;
}

std::string_view Attributes::Bytes(uint16_t type) const {
  const std::vector<std::string_view> values = All(type);
  return values.empty() ? std::string_view() : values.front();
}

std::string Attributes::Text(uint16_t type) const {
  const std::string_view bytes = Bytes(type);
  return std::string(bytes.substr(0, bytes.find('\0')));
}

std::optional<IpAddress> Attributes::Address(uint16_t type) const { return AddressIn(Bytes(type)); }

std::optional<IpAddress> AddressIn(std::string_view bytes) {
  if (bytes.size() == sizeof(in_addr)) return ToIpAddress(Read<in_addr>(bytes));
  if (bytes.size() == sizeof(IpAddress)) return Read<IpAddress>(bytes);
  return std::nullopt;
}

Request& Request::Add(uint16_t type, const IpAddress& address) {
  return AddBytes(type, BytesOf(address).substr(IsIpv4(address) ? kIpv4Offset : 0));
}

Request& Request::AddBytes(uint16_t type, std::string_view value) {
  body_ += BytesOf(rtattr{static_cast<uint16_t>(sizeof(rtattr) + value.size()), type});
  body_ += value;
  return *this;
}

std::optional<std::vector<std::string>> Request::Get() const {
  bool interrupted = false;
  return Ask(/*dump=*/false, interrupted);
}

// A dump during which the table changed may lack an entry.
std::optional<std::vector<std::string>> Request::Dump() const {
  for (int dumps = 1;; ++dumps) {
    bool interrupted = false;
    auto messages = Ask(/*dump=*/true, interrupted);
    if (!interrupted || dumps == kMostDumps) return messages;
  }
}

// The kernel answers within our system calls, so the socket need not block.
std::optional<std::vector<std::string>> Request::Ask(bool dump, bool& interrupted) const {
  static_assert(NETLINK_ROUTE == 0, "it is the default protocol");
  const UniqueFd socket = OpenSocket(AF_NETLINK, SOCK_RAW);
  const nlmsghdr request = {static_cast<uint32_t>(sizeof(nlmsghdr) + body_.size()), type_,
                            static_cast<uint16_t>(NLM_F_REQUEST | (dump ? NLM_F_DUMP : 0)), 1, 0};
  std::string buffer = std::string(BytesOf(request)) + body_;
  if (!socket.valid() || send(socket.get(), buffer.data(), buffer.size(), 0) < 0) {
    return std::nullopt;
  }
  buffer.resize(kAnswerBytes);
  std::vector<std::string> messages;
  do {
    const ssize_t size = recv(socket.get(), buffer.data(), buffer.size(), 0);
    if (size < 0) return std::nullopt;
    for (std::string_view rest(buffer.data(), size); rest.size() >= sizeof(nlmsghdr);) {
      const auto head = Read<nlmsghdr>(rest);
      if (head.nlmsg_len < sizeof(head)) break;
      const std::string_view body = rest.substr(sizeof(head), head.nlmsg_len - sizeof(head));
      interrupted = interrupted || (head.nlmsg_flags & NLM_F_DUMP_INTR) != 0;
      if (head.nlmsg_type == NLMSG_DONE) return messages;
      if (head.nlmsg_type == NLMSG_ERROR) {
        errno = -Read<int>(body);
        return std::nullopt;
      }
      messages.emplace_back(body);
      Skip(rest, head.nlmsg_len);
    }
  } while (dump);
  return messages;
}

}  // namespace metaroce::netlink
