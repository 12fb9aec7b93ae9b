#include "providers/dpdk/address_resolution.h"

#include <netinet/in.h>

#include <algorithm>

namespace metaroce::dpdk {
namespace {

constexpr MacAddress kBroadcast = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff};

constexpr size_t kArpBytes = 28;
// The kinds and lengths of the addresses: Ethernet and IPv4.
constexpr uint32_t kArpKinds = 1U << 16 | kEtherTypeIpv4;
constexpr uint16_t kArpLengths = 6 << 8 | 4;
constexpr uint16_t kArpRequest = 1;
constexpr uint16_t kArpReply = 2;

constexpr uint8_t kSolicitation = 135;
constexpr uint8_t kAdvertisement = 136;
constexpr uint8_t kSourceMacOption = 1;
constexpr uint8_t kTargetMacOption = 2;
constexpr uint32_t kSolicitedFlag = 1U << 30;
constexpr uint32_t kOverrideFlag = 1U << 29;
// A message that has crossed a router has less.
constexpr uint8_t kOnLinkHopLimit = 255;
constexpr size_t kDiscoveryBytes = 24;
constexpr size_t kOptionUnit = 8;
constexpr size_t kIpv6AddressesOffset = 8;
constexpr IpAddress kAllNodes = {0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};

size_t WriteArp(uint16_t operation, const Station& self, const Station& other, std::byte* frame) {
  std::fill_n(frame, kMinFrameBytes, std::byte{0});
  HeaderWriter out(frame);
  out.PutEthernet(operation == kArpRequest ? kBroadcast : other.mac, self.mac, kEtherTypeArp);
  out.Put<uint32_t>(kArpKinds);
  out.Put<uint16_t>(kArpLengths);
  out.Put<uint16_t>(operation);
  out.PutBytes(self.mac);
  out.PutIpv4(self.ip);
  out.PutBytes(other.mac);
  out.PutIpv4(other.ip);
  return kMinFrameBytes;
}

std::optional<Resolution> ReadArp(std::span<const std::byte> packet) {
  if (packet.size() < kArpBytes) return std::nullopt;
  HeaderReader in(packet.data());
  if (in.Get<uint32_t>() != kArpKinds || in.Get<uint16_t>() != kArpLengths) return std::nullopt;
  const auto operation = in.Get<uint16_t>();
  if (operation != kArpRequest && operation != kArpReply) return std::nullopt;
  Resolution message = {.request = operation == kArpRequest};
  message.sender = {in.GetMac(), in.GetIpv4()};
  in.Skip(sizeof(MacAddress));
  message.target = in.GetIpv4();
  return message;
}

Station Group(const IpAddress& ip) { return {{0x33, 0x33, ip[12], ip[13], ip[14], ip[15]}, ip}; }

uint16_t Icmpv6Sum(const std::byte* packet, size_t length) {
  return OnesSum({packet + kIpv6AddressesOffset, packet + kIpv6HeaderBytes + length},
                 IPPROTO_ICMPV6 + length);
}

size_t WriteDiscovery(uint8_t type, uint32_t flags, const Station& self, const Station& to,
                      const IpAddress& target, std::byte* frame) {
  constexpr size_t kLength = kDiscoveryBytes + kOptionUnit;
  HeaderWriter out(frame);
  out.PutEthernet(to.mac, self.mac, kEtherTypeIpv6);
  PutIpv6Header(out, self.ip, to.ip, 0, kLength, IPPROTO_ICMPV6, kOnLinkHopLimit);
  out.Put<uint8_t>(type);
  out.Put<uint8_t>(0);
  HeaderWriter checksum = out;
  out.Put<uint16_t>(0);
  out.Put<uint32_t>(flags);
  out.PutBytes(target);
  out.Put<uint8_t>(type == kSolicitation ? kSourceMacOption : kTargetMacOption);
  out.Put<uint8_t>(1);
  out.PutBytes(self.mac);
  checksum.Put<uint16_t>(~Icmpv6Sum(frame + kEthernetHeaderBytes, kLength));
  return out.position() - frame;
}

// Returns whether the options are well formed. `mac` is left alone if none is of that type.
bool ReadMacOption(std::span<const std::byte> options, uint8_t type, MacAddress& mac) {
  while (options.size() >= kOptionUnit) {
    HeaderReader in(options.data());
    const bool wanted = in.Get<uint8_t>() == type;
    const size_t size = in.Get<uint8_t>() * kOptionUnit;
    if (size == 0 || size > options.size()) return false;
    if (wanted) mac = in.GetMac();
    options = options.subspan(size);
  }
  return options.empty();
}

std::optional<Resolution> ReadDiscovery(std::span<const std::byte> packet, MacAddress mac) {
  if (packet.size() < kIpv6HeaderBytes + kDiscoveryBytes) return std::nullopt;
  HeaderReader in(packet.data());
  const uint32_t version = in.Get<uint32_t>() >> 28;
  const size_t length = in.Get<uint16_t>();
  if (version != 6 || length < kDiscoveryBytes || kIpv6HeaderBytes + length > packet.size() ||
      in.Get<uint8_t>() != IPPROTO_ICMPV6 || in.Get<uint8_t>() != kOnLinkHopLimit) {
    return std::nullopt;
  }
  const IpAddress source = in.GetIpv6();
  const IpAddress destination = in.GetIpv6();
  const auto type = in.Get<uint8_t>();
  const auto code = in.Get<uint8_t>();
  in.Skip(2 + 4);
  const IpAddress target = in.GetIpv6();
  const bool request = type == kSolicitation;
  if ((!request && type != kAdvertisement) || code != 0 || IsIpv4(source) || IsIpv4(target) ||
      Icmpv6Sum(packet.data(), length) != 0xffff ||
      !ReadMacOption({in.position(), length - kDiscoveryBytes},
                     request ? kSourceMacOption : kTargetMacOption, mac)) {
    return std::nullopt;
  }
  return request ? Resolution{true, {mac, source}, target}
                 : Resolution{false, {mac, target}, destination};
}

}  // namespace

