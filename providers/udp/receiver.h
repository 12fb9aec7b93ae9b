#ifndef METAROCE_PROVIDERS_UDP_RECEIVER_H_
#define METAROCE_PROVIDERS_UDP_RECEIVER_H_

#include <netinet/in.h>
#include <sys/socket.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/net/socket_address.h"
#include "metaroce/provider.h"
#include "providers/udp/planes.h"

namespace metaroce::udp {

// Reads a shard's sockets with one system call a burst, and splits what the kernel coalesced.
class Receiver {
 public:
  // `port` is the shard's UDP port. The planes must outlive it.
  Receiver(uint32_t port, std::span<const Plane> planes);
  Receiver(const Receiver&) = delete;
  Receiver& operator=(const Receiver&) = delete;

  // As Provider::Receive().
  std::span<const Datagram> Receive(int fd);

  // How many datagrams came on an interface other than their plane's. It is known only with several
  // planes, since asking costs each message some time.
  uint64_t misdirected() const { return misdirected_; }
  // The last of them that shows a fault, with interface 0 if none does.
  struct Misdirection {
    uint32_t interface = 0;
    IpAddress source = {};
  };
  const Misdirection& misdirection(size_t plane) const { return misdirections_[plane]; }
  bool has_misdirection() const { return has_misdirection_; }

 private:
  static constexpr size_t kSlots = 16;
  // The destination, the traffic class and the segment size.
  static constexpr size_t kControlBytes =
      CMSG_SPACE(sizeof(in6_pktinfo)) + 2 * CMSG_SPACE(sizeof(int));

  // What the kernel fills in for one message.
  struct Slot {
    alignas(cmsghdr) std::array<std::byte, kControlBytes> control;
    iovec buffer;
    RawAddress source;
  };

  size_t Read(int fd);
  void Rearm(size_t slot);
  void Split(size_t slot);
  std::optional<uint8_t> FindPlane(const IpAddress& destination, uint32_t interface) const;

  uint32_t port_;
  std::span<const Plane> planes_;
  bool was_empty_ = true;
  uint64_t misdirected_ = 0;
  std::unique_ptr<std::byte[]> memory_;
  std::vector<Datagram> burst_;
  std::array<mmsghdr, kSlots> messages_ = {};
  std::array<Slot, kSlots> slots_ = {};
  bool has_misdirection_ = false;
  // Since the plane's last message on its own interface.
  std::array<size_t, kMaxPlanes> misdirected_bytes_ = {};
  std::array<Misdirection, kMaxPlanes> misdirections_ = {};
};

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_RECEIVER_H_
