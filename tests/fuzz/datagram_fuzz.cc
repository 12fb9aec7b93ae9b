// Two datagram QPs, and a network that drops, delays and perhaps rewrites packets as the input
// says. Every post must complete once, in order, and no byte outside a receive may change. Unless
// packets were rewritten, what arrives must be what was sent, in order and at most once. Under
// PSP that holds even so, and with an intruder who replays them.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "metaroce/metaroce.h"
#include "metaroce/sim.h"
#include "tests/fuzz/intruder.h"
#include "tests/fuzz/seal.h"
#include "tests/fuzz/target.h"

namespace metaroce::fuzz {
namespace {

using namespace std::chrono_literals;

constexpr size_t kSlots = 16;
constexpr size_t kSlotBytes = 512;
constexpr auto kUntouched = std::byte{0xff};

// A message's bytes all follow from its number, which is its immediate.
std::byte ByteOf(uint64_t number) { return static_cast<std::byte>(number % 255); }

class End {
 public:
  End(Input& in, SimNetwork& network, const Config& config)
      : in_(in),
        device_(network.AddDevice(config).value()),
        qp_(domain_.CreateDatagramQueuePair(cq_, {.send_depth = 200}).value()) {
    qp_.Accept(0);
  }

  DatagramQueuePair& qp() { return qp_; }

  void SendTo(const End& peer) {
    for (int count = in_.Pick({1, 1, 3, 40}); count > 0 && qp_.send_room() > 0; --count) {
      std::vector data(in_.Pick<size_t>({8, 0, 1, 255, 300}), ByteOf(posted_));
      Destination to = {.host = peer.device_.endpoints()[0].host, .qp_number = peer.qp_.number()};
      if (in_.OneIn(16)) to.qp_number ^= 1;
      if (in_.OneIn(16)) to.q_key = 1;
      const RequestOptions options = {.id = posted_,
                                      .immediate = posted_,
                                      .inline_data = !in_.OneIn(200),
                                      .defer_errors = true};
      FUZZ_CHECK(qp_.Send(LocalBuffer{data.data(), data.size()}, to, options).ok());
      ++posted_;
    }
  }

  void PostReceives() {
    while (receives_.size() < kSlots && !in_.OneIn(8)) {
      const size_t slot = next_slot_++ % kSlots;
      receives_.push_back(region_.Slice(slot * kSlotBytes, in_.Pick<size_t>({400, 400, 48, 39})));
      FUZZ_CHECK(qp_.Receive(receives_.back()).ok());
    }
  }

  void Poll(bool trusts_network) {
    for (Completion done; cq_.Poll({&done, 1}).value() == 1;) {
      if (done.operation == Operation::kSend) {
        FUZZ_CHECK(done.id == completed_++);
      } else {
        CheckReceive(done, trusts_network);
      }
    }
  }

  bool sends_are_done() const { return completed_ == posted_; }
  bool is_untouched() const {
    return receives_.empty() && std::ranges::count(memory_, kUntouched) == std::ssize(memory_);
  }

 private:
  void CheckReceive(const Completion& done, bool trusts_network) {
    FUZZ_CHECK(!receives_.empty() && done.bytes <= receives_.front().size);
    const std::span<std::byte> bytes(receives_.front().data, done.bytes);
    receives_.pop_front();
    if (done.ok() && trusts_network) {
      FUZZ_CHECK(done.immediate && *done.immediate >= least_next_);
      least_next_ = *done.immediate + 1;
      for (const std::byte byte : bytes.subspan(kGrhBytes))
        FUZZ_CHECK(byte == ByteOf(*done.immediate));
    }
    std::ranges::fill(bytes, kUntouched);
  }

  Input& in_;
  Device device_;
  ProtectionDomain domain_ = device_.CreateProtectionDomain();
  CompletionQueue cq_ = device_.CreateCompletionQueue().value();
  std::vector<std::byte> memory_ = std::vector(kSlots * kSlotBytes, kUntouched);
  MemoryRegion region_ = domain_.Register(memory_).value();
  DatagramQueuePair qp_;
  std::deque<LocalBuffer> receives_;
  size_t next_slot_ = 0;
  uint32_t posted_ = 0;
  uint32_t completed_ = 0;
  uint32_t least_next_ = 0;
};

void Rewrite(Input& in, std::span<std::byte> pdu) {
  std::vector<std::byte> bytes(pdu.begin(), pdu.end() - wire::kMcrcBytes);
  std::byte& chosen = bytes[in.Below(std::min<size_t>(bytes.size(), 40))];
  chosen = static_cast<std::byte>(in.Near(static_cast<uint8_t>(chosen)));
  std::ranges::copy(Sealed(bytes), pdu.begin());
}

void Play(Input in) {
  SimNetwork network;
  const bool rewrites = in.OneIn(2);
  const Config config = {.psp_key_file = PickKeyFile(in),
                         .transport = {.resend_datagrams = !in.OneIn(8)}};
  const bool keyed = !config.psp_key_file.empty();
  const bool trusts_network = keyed || !rewrites;
  std::array ends = {End(in, network, config), End(in, network, config)};
  Intruder intruder(in, network);
  network.SetTap([&](SimPacket& packet) {
    if (keyed) intruder.Record(packet.datagram);
    if (!in.OneIn(4)) return;
    packet.drop = in.OneIn(2);
    packet.extra_delay = in.Pick<Duration>({0us, 20us, 3ms, 400ms});
    if (rewrites) Rewrite(in, packet.datagram.bytes);
  });
  while (!in.empty()) {
    const size_t side = in.Below(2);
    End& end = ends[side];
    if (in.OneIn(2)) end.PostReceives();
    if (!in.OneIn(4)) end.SendTo(ends[1 - side]);
    if (in.OneIn(8)) end.qp().ResumeSending();
    if (keyed && in.OneIn(2)) intruder.Replay();
    if (in.OneIn(250)) end.qp().Abort();
    network.RunFor(in.Pick<Duration>({15us, 15us, 0us, 3ms, 3ms, 120ms, 1100ms, 11s}));
    end.Poll(trusts_network);
  }
  network.RunFor(5s);
  for (End& end : ends) {
    end.Poll(trusts_network);
    FUZZ_CHECK(end.sends_are_done());
    end.qp().Abort();
    end.Poll(trusts_network);
    FUZZ_CHECK(end.is_untouched());
  }
}

}  // namespace
}  // namespace metaroce::fuzz

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  metaroce::fuzz::Play(metaroce::fuzz::Input({data, size}));
  return 0;
}
