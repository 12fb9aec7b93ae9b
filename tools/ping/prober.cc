#include "tools/ping/prober.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <functional>
#include <optional>

#include "absl/functional/function_ref.h"
#include "base/clock.h"
#include "tools/support/packet_size.h"
#include "tools/ping/echo_port.h"

namespace metaroce::ping {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr size_t kMostPaths = 256;
constexpr Duration kGreetingInterval = milliseconds(10);
constexpr Duration kPlaneInterval = milliseconds(1);
constexpr Duration kLeastInterval = microseconds(100);
// A stock socket holds this many, so a server that is descheduled loses none.
constexpr size_t kCountedWindow = 128;
constexpr int kMostSilences = 3;
constexpr size_t kStreamWindow = 64;
constexpr Duration kLeastHalfStream = milliseconds(30);
constexpr int kMostStreamRounds = 7;
constexpr Duration kMostStreamTime = std::chrono::seconds(10);

struct Path {
  uint32_t sent = 0;
  uint32_t received = 0;
  size_t largest = 0;
};

// A pair of ports while it is measured.
struct Lane {
  Measurement& result;
  size_t turn;  // Its place in each round of counted probes.
  std::vector<Path> paths;
  std::vector<bool> answered = {};
  bench::RoundTrips round_trips = bench::RoundTrips(/*legs=*/1);
  bool greeted = false;
  uint32_t trial = 0;
  uint32_t fences = 0;  // Answered in this trial.
  uint32_t streamed = 0;
  uint32_t stream_echoed = 0;  // One past the newest.
  uint64_t stream_bytes = 0;
  std::vector<double> rates = {};  // In order.

  Duration rtt() const { return microseconds(std::llround(result.rtt->p50_us)); }
};

class Prober {
 public:
  Prober(Provider& provider, const Side& ours, const Side& theirs, const TransportConfig& config,
         const Plan& plan, const Clock& clock, std::vector<Measurement>& results)
      : port_(provider, Role::kClient, ours, theirs, config),
        ours_(ours),
        theirs_(theirs),
        plan_(plan),
        clock_(clock),
        results_(results) {
    const size_t paths = std::min<size_t>(provider.info().entropy_values, kMostPaths);
    for (Measurement& result : results) {
      if (!result.obstacle.empty()) continue;
      lanes_.push_back({result, lanes_.size(), std::vector<Path>(paths)});
      lane_at_[result.client_port][result.server_port] = &lanes_.back();
    }
  }

  void Run() {
    if (lanes_.empty()) return;
    Greet();
    CountLoss();
    counting_ = false;
    for (Lane& lane : lanes_) {
      Summarize(lane);
      if (lane.result.sound()) lane.result.largest_pdu = LargestPdu(lane);
    }
    MeasureRates();
  }

 private:
  // So that address resolution counts as neither loss nor delay.
  void Greet() {
    const Time deadline = clock_.now() + plan_.timeout;
    const auto greeted = [&] {
      return std::all_of(lanes_.begin(), lanes_.end(), std::mem_fn(&Lane::greeted));
    };
    for (uint32_t round = 0; !greeted() && clock_.now() < deadline; ++round) {
      for (const Lane& lane : lanes_) {
        if (!lane.greeted) Send(lane, Purpose::kGreeting, round % lane.paths.size(), round);
      }
      Await(kGreetingInterval, greeted);
    }
  }

  void CountLoss() {
    const auto lanes = static_cast<int64_t>(lanes_.size());
    const Duration interval = std::max(kPlaneInterval / lanes, kLeastInterval);
    const size_t window = std::max(kCountedWindow, lanes_.size());
    Time next = clock_.now();
    int silences = 0;
    for (size_t sent = 0; sent < plan_.count * lanes_.size(); ++sent) {
      Await(next - clock_.now());
      if (!Await(plan_.timeout, [&] { return sent < counted_echoed_ + window; })) {
        if (++silences == kMostSilences) return;
        counted_echoed_ = sent;
      }
      next = std::max(next + interval, clock_.now());
      Lane& lane = lanes_[sent % lanes_.size()];
      const size_t path = lane.result.sent % lane.paths.size();
      ++lane.paths[path].sent;
      lane.answered.push_back(false);
      Send(lane, Purpose::kCounted, path, lane.result.sent++);
    }
    Await(plan_.timeout, [&] {
      return std::all_of(lanes_.begin(), lanes_.end(),
                         [](const Lane& lane) { return lane.result.received == lane.result.sent; });
    });
  }

  static void Summarize(Lane& lane) {
    Measurement& result = lane.result;
    result.rtt = lane.round_trips.Summarize();
    uint32_t silent = 0;
    uint32_t sent_on_live = 0;
    for (const Path& path : lane.paths) {
      if (path.sent > 0) ++result.paths;
      if (path.sent > 0 && path.received == 0) ++silent;
      if (path.received > 0) sent_on_live += path.sent;
    }
    const bool others_are_good = result.received >= 0.9 * sent_on_live;
    if (others_are_good && result.sent >= 5 * result.paths) result.dead_paths = silent;
  }

