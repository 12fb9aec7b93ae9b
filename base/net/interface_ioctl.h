// Questions to the kernel about one interface, by its index. They are asked in the network
// namespace of `socket`, which need not be the calling thread's, nor the one that /sys shows.

#ifndef METAROCE_BASE_NET_INTERFACE_IOCTL_H_
#define METAROCE_BASE_NET_INTERFACE_IOCTL_H_

#include <linux/sockios.h>
#include <net/if.h>
#include <sys/ioctl.h>

#include <cstdint>
#include <span>

#include "base/unique_fd.h"

namespace metaroce {

// `data`, if there is any, is what the request points to.
inline bool AskInterface(const UniqueFd& socket, uint32_t interface, uint32_t request,
                         ifreq& answer, void* data = nullptr) {
  answer.ifr_ifindex = static_cast<int>(interface);
  if (ioctl(socket.get(), SIOCGIFNAME, &answer) != 0) return false;
  answer.ifr_data = static_cast<char*>(data);
  return ioctl(socket.get(), request, &answer) == 0;
}

// Whether it is up and has a carrier, as of at most a second ago. This never waits.
inline bool IsRunning(const UniqueFd& socket, uint32_t interface) {
  ifreq answer = {};
  return AskInterface(socket, interface, SIOCGIFFLAGS, answer) &&
         (answer.ifr_flags & IFF_RUNNING) != 0;
}

// The request and its answer are words, because their structures end in an array of any length,
// which C++ cannot declare. This may wait for the kernel's lock on the network's configuration, and
// for the NIC's firmware.
inline bool AskEthtool(const UniqueFd& socket, uint32_t interface, std::span<uint32_t> words) {
  ifreq answer = {};
  return AskInterface(socket, interface, SIOCETHTOOL, answer, words.data());
}

}  // namespace metaroce

#endif  // METAROCE_BASE_NET_INTERFACE_IOCTL_H_
