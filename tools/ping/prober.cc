#include "tools/ping/prober.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "base/clock.h"
#include "tools/ping/echo_port.h"
#include "tools/support/packet_size.h"

namespace metaroce::ping {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr size_t kMostPaths = 256;
constexpr Duration kWarmUpInterval = milliseconds(10);
constexpr Duration kPlaneInterval = milliseconds(1);
constexpr Duration kLeastInterval = microseconds(100);
// A stock socket holds this many, so a server that is descheduled loses none.
constexpr size_t kCountedWindow = 128;
constexpr int kMaxTimeouts = 3;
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
struct PortPair {
  Measurement& result;
  size_t turn;  // Its place in each round of counted probes.
  std::vector<Path> paths;
  std::vector<bool> answered = {};
  bench::RoundTrips round_trips = bench::RoundTrips(/*legs=*/1);
  bool reachable = false;
  uint32_t trial = 0;
  uint32_t markers = 0;  // Answered in this trial.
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
      if (!result.skip_reason.empty()) continue;
      pairs_.push_back({result, pairs_.size(), std::vector<Path>(paths)});
      pair_at_[result.client_port][result.server_port] = &pairs_.back();
    }
  }

  void Run() {
    if (pairs_.empty()) return;
    WarmUp();
    CountLoss();
    counting_ = false;
    for (PortPair& pair : pairs_) {
      Summarize(pair);
      if (pair.result.usable()) pair.result.largest_pdu = LargestPdu(pair);
    }
    MeasureRates();
  }

 private:
  // Probes until each pair answers, so that address resolution counts as neither loss nor delay.
  void WarmUp() {
    const Time deadline = clock_.now() + plan_.timeout;
    const auto reachable = [&] { return std::ranges::all_of(pairs_, &PortPair::reachable); };
    for (uint32_t round = 0; !reachable() && clock_.now() < deadline; ++round) {
      for (const PortPair& pair : pairs_) {
        if (!pair.reachable) Send(pair, Purpose::kWarmUp, round % pair.paths.size(), round);
      }
      Await(kWarmUpInterval, reachable);
    }
  }

  void CountLoss() {
    const auto pairs = static_cast<int64_t>(pairs_.size());
    const Duration interval = std::max(kPlaneInterval / pairs, kLeastInterval);
    const size_t window = std::max(kCountedWindow, pairs_.size());
    Time next = clock_.now();
    int timeouts = 0;
    for (size_t sent = 0; sent < plan_.count * pairs_.size(); ++sent) {
      Await(next - clock_.now());
      if (!Await(plan_.timeout, [&] { return sent < counted_echoed_ + window; })) {
        if (++timeouts == kMaxTimeouts) return;
        counted_echoed_ = sent;
      }
      next = std::max(next + interval, clock_.now());
      PortPair& pair = pairs_[sent % pairs_.size()];
      const size_t path = pair.result.sent % pair.paths.size();
      ++pair.paths[path].sent;
      pair.answered.push_back(false);
      Send(pair, Purpose::kCounted, path, pair.result.sent++);
    }
    Await(plan_.timeout, [&] {
      return std::all_of(pairs_.begin(), pairs_.end(), [](const PortPair& pair) {
        return pair.result.received == pair.result.sent;
      });
    });
  }

  static void Summarize(PortPair& pair) {
    Measurement& result = pair.result;
    result.rtt = pair.round_trips.Summarize();
    uint32_t silent = 0;
    uint32_t sent_on_live = 0;
    for (const Path& path : pair.paths) {
      if (path.sent > 0) ++result.paths;
      if (path.sent > 0 && path.received == 0) ++silent;
      if (path.received > 0) sent_on_live += path.sent;
    }
    const bool others_are_good = result.received >= 0.9 * sent_on_live;
    if (others_are_good && result.sent >= 5 * result.paths) result.dead_paths = silent;
  }

  // Nothing if the plane stops answering.
  std::optional<size_t> LargestPdu(PortPair& pair) {
    size_t size =
        MaxProbeBytes(ours_.ports[pair.result.client_port], theirs_.ports[pair.result.server_port]);
    Sweep(pair, size);
    for (size_t path = 0; path < pair.paths.size(); ++path) {
      if (pair.paths[path].received == 0) continue;
      const size_t& works = pair.paths[path].largest;
      size_t too_large = size + kSizeStep;
      for (size_t trying = size; works + kSizeStep < too_large;
           trying = (works + too_large) / 2 / kSizeStep * kSizeStep) {
        if (!Try(pair, path, trying)) return std::nullopt;
        if (works < trying) too_large = trying;
      }
      if (works < size) Sweep(pair, size = works);
    }
    return size;
  }

  // Tries `size` on all paths at once, so that most need no search of their own.
  void Sweep(PortPair& pair, size_t size) {
    for (size_t path = 0; path < pair.paths.size(); ++path) {
      if (pair.paths[path].received == 0 || pair.paths[path].largest >= size) continue;
      Send(pair, Purpose::kSize, path, 0, size);
      Await(kLeastInterval);
    }
  }

  // Finds out whether the path carries `size`. False if nothing at all comes back.
  bool Try(PortPair& pair, size_t path, size_t size) {
    const double loss = (pair.result.sent - pair.result.received + 1.0) / (pair.result.sent + 2.0);
    const double enough = std::clamp(std::log(1e-6) / std::log(loss), 8.0, 32.0);
    // The first trial waits out any queue of ours, which might have room only for small probes.
    return Trial(pair, path, size, 1) && Trial(pair, path, size, std::lround(enough));
  }

  // Sends probes of `size` until one comes back, each with a small marker behind it. Once `needed`
  // markers are back instead, the large ones are known to be dropped, with no timeout.
  bool Trial(PortPair& pair, size_t path, size_t size, uint32_t needed) {
    const auto settled = [&] { return pair.paths[path].largest >= size || pair.markers >= needed; };
    ++pair.trial;
    pair.markers = 0;
    const Duration interval = std::max(kPlaneInterval, pair.rtt() / 16);
    for (uint32_t tries = 0; tries < 32 + 4 * needed && !settled(); ++tries) {
      Send(pair, Purpose::kSize, path, pair.trial, size);
      Send(pair, Purpose::kMarker, path, pair.trial);
      Await(interval, settled);
    }
    return Await(plan_.timeout, settled);
  }

  // One stream may have had more of the processor than another. So while any plane seems slow, all
  // are measured again, and its best must compare with their medians.
  void MeasureRates() {
    // One size for all, so that the rates compare.
    size_t size = FullPdu(std::min(ours_.mtu, theirs_.mtu));
    for (const PortPair& pair : pairs_)
      size = std::min(size, pair.result.largest_pdu.value_or(size));
    const Time deadline = clock_.now() + kMostStreamTime;
    for (int round = 0; round < kMostStreamRounds && clock_.now() < deadline; ++round) {
      for (PortPair& pair : pairs_) {
        if (!pair.result.largest_pdu) continue;
        pair.rates.push_back(Stream(pair, size));
        std::sort(pair.rates.begin(), pair.rates.end());
        pair.result.gbps = pair.rates.back();
        pair.result.median_gbps = pair.rates[pair.rates.size() / 2];
      }
      const double enough = plan_.min_share * UsualGbps(results_);
      const auto slow = [&](const PortPair& pair) {
        return pair.result.gbps.value_or(enough) < enough;
      };
      if (std::none_of(pairs_.begin(), pairs_.end(), slow)) return;
    }
  }

  // A lost probe leaves the window when a later one returns. Only the second half is measured,
  // since a shaper lets a first burst through.
  double Stream(PortPair& pair, size_t size) {
    size_t window = kStreamWindow;
    for (const Side* side : {&ours_, &theirs_}) {
      if (side->receive_capacity_bytes == 0) continue;
      window = std::clamp<uint64_t>(side->receive_capacity_bytes / size, 4, window);
    }
    const auto has_room = [&] { return pair.streamed - pair.stream_echoed <= window * 3 / 4; };
    const size_t path =
        std::ranges::max_element(pair.paths, {}, &Path::received) - pair.paths.begin();
    const Duration half = std::max(kLeastHalfStream, 3 * pair.rtt());
    pair.stream_echoed = pair.streamed;
    Time start;
    for (int halves = 0; halves < 2; ++halves) {
      start = clock_.now();
      pair.stream_bytes = 0;
      for (Time now = start; now < start + half; now = clock_.now()) {
        while (pair.streamed - pair.stream_echoed < window) {
          Queue(pair, Purpose::kStream, path, pair.streamed++, size);
        }
        port_.Flush(now);
        Await(start + half - now, has_room);
      }
    }
    return Gbps(pair.stream_bytes, clock_.now() - start);
  }

  void Queue(const PortPair& pair, Purpose purpose, uint8_t path, uint32_t sequence, size_t bytes) {
    const Time now = clock_.now();
    port_.Queue(now, {purpose, pair.result.client_port, pair.result.server_port, path, sequence,
                      bytes, wire::Timestamp(now)});
  }

  void Send(const PortPair& pair, Purpose purpose, uint8_t path, uint32_t sequence,
            size_t bytes = kLeastProbeBytes) {
    Queue(pair, purpose, path, sequence, bytes);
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
    PortPair* pair = pair_at_[probe.client_port][probe.server_port];
    if (pair == nullptr || probe.path >= pair->paths.size()) return;
    Path& path = pair->paths[probe.path];
    path.largest = std::max(path.largest, probe.bytes);
    pair->reachable = true;
    if (probe.purpose == Purpose::kCounted) {
      TakeCounted(*pair, probe);
    } else if (probe.purpose == Purpose::kMarker && probe.sequence == pair->trial) {
      ++pair->markers;
    } else if (probe.purpose == Purpose::kStream && probe.sequence < pair->streamed) {
      pair->stream_echoed = std::max(pair->stream_echoed, probe.sequence + 1);
      pair->stream_bytes += probe.bytes;
    }
  }

  void TakeCounted(PortPair& pair, const Probe& probe) {
    if (!counting_ || probe.sequence >= pair.result.sent || pair.answered[probe.sequence]) return;
    pair.answered[probe.sequence] = true;
    ++pair.result.received;
    ++pair.paths[probe.path].received;
    pair.round_trips.Add(probe.sent.AgeAt(clock_.now()));
    counted_echoed_ = std::max(counted_echoed_, probe.sequence * pairs_.size() + pair.turn + 1);
  }

  EchoPort port_;
  const Side& ours_;
  const Side& theirs_;
  const Plan& plan_;
  const Clock& clock_;
  const std::vector<Measurement>& results_;
  std::deque<PortPair> pairs_;
  std::array<std::array<PortPair*, kMaxPlanes>, kMaxPlanes> pair_at_ = {};
  bool counting_ = true;
  size_t counted_echoed_ = 0;  // One past the newest, over all pairs.
};

