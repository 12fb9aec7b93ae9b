#include "tests/simulation/draw_scenario.h"

#include <algorithm>
#include <chrono>

#include "base/net/psp_header.h"
#include "tests/simulation/dice.h"
#include "tests/simulation/erratic.h"
#include "tests/support/key_file.h"
#include "transport/wire/mtu.h"

namespace metaroce::simulation {
namespace {

using std::chrono_literals::operator""us;
using std::chrono_literals::operator""ms;
using std::chrono_literals::operator""s;

// FSNs start at zero, so only a run that sends 65,536 packets on one flow sees them wrap. Such long
// runs are chosen by the seed's number, not at random, so that any range of seeds has some.
constexpr uint64_t kLongRunEvery = 128;
// In this one the messages are of one packet, so that MSNs go all the way round as well.
constexpr uint64_t kLongRunOfSmallMessagesEvery = 4096;
// In the others of these, a single message has that many packets.
constexpr uint64_t kLongMessageEvery = 256;
constexpr uint64_t kAbsenceEvery = 16;
constexpr uint64_t kLongPathEvery = 16;
constexpr uint64_t kShardsEvery = 3;

// A run with only some kinds of fault reaches states that it would not with all of them at once.
double Rate(Dice& dice, std::initializer_list<double> rates) {
  return dice.Chance(0.5) ? 0 : dice.OneOf(rates);
}

SimOptions DrawNetwork(Dice& dice) {
  SimOptions network = {.planes = dice.Spread(1, kMaxPlanes),
                        .link_gbps = dice.OneOf({10.0, 25.0, 100.0, 400.0}),
                        .delay = dice.Spread(1us, 50us),
                        .seed = dice.Next()};
  if (dice.Chance(0.2)) network.queue_bytes = dice.Spread(10'000, 100'000);
  if (dice.Chance(0.3)) network.ecn_bytes = dice.Spread(1000, 50'000);
  if (dice.Chance(0.2)) network.receive_capacity_bytes = dice.Spread(10'000, 200'000);
  if (dice.Chance(0.5)) network.start = Time(Duration(1LL << 32) - dice.Spread(1us, 5ms));
  network.hide_link_rates = dice.Chance(0.3);
  network.reports_closed_ports = dice.Chance(0.4);
  network.burst = dice.OneOf({1, 4, 4, 15, 64});
  network.joined_planes = dice.Chance(0.3);
  if (dice.Chance(0.2)) {
    network.hosts_per_leaf = 1;
    network.spines = dice.Between(1, 4);
    network.spray = dice.Chance(0.5);
  }
  return network;
}

FaultPlan DrawFaults(Dice& dice, size_t planes) {
  FaultPlan faults = {.loss = Rate(dice, {0.001, 0.01, 0.05, 0.2}),
                      .duplicate = Rate(dice, {0.01, 0.05, 0.2}),
                      .reorder = Rate(dice, {0.01, 0.1, 0.5}),
                      .long_delay = Rate(dice, {0.002, 0.02}),
                      .corrupt = Rate(dice, {0.005, 0.05}),
                      .mark = Rate(dice, {0.01, 0.2, 0.9}),
                      .burst = Rate(dice, {0.001, 0.005}),
                      .outage = Rate(dice, {0.0005, 0.002}),
                      .longest_delay = dice.Spread(200us, 20ms),
                      .replays = dice.Chance(0.7)};
  if (planes > 1 && dice.Chance(0.1)) faults.dead_planes = 1U << dice.Below(planes);
  return faults;
}

void DrawWindows(Dice& dice, TransportConfig& config) {
  config.flows = dice.Spread(1, dice.Chance(0.2) ? 256 : 64);
  if (dice.Chance(0.1)) config.receive_flows = dice.Spread(1, 8);
  config.average_window = dice.Spread(1, 64);
  if (dice.Chance(0.5)) config.fwnd_max = dice.Spread(1, 256);
  if (dice.Chance(0.3)) config.initial_qwnd_max = dice.Spread(1, 512);
  config.qwnd_min = std::min<uint32_t>(
      dice.Spread(1, 8), std::min(config.initial_qwnd_max, config.flows * config.fwnd_max));
  config.fast_start_burst = dice.Spread(1, 30);
  if (dice.Chance(0.2)) config.fast_start_idle = dice.Spread(10us, 5ms);
  config.skip_high_rtt = dice.Chance(0.2);
  if (dice.Chance(0.5)) config.max_reads = dice.Spread(1, 16);
  if (dice.Chance(0.5)) config.max_responses = dice.Spread(1, 16);
}

void DrawControl(Dice& dice, TransportConfig& config) {
  config.congestion_control = dice.OneOf<const char*>({"telemetry", "baseline", kErratic});
  config.target_delay = dice.Spread(1us, 200us);
  config.gamma = dice.OneOf({1.0, 1.0, 1.5, 2.0});
  config.omega = dice.Chance(0.3) ? Duration::zero() : dice.Spread(1us, 100us);
  config.fwnd_floor = dice.Spread(0, 8);
}

// Each port reaches the peer's ports of the same group, so the table reads alike from both ends.
Wiring DrawWiring(Dice& dice) {
  const uint32_t group = dice.OneOf({1, 2, 4, 16});
  Wiring wiring = {};
  for (uint32_t port = 0; port < kMaxPlanes; ++port) {
    wiring[port] = ((1U << group) - 1) << (port / group * group);
  }
  return wiring;
}

void DrawRecovery(Dice& dice, TransportConfig& config) {
  config.sack = dice.OneOf({SackMode::kAdaptive, SackMode::kAdaptive, SackMode::kImmediate,
                            SackMode::kDelayed, SackMode::kOff});
  config.resend_by_time = dice.Chance(0.7);
  config.tail_probe = dice.Chance(0.7);
  config.initial_rtt = dice.Spread(10us, 1ms);
  config.min_rto = dice.Spread(50us, 2ms);
  config.max_rto = dice.Spread(5ms, 100ms);
  config.rto_packets = dice.OneOf({0, 1, 1, 4});
  config.entropy_retries = dice.OneOf({0, 0, 1});
  config.port_migration_limit = dice.Between(1, 3);
  config.port_debounce = dice.Spread(10us, 5ms);
  config.probe_interval = dice.Spread(100us, 5ms);
  if (dice.Chance(0.3)) config.ack_delay = Duration::zero();
  config.hrnr_backoff = dice.Spread(40us, 2ms);
  config.brnr_backoff = dice.Spread(40us, 2ms);
}

TransportConfig DrawTransport(Dice& dice, uint32_t mtu) {
  TransportConfig config;
  config.mtu = dice.Chance(0.1) ? std::min(2 * mtu, 8192U) : mtu;
  config.rc_ordering = dice.Chance(0.3);
  if (dice.Chance(0.1)) config.keepalive = dice.Spread(1ms, 50ms);
  DrawWindows(dice, config);
  DrawControl(dice, config);
  DrawRecovery(dice, config);
  return config;
}

void AddTag(Dice& dice, uint8_t number, PairPlan& pair) {
  pair.tag_numbers.push_back(number);
  for (EndPlan& end : pair.ends) {
    TagPlan& tag = end.tags.emplace_back();
    tag.options.send_depth = dice.Spread(1, 128);
    tag.options.receive_depth = dice.Spread(1, 64);
    tag.options.unordered_requests = dice.Chance(0.3);
    // The API refuses the two together.
    tag.options.unordered_receives = !end.transport.rc_ordering && dice.Chance(0.3);
    tag.shared_receives = dice.Chance(0.3);
    tag.receives_ahead = dice.OneOf({0, 1, 4, 16});
    if (number != 0 && dice.Chance(0.2)) tag.created_after = dice.Spread(1us, 2ms);
  }
  for (size_t side = 0; side < 2; ++side) {
    if (dice.Chance(0.5)) continue;
    const FirstMessage first = {static_cast<uint16_t>(-dice.Spread(0, 40)),
                                static_cast<uint16_t>(-dice.Spread(0, 20))};
    pair.ends[side].tags.back().options.first_sent = first;
    if (number != 0) pair.ends[1 - side].tags.back().options.first_received = first;
  }
}

PairPlan DrawPair(Dice& dice, size_t hosts, uint32_t mtu, size_t tags) {
  PairPlan pair;
  pair.ends[0].host = dice.Below(hosts);
  pair.ends[1].host = (pair.ends[0].host + dice.Between(1, hosts - 1)) % hosts;
  for (EndPlan& end : pair.ends) end.transport = DrawTransport(dice, mtu);
  AddTag(dice, 0, pair);
  while (pair.tag_numbers.size() < tags && pair.tag_numbers.back() < 255) {
    AddTag(dice, dice.Spread(pair.tag_numbers.back() + 1, 255), pair);
  }
  return pair;
}

WorkPlan DrawWork(Dice& dice, uint32_t mtu) {
  WorkPlan work = {.requests = static_cast<uint32_t>(dice.Between(20, 150)),
                   .most_packets = mtu > 1024 ? 3U : dice.OneOf({2U, 4U, 12U, 40U}),
                   .most_at_once = dice.OneOf({1U, 4U, 16U, 64U}),
                   .pace = dice.Spread(1us, 100us),
                   .polls_eagerly = dice.Chance(0.7),
                   .shared_receives = static_cast<uint32_t>(dice.Spread(1, 16)),
                   .shared_receive_bytes = dice.Between(8, 4 * mtu),
                   .unsignalled = Rate(dice, {0.2, 0.8}),
                   .fence = Rate(dice, {0.02, 0.2}),
                   .completion_fence = Rate(dice, {0.05, 0.3}),
                   .solicited = Rate(dice, {0.3}),
                   .doomed = Rate(dice, {0.005, 0.03}),
                   .reset = Rate(dice, {0.005, 0.02}),
                   .restart = dice.Chance(0.2) ? 0.01 : 0,
                   .mishap = dice.Chance(0.25) ? 0.02 : 0,
                   .report = Rate(dice, {0.05}),
                   .adjust = Rate(dice, {0.05}),
                   .pause = Rate(dice, {0.005, 0.03}),
                   .late_receives = Rate(dice, {0.02, 0.2}),
                   .ping = Rate(dice, {0.02}),
                   .port_fault = Rate(dice, {0.01, 0.05, 0.2})};
  work.carrier_loss = work.port_fault > 0 && dice.Chance(0.6);
  // A ping takes no slot of a work queue.
  work.tight_cq = work.ping == 0 && !work.polls_eagerly;
  if (work.restart == 0 && dice.Chance(0.25)) work.overlapping_requests = dice.Between(10, 60);
  while (work.operations.empty()) {
    for (const Operation operation : {Operation::kWrite, Operation::kSend, Operation::kRead}) {
      work.operations.insert(work.operations.end(), dice.OneOf({0, 2, 3, 6}), operation);
    }
  }
  for (const Operation operation : {Operation::kFetchAdd, Operation::kCompareSwap}) {
    work.operations.insert(work.operations.end(), dice.Below(3), operation);
  }
  return work;
}

// One flow each way, kept full, with faults light enough for the run to stay short.
void MakeLong(Dice& dice, bool small_messages, Scenario& scenario) {
  scenario.pairs = {DrawPair(dice, scenario.hosts, 256, dice.Between(1, 2))};
  for (EndPlan& end : scenario.pairs[0].ends) {
    end.transport.mtu = 256;
    end.transport.flows = 1;
    end.transport.fwnd_max = dice.Between(64, 256);
    end.transport.initial_qwnd_max = 240;
    end.transport.qwnd_min = 32;
    end.transport.keepalive = Duration::zero();
    for (TagPlan& tag : end.tags) {
      tag.options.send_depth = tag.options.receive_depth = tag.receives_ahead = 32;
    }
  }
  FaultPlan& faults = scenario.faults;
  for (double* rate : {&faults.loss, &faults.duplicate, &faults.reorder, &faults.long_delay,
                       &faults.corrupt, &faults.burst, &faults.outage}) {
    *rate /= 20;
  }
  // No receiver could tell a packet from one that was sent 65,536 FSNs later.
  faults.longest_delay = 200us;
  faults.replays = false;

  WorkPlan& work = scenario.work;
  work.until_fsn_wraps = true;
  work.most_packets = small_messages ? 1 : 120;
  work.most_at_once = 32;
  work.polls_eagerly = false;
  work.shared_receives = 32;
  work.operations.insert(work.operations.end(), 2 * work.operations.size(), Operation::kWrite);
}

// Its receive is posted once its size is known.
void AddLongMessage(Scenario& scenario) {
  scenario.work.long_message = true;
  scenario.work.most_packets = 12;
  scenario.work.operations = {Operation::kWrite, Operation::kSend, Operation::kRead};
  for (EndPlan& end : scenario.pairs[0].ends) {
    for (TagPlan& tag : end.tags) {
      tag.shared_receives = false;
      tag.receives_ahead = 0;
    }
  }
}

// The timers are the defaults, or the run would spend its time on retries.
void AddAbsence(Dice& dice, Scenario& scenario) {
  using Kind = AbsencePlan::Kind;
  constexpr Duration kLapOfTimestamps(1LL << 32);
  scenario.absence = {
      dice.OneOf({Kind::kPaused, Kind::kPaused, Kind::kCutOff, Kind::kCutOff, Kind::kIdle}),
      dice.OneOf<Duration>(
          {1s, kLapOfTimestamps / 2, kLapOfTimestamps, kLapOfTimestamps, 10s, 60s}),
      static_cast<uint32_t>(dice.Chance(0.4) ? 0 : dice.Between(1, scenario.work.requests)),
      dice.Spread(Duration::zero(), 4 * scenario.network.delay)};
  // After exactly one wrap of the clock, a retransmission would seem to repeat its timestamp.
  scenario.absence.length += Duration(1);
  const TransportConfig defaults;
  for (PairPlan& pair : scenario.pairs) {
    for (EndPlan& end : pair.ends) {
      end.transport.flows = std::min(end.transport.flows, 8U);
      end.transport.qwnd_min = std::min(end.transport.qwnd_min, end.transport.flows);
      end.transport.max_rto = defaults.max_rto;
      end.transport.probe_interval = defaults.probe_interval;
      end.transport.hrnr_backoff = defaults.hrnr_backoff;
      end.transport.brnr_backoff = defaults.brnr_backoff;
      end.transport.keepalive *= 100;
    }
  }
}

// As lib/adapters/verbs makes its QPs.
void MakeVerbs(PairPlan& pair) {
  pair.renewal = Renewal::kVerbs;
  for (EndPlan& end : pair.ends) {
    end.transport.rc_ordering = true;
    end.transport.watch_peer = false;
    end.transport.close_grace = 100ms;
    end.transport.keepalive = Duration::zero();
    for (TagPlan& tag : end.tags) {
      tag.options = {.send_depth = tag.options.send_depth,
                     .receive_depth = tag.options.receive_depth,
                     .fails_whole = true};
      tag.created_after = Duration::zero();
    }
  }
}

void DrawConnecting(Dice& dice, const Scenario& scenario, PairPlan& pair) {
  if (scenario.network.joined_planes) {
    pair.ends[0].transport.wiring = pair.ends[1].transport.wiring = DrawWiring(dice);
  }
  const WorkPlan& work = scenario.work;
  if (work.restart == 0 && dice.Chance(0.05)) pair.ends[1].host = pair.ends[0].host;
  // Without our extensions, the protocol cannot cope with a reused QP number or a send that long.
  pair.foreign = work.restart == 0 && !work.long_message && dice.Chance(0.15);
  if (!pair.foreign && dice.Chance(0.3)) pair.renewal = Renewal::kReclaim;
  // Discovery needs the one plane that is known.
  pair.discovers = !pair.foreign && (scenario.faults.dead_planes & 1) == 0 && dice.Chance(0.5);
  pair.names_all_paths = pair.discovers && !scenario.network.joined_planes && dice.Chance(0.2);
  if (pair.discovers && dice.Chance(0.6)) MakeVerbs(pair);
  if (pair.discovers && dice.Chance(0.3)) pair.ends[dice.Below(2)].transport.mtu = 8192;
  for (EndPlan& end : pair.ends) {
    for (TagPlan& tag : end.tags) {
      tag.options.slots_until_polled = work.tight_cq || pair.renewal == Renewal::kVerbs;
    }
  }
}

void DrawShards(Dice& dice, Scenario& scenario) {
  for (uint32_t& shards : scenario.shards) shards = dice.OneOf({1, 2, 2, 3});
  uint32_t& of_responder = scenario.shards[scenario.pairs[0].ends[1].host];
  of_responder = std::max(of_responder, 2U);
  scenario.work.shared_region = scenario.work.restart == 0 && dice.Chance(0.8);
  for (PairPlan& pair : scenario.pairs) {
    pair.to_first_shard = !pair.discovers && dice.Chance(pair.foreign ? 0.8 : 0.3);
    for (EndPlan& end : pair.ends) {
      const uint32_t shards = scenario.shards[end.host];
      const uint32_t own = dice.Below(shards);
      for (TagPlan& tag : end.tags) {
        tag.send_shard = dice.Chance(0.5) ? own : dice.Below(shards);
        tag.receive_shard = dice.Chance(0.5) ? own : dice.Below(shards);
      }
      end.tags[0].send_shard = own;
    }
  }
}

// Links that carry more than `mtu` and less than twice that, which most pairs then fill.
void DrawLinkPayload(Dice& dice, uint32_t mtu, Scenario& scenario) {
  // A hello must pass with all its planes, and a long message fit its buffer.
  constexpr size_t kLongestHello = 332;
  constexpr uint32_t kLeast = 280;
  const uint32_t most = scenario.work.until_fsn_wraps ? kLeast : 2 * mtu - 1;
  scenario.network.max_pdu =
      dice.Between(std::max(mtu + 8, kLeast), most) + wire::kMaxOverheadBytes;
  for (PairPlan& pair : scenario.pairs) {
    pair.link_payload = wire::LargestMtu(scenario.network.max_pdu);
    for (EndPlan& end : pair.ends) {
      if (dice.Chance(0.9)) end.transport.mtu = std::max(end.transport.mtu, 2 * mtu);
    }
  }
  if (scenario.work.until_fsn_wraps || dice.Chance(0.6)) return;
  scenario.faults.narrow_planes = dice.Chance(0.5) ? UINT32_MAX : dice.Next();
  scenario.faults.narrow_pdu = std::max(mtu + wire::kMaxOverheadBytes, kLongestHello);
}

// The links carry the same PDUs as before. PSP refuses a packet that is late by a lap of the FSNs.
void AddPsp(Scenario& scenario) {
  static const test::KeyFile kFile;
  scenario.psp_key_file = kFile.path();
  scenario.network.max_pdu += kPspOverheadBytes;
  scenario.faults.narrow_pdu += kPspOverheadBytes;
  scenario.faults.replays = true;
  if (scenario.work.until_fsn_wraps) scenario.faults.longest_delay = 20ms;
}

}  // namespace

Scenario DrawScenario(uint64_t seed, bool psp) {
  Dice dice(Random(seed).Next());
  Scenario scenario = {.network = DrawNetwork(dice), .hosts = dice.OneOf<size_t>({2, 2, 2, 3})};
  const uint32_t mtu = dice.Chance(0.8) ? 256 : 256U << dice.Between(1, 5);
  for (uint64_t pairs = dice.Spread(1, 4); pairs > 0; --pairs) {
    scenario.pairs.push_back(DrawPair(dice, scenario.hosts, mtu, dice.Spread(1, 5)));
  }
  scenario.faults = DrawFaults(dice, scenario.network.planes);
  scenario.work = DrawWork(dice, mtu);
  if (seed % kLongRunEvery == 0) MakeLong(dice, seed % kLongRunOfSmallMessagesEvery == 0, scenario);
  while (scenario.link_gbps.size() < scenario.hosts) {
    scenario.link_gbps.push_back(dice.Chance(0.2) ? dice.OneOf({0.5, 1.0, 10.0, 400.0}) : 0);
  }
  if (seed % kLongMessageEvery == 0 && seed % kLongRunOfSmallMessagesEvery != 0) {
    AddLongMessage(scenario);
  }
  if (seed % kAbsenceEvery == 1) AddAbsence(dice, scenario);
  // Longer than many a `max_rto` drawn, yet no packet is held for a lap of the timestamp.
  if (seed % kLongPathEvery == 5) {
    scenario.network.delay = dice.Spread(1ms, 30ms);
    scenario.faults.longest_delay =
        std::max(scenario.faults.longest_delay, 2 * scenario.network.delay);
  }
  for (PairPlan& pair : scenario.pairs) DrawConnecting(dice, scenario, pair);
  scenario.shards.assign(scenario.hosts, 1);
  // Each step drives every shard, which would make a long run much longer.
  if (seed % kShardsEvery == 0 && seed % kLongRunEvery != 0) DrawShards(dice, scenario);
  const uint32_t standard = scenario.work.until_fsn_wraps ? 256 : mtu;
  if (standard < 8192 && dice.Chance(0.4)) DrawLinkPayload(dice, standard, scenario);
  scenario.network.paths_may_be_narrower = dice.Chance(0.5);
  if (psp) AddPsp(scenario);
  return scenario;
}

}  // namespace metaroce::simulation