  // Nothing if the plane stops answering.
  std::optional<size_t> LargestPdu(Lane& lane) {
    size_t size =
        Ceiling(ours_.ports[lane.result.client_port], theirs_.ports[lane.result.server_port]);
    Sweep(lane, size);
    for (size_t path = 0; path < lane.paths.size(); ++path) {
      if (lane.paths[path].received == 0) continue;
      const size_t& works = lane.paths[path].largest;
      size_t too_large = size + kSizeStep;
      for (size_t trying = size; works + kSizeStep < too_large;
           trying = (works + too_large) / 2 / kSizeStep * kSizeStep) {
        if (!Try(lane, path, trying)) return std::nullopt;
        if (works < trying) too_large = trying;
      }
      if (works < size) Sweep(lane, size = works);
    }
    return size;
  }

  // Most paths then need no round trip of their own.
  void Sweep(Lane& lane, size_t size) {
    for (size_t path = 0; path < lane.paths.size(); ++path) {
      if (lane.paths[path].received == 0 || lane.paths[path].largest >= size) continue;
      Send(lane, Purpose::kSize, path, 0, size);
      Await(kLeastInterval);
    }
  }

  // Finds out whether the path carries `size`. False if nothing at all comes back.
  bool Try(Lane& lane, size_t path, size_t size) {
    const double loss = (lane.result.sent - lane.result.received + 1.0) / (lane.result.sent + 2.0);
    const double enough = std::clamp(std::log(1e-6) / std::log(loss), 8.0, 32.0);
    // The first trial waits out any queue of ours, which might have room only for small probes.
    return Trial(lane, path, size, 1) && Trial(lane, path, size, std::lround(enough));
  }

  // Sends probes of `size` until one comes back, each with a small fence behind it. Once `needed`
  // fences are back instead, the large ones are known to be dropped, with no timeout.
  bool Trial(Lane& lane, size_t path, size_t size, uint32_t needed) {
    const auto settled = [&] { return lane.paths[path].largest >= size || lane.fences >= needed; };
    ++lane.trial;
    lane.fences = 0;
    const Duration interval = std::max(kPlaneInterval, lane.rtt() / 16);
    for (uint32_t tries = 0; tries < 32 + 4 * needed && !settled(); ++tries) {
      Send(lane, Purpose::kSize, path, lane.trial, size);
      Send(lane, Purpose::kFence, path, lane.trial);
      Await(interval, settled);
    }
    return Await(plan_.timeout, settled);
  }

  // One stream may have had more of the processor than another. So while any plane seems slow, all
  // are measured again, and its best must compare with their medians.
  void MeasureRates() {
    // One size for all, so that the rates compare.
    size_t size = devices::FullPdu(std::min(ours_.mtu, theirs_.mtu));
    for (const Lane& lane : lanes_) size = std::min(size, lane.result.largest_pdu.value_or(size));
    const Time deadline = clock_.now() + kMostStreamTime;
    for (int round = 0; round < kMostStreamRounds && clock_.now() < deadline; ++round) {
      for (Lane& lane : lanes_) {
        if (!lane.result.largest_pdu) continue;
        lane.rates.push_back(Stream(lane, size));
        std::sort(lane.rates.begin(), lane.rates.end());
        lane.result.gbps = lane.rates.back();
        lane.result.median_gbps = lane.rates[lane.rates.size() / 2];
      }
      const double enough = plan_.min_share * UsualGbps(results_);
      const auto slow = [&](const Lane& lane) {
        return lane.result.gbps.value_or(enough) < enough;
      };
      if (std::none_of(lanes_.begin(), lanes_.end(), slow)) return;
    }
  }

  // A lost probe leaves the window when a later one returns. Only the second half is measured,
  // since a shaper lets a first burst through.
  double Stream(Lane& lane, size_t size) {
    size_t window = kStreamWindow;
    for (const Side* side : {&ours_, &theirs_}) {
      if (side->receive_capacity_bytes == 0) continue;
      window = std::clamp<uint64_t>(side->receive_capacity_bytes / size, 4, window);
    }
    const auto has_room = [&] { return lane.streamed - lane.stream_echoed <= window * 3 / 4; };
    const size_t path =
        std::max_element(lane.paths.begin(), lane.paths.end(),
                         [](const Path& a, const Path& b) { return a.received < b.received; }) -
        lane.paths.begin();
    const Duration half = std::max(kLeastHalfStream, 3 * lane.rtt());
    lane.stream_echoed = lane.streamed;
    Time start;
    for (int halves = 0; halves < 2; ++halves) {
      start = clock_.now();
      lane.stream_bytes = 0;
      for (Time now = start; now < start + half; now = clock_.now()) {
        while (lane.streamed - lane.stream_echoed < window) {
          Queue(lane, Purpose::kStream, path, lane.streamed++, size);
        }
        port_.Flush(now);
        Await(start + half - now, has_room);
      }
    }
    return bench::Gbps(lane.stream_bytes, clock_.now() - start);
  }

