#include "bench/cable/taps.h"

#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <vector>

#include "base/clock.h"
#include "base/net/wait.h"
#include "base/status.h"

namespace metaroce::bench {
namespace {

constexpr size_t kLargestFrame = 65536;
// So that a flood in one direction does not hold up the other.
constexpr int kFramesPerTurn = 256;

absl::Status TakeTurn(Cable& cable, Cable::Direction direction, const UniqueFd& from,
                      const UniqueFd& to, std::span<std::byte> buffer) {
  for (int i = 0; i < kFramesPerTurn; ++i) {
    const ssize_t size = read(from.get(), buffer.data(), buffer.size());
    if (size < 0 && errno == EAGAIN) break;
    if (size < 0) return absl::ErrnoToStatus(errno, "cannot read from a tap");
    cable.Send(direction, Now(), buffer.first(size));
  }
  cable.Deliver(direction, Now(), [&](std::span<const std::byte> frame) {
    // A tap that is down refuses the frame, which is then lost as on any cable.
    [[maybe_unused]] const ssize_t written = write(to.get(), frame.data(), frame.size());
  });
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<UniqueFd> OpenTap(const std::string& name_space, const std::string& name) {
  const UniqueFd place(open(("/run/netns/" + name_space).c_str(), O_RDONLY | O_CLOEXEC));
  if (!place.valid() || setns(place.get(), CLONE_NEWNET) != 0) {
    return absl::ErrnoToStatus(errno, "cannot enter the network namespace " + name_space);
  }
  UniqueFd tap(open("/dev/net/tun", O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!tap.valid()) return absl::ErrnoToStatus(errno, "cannot open /dev/net/tun");
  ifreq request = {};
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  if (ioctl(tap.get(), TUNSETIFF, &request) != 0) {
    return absl::ErrnoToStatus(errno, "cannot make the tap " + name + " in " + name_space);
  }
  return tap;
}

absl::Status Carry(Cable& cable, const UniqueFd& first, const UniqueFd& second, Duration duration) {
  std::vector<std::byte> buffer(kLargestFrame);
  std::array<pollfd, 2> taps = {{{first.get(), POLLIN, 0}, {second.get(), POLLIN, 0}}};
  for (const Time end = Now() + duration; Now() < end;) {
    METAROCE_RETURN_IF_ERROR(TakeTurn(cable, Cable::Direction::kUp, first, second, buffer));
    METAROCE_RETURN_IF_ERROR(TakeTurn(cable, Cable::Direction::kDown, second, first, buffer));
    WaitForEvents(taps, std::max(std::min(cable.next_arrival(), end) - Now(), Duration::zero()));
  }
  return absl::OkStatus();
}

}  // namespace metaroce::bench
