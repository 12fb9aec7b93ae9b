#include "providers/udp/descriptor_share.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/select.h>

#include <algorithm>
#include <array>
#include <climits>
#include <span>

#include "base/net/wait.h"

namespace metaroce::udp {
namespace {

// From this limit on, a quarter is more than 256 devices use, while a table that reached up to it
// would take megabytes. The share then starts right above select()'s numbers.
constexpr int kAmpleLimit = 1 << 17;
constexpr int kMostReserved = 128;

struct Share {
  int first;
  int end;
  // How many must stay free in it or just below it, for the program.
  int reserved;
};

Share FindShare() {
  rlimit limit = {};
  getrlimit(RLIMIT_NOFILE, &limit);
  const auto end = static_cast<int>(std::min<rlim_t>(limit.rlim_cur, INT_MAX));
  return {end < kAmpleLimit ? end - end / 4 : FD_SETSIZE, end, std::min(end / 8, kMostReserved)};
}

// It may stop counting at `enough`, and starts at the end, where the free numbers are.
int CountFree(int first, int end, int enough) {
  std::array<pollfd, 256> room;
  int count = 0;
  while (end > first && count < enough) {
    const auto entries = std::span(room).first(std::min<size_t>(room.size(), end - first));
    for (pollfd& entry : entries) entry = {--end, 0, 0};
    // A signal ends the call only if no entry has an event, and so none is free.
    if (WaitForEvents(entries, Duration::zero()) <= 0) continue;
    count += static_cast<int>(std::ranges::count(entries, POLLNVAL, &pollfd::revents));
  }
  return count;
}

// Negative if the program is short of descriptors.
int CountSpare(int enough) {
  const Share share = FindShare();
  const int lacking =
      share.reserved - CountFree(share.first - share.reserved, share.first, share.reserved);
  return CountFree(share.first, share.end, enough + lacking) - lacking;
}

UniqueFd CopyToShare(const UniqueFd& fd) {
  const int first = FindShare().first;
  return UniqueFd::CloseOnFork([&] { return fcntl(fd.get(), F_DUPFD_CLOEXEC, first); });
}

}  // namespace

void PrepareShare(const UniqueFd& any) { CopyToShare(any); }

bool MayHoldAnother(size_t held) {
  const auto count = static_cast<int>(held);
  return count < CountSpare(count + 1);
}

size_t ExcessOf(size_t held) {
  const auto count = static_cast<int>(held);
  const int spare = CountSpare(count);
  if (count <= 2 * spare) return 0;
  // Each that is given back is one more spare.
  return std::min(count, std::max((count - spare) / 2, -spare));
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the low number is to be closed.
UniqueFd MoveToShare(UniqueFd fd) { return CopyToShare(fd); }

}  // namespace metaroce::udp