  void Queue(const Lane& lane, Purpose purpose, uint8_t path, uint32_t sequence, size_t bytes) {
    const Time now = clock_.now();
    port_.Queue(now, {purpose, lane.result.client_port, lane.result.server_port, path, sequence,
                      bytes, wire::Timestamp(now)});
  }

  void Send(const Lane& lane, Purpose purpose, uint8_t path, uint32_t sequence,
            size_t bytes = kLeastProbeBytes) {
    Queue(lane, purpose, path, sequence, bytes);
    port_.Flush(clock_.now());
  }

  // What has arrived is read before the time is judged, in case we were the one that paused.
  bool Await(Duration limit, absl::FunctionRef<bool()> done) {
    constexpr int kMostLateBursts = 1024;
    const Time deadline = clock_.now() + limit;
    for (int late = 0; !done() && late < kMostLateBursts;) {
      const Time now = clock_.now();
      const bool busy = port_.Receive(now, [&](const Probe& probe) { Take(probe); });
      if (now >= deadline) {
        late = busy ? late + 1 : kMostLateBursts;
      } else if (!busy) {
        clock_.wait(deadline);
      }
    }
    return done();
  }

  void Await(Duration pause) {
    Await(pause, [] { return false; });
  }

  void Take(const Probe& probe) {
    Lane* lane = lane_at_[probe.client_port][probe.server_port];
    if (lane == nullptr || probe.path >= lane->paths.size()) return;
    Path& path = lane->paths[probe.path];
    path.largest = std::max(path.largest, probe.bytes);
    lane->greeted = true;
    if (probe.purpose == Purpose::kCounted) {
      TakeCounted(*lane, probe);
    } else if (probe.purpose == Purpose::kFence && probe.sequence == lane->trial) {
      ++lane->fences;
    } else if (probe.purpose == Purpose::kStream && probe.sequence < lane->streamed) {
      lane->stream_echoed = std::max(lane->stream_echoed, probe.sequence + 1);
      lane->stream_bytes += probe.bytes;
    }
  }

  void TakeCounted(Lane& lane, const Probe& probe) {
    if (!counting_ || probe.sequence >= lane.result.sent || lane.answered[probe.sequence]) return;
    lane.answered[probe.sequence] = true;
    ++lane.result.received;
    ++lane.paths[probe.path].received;
    lane.round_trips.Add(probe.sent.AgeAt(clock_.now()));
    counted_echoed_ = std::max(counted_echoed_, probe.sequence * lanes_.size() + lane.turn + 1);
  }

  EchoPort port_;
  const Side& ours_;
  const Side& theirs_;
  const Plan& plan_;
  const Clock& clock_;
  const std::vector<Measurement>& results_;
  std::deque<Lane> lanes_;
  std::array<std::array<Lane*, kMaxPlanes>, kMaxPlanes> lane_at_ = {};
  bool counting_ = true;
  size_t counted_echoed_ = 0;  // One past the newest, over all lanes.
};

std::string ObstacleBetween(const Provider& provider, size_t plane, const Port& ours,
                            const Port& theirs) {
  if (!ours.error.empty()) return "on the client, " + ours.error;
  if (!theirs.error.empty()) return "on the server, " + theirs.error;
  if (Ceiling(ours, theirs) < kLeastProbeBytes) return "a link MTU is too small for any packet";
  return std::string(provider.CheckPeer(plane, theirs.endpoint).message());
}

}  // namespace

size_t Ceiling(const Port& ours, const Port& theirs) {
  return std::min<size_t>({ours.max_pdu, theirs.max_pdu, kMostProbeBytes}) / kSizeStep * kSizeStep;
}

std::vector<Measurement> Measure(Provider& provider, const Side& ours, const Side& theirs,
                                 const TransportConfig& config, const Plan& plan,
                                 const Clock& clock) {
  std::vector<Measurement> results;
  for (size_t i = 0; i < ours.ports.size(); ++i) {
    for (size_t j = 0; j < theirs.ports.size(); ++j) {
      if ((config.wiring[i] >> j & 1) == 0) continue;
      results.push_back({.client_port = static_cast<uint8_t>(i),
                         .server_port = static_cast<uint8_t>(j),
                         .obstacle = ObstacleBetween(provider, i, ours.ports[i], theirs.ports[j])});
    }
  }
  Prober(provider, ours, theirs, config, plan, clock, results).Run();
  return results;
}

}  // namespace metaroce::ping