std::string WhySkipped(const Provider& provider, size_t plane, const Port& ours,
                       const Port& theirs) {
  if (!ours.error.empty()) return "on the client, " + ours.error;
  if (!theirs.error.empty()) return "on the server, " + theirs.error;
  if (MaxProbeBytes(ours, theirs) < kLeastProbeBytes)
    return "a link MTU is too small for any packet";
  return std::string(provider.CheckPeer(plane, theirs.endpoint).message());
}

// Two processes of one host share its addresses. But once a pair shows that the server is
// elsewhere, probes for an address that both hosts have, as on Docker's bridge, would only come
// back to us.
void SkipOwnAddresses(const Side& ours, const Side& theirs, std::vector<Measurement>& results) {
  const auto host_of = [&](const Measurement& pair) {
    return theirs.ports[pair.server_port].endpoint.host;
  };
  const auto is_own = [&](const Measurement& pair) {
    return std::ranges::any_of(
        ours.ports, [&](const Port& port) { return port.endpoint.host == host_of(pair); });
  };
  const auto is_elsewhere = [&](const Measurement& pair) {
    return pair.skip_reason.empty() && !is_own(pair);
  };
  if (ours.provider != "udp" || std::ranges::none_of(results, is_elsewhere)) return;
  for (Measurement& pair : results) {
    if (!pair.skip_reason.empty() || !is_own(pair) || IsLoopback(host_of(pair)) ||
        IsIpv6LinkLocal(host_of(pair)))
      continue;
    pair.skip_reason =
        absl::StrCat("both hosts have the address ", FormatIpAddress(host_of(pair)),
                     ", so its packets never leave this one. Leave it out of the planes");
  }
}

}  // namespace

size_t MaxProbeBytes(const Port& ours, const Port& theirs) {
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
                         .skip_reason = WhySkipped(provider, i, ours.ports[i], theirs.ports[j])});
    }
  }
  SkipOwnAddresses(ours, theirs, results);
  Prober(provider, ours, theirs, config, plan, clock, results).Run();
  return results;
}

}  // namespace metaroce::ping
