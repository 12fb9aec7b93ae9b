// The descriptors that the provider can do without: further source ports and receive sockets.
//
// They live in the highest quarter of the numbers under RLIMIT_NOFILE. The kernel's table then does
// the accounting, for every copy of this library in the process, after fork(), and as the limit
// changes. It also leaves the low numbers to programs that use select().
//
// A holder may have as many as remain spare. So n busy holders each settle near 1 / (n + 1) of the
// quarter, and one that comes later finds some at once. A program that reaches into the quarter
// lessens what is spare, and the last free descriptors are always its own.

#ifndef METAROCE_PROVIDERS_UDP_DESCRIPTOR_SHARE_H_
#define METAROCE_PROVIDERS_UDP_DESCRIPTOR_SHARE_H_

#include <chrono>
#include <cstddef>

#include "base/unique_fd.h"
#include "metaroce/time.h"

namespace metaroce::udp {

// How often a holder asks ExcessOf(), and looks for what has been idle since it last asked. An ICMP
// error for an idle socket has come by then.
inline constexpr Duration kShareInterval = std::chrono::seconds(1);

// Has the kernel grow its table now. With threads that takes milliseconds, too long for a send.
void PrepareShare(const UniqueFd& any);

bool MayHoldAnother(size_t held);
// How many to give back. It is none up to twice what is spare, so that holders come to rest.
size_t ExcessOf(size_t held);

// The same open file under a number of the share, or none if there is no room.
UniqueFd MoveToShare(UniqueFd fd);

}  // namespace metaroce::udp

#endif  // METAROCE_PROVIDERS_UDP_DESCRIPTOR_SHARE_H_
