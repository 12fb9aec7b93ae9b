#ifndef METAROCE_LIB_ADAPTERS_RDMACM_DEVICE_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_DEVICE_H_

#include <infiniband/verbs.h>

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

#include "base/net/socket_address.h"

namespace metaroce::cm {

// What Debian maps a host's own name to. A wildcard listens there too, for all of 127.0.0.0/8: no
// socket can take that subnet alone.
inline constexpr IpAddress kOwnNameHost = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, 127, 0, 1, 1};

// The process's one verbs context, and the choice of a plane for each connection.
class Device {
 public:
  static constexpr uint8_t kPort = 1;

  struct Plane {
    SocketAddress address;
    uint8_t gid_index = 0;
  };

  // Null, with errno set, if there is none.
  static std::unique_ptr<Device> Open();

  explicit Device(ibv_context* context) : context_(context) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

  ibv_context* context() const { return context_; }
  ibv_pd* default_pd() const { return default_pd_; }
  ibv_mtu mtu() const { return mtu_; }
  uint8_t max_responder_resources() const { return max_responder_resources_; }
  uint8_t max_initiator_depth() const { return max_initiator_depth_; }
  const std::vector<Plane>& planes() const { return planes_; }
  bool loopback_only() const;

  // The plane that has this host, if any.
  const Plane* Find(const IpAddress& host) const;
  // Whether it is a plane's, or stands for one: as another address of its interface, or one on
  // `lo`.
  bool Serves(const IpAddress& host) const;
  // The plane for a connection from this local host. For one on `lo`, that is the nearest to
  // `peer`.
  const Plane& PlaneOf(const IpAddress& host, const IpAddress& peer) const;

  // Where a wildcard listens: on the hosts of those families that it serves, and on loopback.
  std::vector<SocketAddress> WildcardHosts(bool ipv4, bool ipv6) const;

  // Fills in the host of a wildcard `source`, and checks that there is a route from it. Returns 0,
  // ENODEV if no plane could serve, or the error from routing.
  int Route(const SocketAddress& destination, SocketAddress& source) const;

 private:
  int Describe();
  void FindOtherHosts();
  const Plane* Nearest(const SocketAddress& destination) const;

  ibv_context* context_;
  ibv_pd* default_pd_ = nullptr;
  ibv_mtu mtu_ = IBV_MTU_1024;
  uint8_t max_responder_resources_ = 0;
  uint8_t max_initiator_depth_ = 0;
  std::vector<Plane> planes_;
  // Those that it serves beside the planes' own, each with its plane, or null if it is on `lo`.
  std::map<IpAddress, const Plane*> other_hosts_;
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_DEVICE_H_
