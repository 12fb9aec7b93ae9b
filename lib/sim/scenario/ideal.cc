#include "lib/sim/scenario/ideal.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include "lib/sim/scenario/metrics.h"

namespace metaroce::scenario {
namespace {

// Streams that are alike must end, and links that are alike fill, in one step despite rounding.
constexpr double kTolerance = 1 + 1e-9;

double Ns(Duration duration) { return static_cast<double>(duration.count()); }
double Total(const PlaneRates& rates) { return std::accumulate(rates.begin(), rates.end(), 0.0); }

// Gbit/s times nanoseconds is bits.
struct Fluid {
  const StreamPlan* plan;
  double efficiency;
  std::vector<size_t> links;
  double bits = 0;
  double gbps = 0;
  double end_ns = 0;
  bool ended = false;

  double size_bits() const { return 8 * static_cast<double>(plan->bytes); }
  double EndAtThisRate(double now_ns) const {
    if (plan->bytes == 0 || gbps == 0) return Ns(plan->stop);
    return now_ns + (size_bits() - bits) / gbps;
  }
};

// Links are numbered hosts first and then leaves, each up and then down.
std::vector<size_t> LinksOf(const FluidNetwork& network, const StreamPlan& plan) {
  const size_t hosts = network.capacities[0].hosts.size();
  const size_t from_leaf = hosts + plan.from / network.hosts_per_leaf;
  const size_t to_leaf = hosts + plan.to / network.hosts_per_leaf;
  if (from_leaf == to_leaf) return {2 * plan.from, 2 * plan.to + 1};
  return {2 * plan.from, 2 * from_leaf, 2 * to_leaf + 1, 2 * plan.to + 1};
}

std::vector<double> RoomOn(const FluidNetwork& network, const Capacity& capacity, size_t plane) {
  std::vector<double> room;
  for (const auto* tier : {&capacity.hosts, &capacity.leaves}) {
    for (const PlaneRates& rates : *tier)
      room.insert(room.end(), 2, network.pooled ? Total(rates) : rates[plane]);
  }
  // A host that is slower than its links divides its rate as they do.
  for (size_t host = 0; host < capacity.hosts.size() && network.receive_gbps != 0; ++host) {
    room[2 * host + 1] *=
        std::min(1.0, Fraction(network.receive_gbps, Total(capacity.hosts[host])));
  }
  return room;
}

// Max-min fairness by progressive filling: raises all rates together, and fixes each when one of
// its links is full. Returns their goodput.
double Fill(std::vector<double> room, std::vector<Fluid*> rising) {
  std::vector<double> users(room.size());
  for (const Fluid* fluid : rising) {
    for (const size_t link : fluid->links) ++users[link];
  }
  const auto ceiling = [&](const Fluid* fluid) {
    double least = std::numeric_limits<double>::infinity();
    for (const size_t link : fluid->links) least = std::min(least, room[link] / users[link]);
    return least;
  };
  double total = 0;
  while (!rising.empty()) {
    double level = ceiling(rising[0]);
    for (const Fluid* fluid : rising) level = std::min(level, ceiling(fluid));
    const auto held = std::partition(rising.begin(), rising.end(), [&](const Fluid* fluid) {
      return ceiling(fluid) > level * kTolerance;
    });
    for (auto fluid = held; fluid != rising.end(); ++fluid) {
      (*fluid)->gbps += level * (*fluid)->efficiency;
      total += level * (*fluid)->efficiency;
      for (const size_t link : (*fluid)->links) {
        room[link] = std::max(0.0, room[link] - level);
        --users[link];
      }
    }
    rising.erase(held, rising.end());
  }
  return total;
}

PlaneRates FairShares(const FluidNetwork& network, const Capacity& capacity,
                      const std::vector<Fluid*>& running) {
  for (Fluid* fluid : running) fluid->gbps = 0;
  PlaneRates gbps = {};
  if (!network.pooled) {
    for (size_t plane = 0; plane < network.planes; ++plane) {
      gbps[plane] = Fill(RoomOn(network, capacity, plane), running);
    }
    return gbps;
  }
  // Goodput is counted where it arrives, so it divides as the receivers' links do.
  Fill(RoomOn(network, capacity, 0), running);
  for (const Fluid* fluid : running) {
    const PlaneRates& ports = capacity.hosts[fluid->plan->to];
    for (size_t plane = 0; plane < network.planes && fluid->gbps > 0; ++plane) {
      gbps[plane] += fluid->gbps * ports[plane] / Total(ports);
    }
  }
  return gbps;
}

}  // namespace

Ideal::Ideal(const FluidNetwork& network, const std::vector<StreamPlan>& streams,
             const std::vector<double>& efficiencies, Duration limit) {
  std::vector<Fluid> fluids;
  fluids.reserve(streams.size());
  for (size_t i = 0; i < streams.size(); ++i) {
    fluids.push_back({&streams[i], efficiencies[i], LinksOf(network, streams[i])});
  }
  const std::vector<Capacity>& capacities = network.capacities;
  size_t epoch = 0;
  size_t left = fluids.size();
  double now = 0;
  while (left > 0 && now < Ns(limit)) {
    while (epoch + 1 < capacities.size() && Ns(capacities[epoch + 1].from) <= now) ++epoch;
    double next = Ns(epoch + 1 < capacities.size() ? capacities[epoch + 1].from : limit);
    std::vector<Fluid*> running;
    for (Fluid& fluid : fluids) {
      if (Ns(fluid.plan->start) > now) {
        next = std::min(next, Ns(fluid.plan->start));
      } else if (!fluid.ended) {
        running.push_back(&fluid);
      }
    }
    const PlaneRates gbps = FairShares(network, capacities[epoch], running);
    for (const Fluid* fluid : running) next = std::min(next, fluid->EndAtThisRate(now));
    for (Fluid* fluid : running) {
      fluid->ended = fluid->EndAtThisRate(now) <= next * kTolerance;
      fluid->bits += fluid->gbps * (next - now);
      fluid->end_ns = next;
      left -= fluid->ended ? 1 : 0;
    }
    phases_.push_back({next, gbps});
    now = next;
  }

  double bits = 0;
  double start = now;
  for (const Fluid& fluid : fluids) {
    stream_gbps_.push_back(Fraction(fluid.bits, fluid.end_ns - Ns(fluid.plan->start)));
    bits += fluid.bits;
    start = std::min(start, Ns(fluid.plan->start));
  }
  total_gbps_ = Fraction(bits, now - start);
}

PlaneRates Ideal::PlaneGbps(Duration from, Duration to) const {
  PlaneRates gbps = {};
  auto phase = std::partition_point(phases_.begin(), phases_.end(),
                                    [&](const Phase& early) { return early.end_ns <= Ns(from); });
  for (double at = Ns(from); phase != phases_.end() && at < Ns(to); at = (phase++)->end_ns) {
    const double weight = (std::min(phase->end_ns, Ns(to)) - at) / Ns(to - from);
    for (size_t plane = 0; plane < kMaxPlanes; ++plane) gbps[plane] += phase->gbps[plane] * weight;
  }
  return gbps;
}

Duration Ideal::end() const {
  return Duration(phases_.empty() ? 0 : std::llround(phases_.back().end_ns));
}

}  // namespace metaroce::scenario
