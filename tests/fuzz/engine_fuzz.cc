// A live engine between a program and a peer, both played from the input. It is a script: a few
// bytes choose the settings, and then each step is one byte for an action and more for its details.
//
// Arena checks which memory changes, Ledger what completes, and Peer what is sent. Under PSP, an
// intruder also replays and alters their packets.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>

#include "base/random.h"
#include "metaroce/sim.h"
#include "tests/fuzz/intruder.h"
#include "tests/fuzz/peer.h"
#include "tests/fuzz/program.h"
#include "tests/fuzz/target.h"

namespace metaroce::fuzz {
namespace {

using namespace std::chrono_literals;

SimOptions PickNetwork(Input& in) {
  // The second start is just before timestamps wrap.
  return {.planes = in.Pick<size_t>({1, 2, 4}),
          .link_gbps = in.Pick({100.0, 100.0, 1.0}),
          .max_pdu = in.Pick<size_t>({2048, 2048, 400, 500}),
          .joined_planes = true,
          .hide_link_rates = in.OneIn(2),
          .start = Time(in.Pick<Duration>({1s, Duration(uint64_t{1} << 32) - 200us}))};
}

struct World {
  explicit World(Input& input)
      : in(input),
        network(PickNetwork(in)),
        key_file(PickKeyFile(in)),
        program(in, network, key_file),
        peer(in, network, program.arena(), !key_file.empty()),
        intruder(in, network) {
    if (!key_file.empty())
      network.SetTap([this](SimPacket& sent) { intruder.Record(sent.datagram); });
  }
  World(const World&) = delete;
  World& operator=(const World&) = delete;
  ~World() { network.SetTap(nullptr); }

  void Pass(Duration duration) {
    network.RunFor(duration);
    peer.Listen();
  }

  // Without this most of a script would be spent on a failed QP.
  void Mend() {
    if (!program.troubled()) return;
    program.Reset();
    program.Connect(peer);
  }

  void SetCarrier() {
    const SimLinks link = {.plane = in.Below(program.planes()), .host = 0};
    FUZZ_CHECK(network.ChangeLinks(link, {.carrier = !in.OneIn(3)}).ok());
  }

  Input& in;
  SimNetwork network;
  std::string key_file;
  Program program;
  Peer peer;
  Intruder intruder;
};

struct Action {
  uint32_t weight;
  void (*take)(World&);
};

constexpr std::array kActions = {
    Action{45, [](World& w) { w.peer.SendMessage(); }},
    Action{18, [](World& w) { w.peer.SendResponse(); }},
    Action{22, [](World& w) { w.peer.SendLate(); }},
    Action{20, [](World& w) { w.peer.SendAck(); }},
    Action{20, [](World& w) { w.peer.SendAcks(); }},
    Action{5, [](World& w) { w.peer.SendRnrCancel(); }},
    Action{5, [](World& w) { w.peer.SendEcho(); }},
    Action{2, [](World& w) { w.peer.SendRaw(); }},
    Action{41, [](World& w) { w.program.PostRequest(); }},
    Action{28, [](World& w) { w.program.PostReceives(); }},
    Action{4, [](World& w) { w.program.Ping(); }},
    Action{4, [](World& w) { w.peer.SendHello(); }},
    Action{10, [](World& w) { w.program.Poll(); }},
    Action{3, [](World& w) { w.program.ToggleRegion(); }},
    Action{3, [](World& w) { w.program.ToggleTag(); }},
    Action{2, [](World& w) { w.program.TogglePlane(); }},
    Action{2, [](World& w) { w.SetCarrier(); }},
    Action{1, [](World& w) { w.program.Abort(); }},
    Action{1, [](World& w) { w.program.Reset(); }},
    Action{1, [](World& w) { w.program.Replace(); }},
    Action{2, [](World& w) { w.program.Connect(w.peer); }},
    Action{9, [](World& w) { w.Mend(); }},
    Action{8, [](World& w) { w.Pass(w.in.Pick<Duration>({100us, 1ms, 3ms, 3ms, 12ms, 60ms})); }},
};

constexpr uint32_t TotalWeight() {
  uint32_t total = 0;
  for (const Action& action : kActions) total += action.weight;
  return total;
}
static_assert(TotalWeight() == 256);

const Action& PickAction(Input& in) {
  uint32_t choice = in.Below(TotalWeight());
  const Action* action = kActions.data();
  for (; choice >= action->weight; ++action) choice -= action->weight;
  return *action;
}

void Play(Input in) {
  World world(in);
  world.program.Connect(world.peer);
  while (!in.empty()) {
    PickAction(in).take(world);
    if (!world.key_file.empty() && in.OneIn(4)) world.intruder.Replay();
    // Otherwise the next step's packets arrive in the same burst, or cross these on the way.
    if (!in.OneIn(4)) world.Pass(12us);
    world.program.arena().Check();
  }
  world.Pass(100us);
  world.program.Finish();
  // Nothing may complete or land from here on.
  world.Pass(1ms);
  world.program.Poll();
}

}  // namespace
}  // namespace metaroce::fuzz

// libFuzzer's own mutator, which the seeded test neither has nor needs.
extern "C" [[gnu::weak]] size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// Changing a few bytes seldom lengthens a script, so now and then it gets a whole new ending.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  metaroce::Random random(seed);
  if (!random.Chance(0.3)) return LLVMFuzzerMutate(data, size, max_size);
  const size_t kept = random.Below(size + 1);
  const size_t end = std::min<size_t>(max_size, kept + 1 + random.Below(1024));
  for (size_t i = kept; i < end; ++i) data[i] = random.Chance(0.3) ? 0 : random.Next();
  return end;
}

int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  metaroce::fuzz::Play(metaroce::fuzz::Input({data, size}));
  return 0;
}