Station SolicitedNodes(const IpAddress& ip) {
  return Group({0xff, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 0xff, ip[13], ip[14], ip[15]});
}

size_t WriteRequest(const Station& self, const IpAddress& wanted, std::byte* frame) {
  if (IsIpv4(self.ip)) return WriteArp(kArpRequest, self, {.ip = wanted}, frame);
  return WriteDiscovery(kSolicitation, 0, self, SolicitedNodes(wanted), wanted, frame);
}

size_t WriteReply(const Station& self, const Station& asker, std::byte* frame) {
  if (IsIpv4(self.ip)) return WriteArp(kArpReply, self, asker, frame);
  if (asker.ip == kAnyIpv6) {
    return WriteDiscovery(kAdvertisement, kOverrideFlag, self, Group(kAllNodes), self.ip, frame);
  }
  return WriteDiscovery(kAdvertisement, kSolicitedFlag | kOverrideFlag, self, asker, self.ip,
                        frame);
}

std::optional<Resolution> ReadResolution(std::span<const std::byte> frame) {
  if (frame.size() < kEthernetHeaderBytes) return std::nullopt;
  HeaderReader in(frame.data() + sizeof(MacAddress));
  const MacAddress from = in.GetMac();
  const auto type = in.Get<uint16_t>();
  std::optional<Resolution> message;
  if (type == kEtherTypeArp) message = ReadArp(frame.subspan(kEthernetHeaderBytes));
  if (type == kEtherTypeIpv6) message = ReadDiscovery(frame.subspan(kEthernetHeaderBytes), from);
  return message && IsStation(message->sender.mac) ? message : std::nullopt;
}

}  // namespace metaroce::dpdk
