// Three hosts under PSP, on a network that loses, delays, alters, redirects and replays packets as
// the input says, while the hosts restart and their associations run out. No nonce may repeat, and
// no message arrive twice, damaged, at another host or from another sender. A sound network must
// then work again.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <set>
#include <utility>

#include "tests/fuzz/target.h"
#include "tests/support/psp_network.h"

namespace metaroce::fuzz {
namespace {

using namespace std::chrono_literals;
using test::PspNetwork;

constexpr size_t kHosts = 3;

class Script {
 public:
  explicit Script(Input in) : in_(in) {
    for (size_t host = 0; host < kHosts; ++host) Start(host);
  }

  void Play() {
    while (!in_.empty()) Step();
    net_.DeliverAll();
    for (size_t from = 0; from < kHosts; ++from) FUZZ_CHECK(Recovers(from, (from + 1) % kHosts));
    FUZZ_CHECK(net_.repeated_nonces == 0 && net_.damaged == 0);
    std::set<uint64_t> arrived;
    for (const PspNetwork::Arrival& arrival : net_.arrivals) {
      FUZZ_CHECK(arrival.message / kHosts % kHosts == arrival.at);
      FUZZ_CHECK(arrived.insert(arrival.message).second &&
                 arrival.message % kHosts == arrival.from);
    }
  }

 private:
  void Start(size_t host) {
    const char* const keys = in_.Pick({"a", "a", "ba", "ac"});
    net_.Start(host, keys, in_.Pick<uint64_t>({kPspLifetime, 4, 30}));
  }

  uint64_t Send(size_t from, size_t to, uint8_t plane) {
    const uint64_t message = (++sent_ * kHosts + to) * kHosts + from;
    net_.Send(from, to, message, plane);
    return message;
  }

  void Step() {
    const uint32_t action = in_.Below(32);
    if (action < 10) {
      const size_t from = in_.Below(kHosts);
      const size_t to = in_.Below(kHosts);
      Send(from, to, in_.Below(PspNetwork::kPlanes));
    } else if (action < 20 && !net_.in_flight.empty()) {
      const auto chosen =
          net_.in_flight.begin() + in_.Below(std::min<size_t>(net_.in_flight.size(), 8));
      PspNetwork::Packet packet = std::move(*chosen);
      net_.in_flight.erase(chosen);
      if (!in_.OneIn(8)) Deliver(std::move(packet));
    } else if (action < 25 && !net_.recorded.empty()) {
      Deliver(net_.recorded[in_.Any<uint16_t>() % net_.recorded.size()]);
    } else if (action < 28) {
      net_.DeliverAll();
    } else if (action < 31) {
      net_.Pass(in_.Pick<Duration>({1ms, 5ms, 5ms, 20ms, 300ms, 2s, 70s, 200s}));
    } else {
      Start(in_.Below(kHosts));
    }
  }

  void Deliver(PspNetwork::Packet packet) {
    if (in_.OneIn(6)) packet.to = in_.Below(kHosts);
    if (in_.OneIn(6)) packet.from = in_.Below(kHosts + 1);
    if (in_.OneIn(8)) packet.plane ^= 1;
    if (in_.OneIn(8)) {
      std::byte& byte = packet.bytes[in_.Below(packet.bytes.size())];
      byte ^= in_.Any<std::byte>();
    }
    if (in_.OneIn(16)) packet.bytes.resize(in_.Below(256));
    net_.Deliver(std::move(packet));
  }

  bool Recovers(size_t from, size_t to) {
    for (int tries = 0; tries < 12; ++tries) {
      const PspNetwork::Arrival wanted = {Send(from, to, 0), from, to};
      net_.DeliverAll();
      if (std::ranges::count(net_.arrivals, wanted) > 0) return true;
      net_.Pass(100ms);
    }
    return false;
  }

  Input in_;
  PspNetwork net_;
  uint64_t sent_ = 0;
};

}  // namespace
}  // namespace metaroce::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  metaroce::fuzz::Script(metaroce::fuzz::Input({data, size})).Play();
  return 0;
}
