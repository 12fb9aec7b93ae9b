#include "providers/sim/topology.h"

namespace metaroce::sim {
namespace {

// From `begin` up to `end`.
struct Range {
  size_t begin;
  size_t end;
};

// The one chosen if it is below `count`, or with no choice all that are.
Range Among(std::optional<size_t> choice, size_t count) {
  if (!choice) return {0, count};
  return *choice < count ? Range{*choice, *choice + 1} : Range{0, 0};
}

uint64_t Mix(uint64_t value) { return Random(value).Next(); }

std::vector<Link> MakeLinks(size_t count, double gbps) {
  std::vector<Link> links;
  links.reserve(count);
  while (links.size() < count) links.emplace_back(gbps);
  return links;
}

}  // namespace

void Topology::AddHost() {
  if (options_.hosts_per_leaf != 0 && host_links_.size() % options_.hosts_per_leaf == 0) {
    const double gbps = options_.spine_gbps != 0 ? options_.spine_gbps : options_.link_gbps;
    spine_links_.push_back(MakeLinks(options_.planes * options_.spines, gbps));
  }
  host_links_.push_back(MakeLinks(options_.planes, options_.link_gbps));
}

std::vector<Topology::Chosen> Topology::Choose(const SimLinks& links) {
  const bool host_tier = links.tier != SimTier::kSpine && !links.spine;
  const bool spine_tier = links.tier != SimTier::kHost && !links.host;
  const Range planes = Among(links.plane, options_.planes);
  const Range hosts = Among(links.host, host_tier ? host_links_.size() : 0);
  const Range leaves = Among(links.leaf, spine_tier ? spine_links_.size() : 0);
  const Range spines = Among(links.spine, options_.spines);
  std::vector<Chosen> chosen;
  for (size_t plane = planes.begin; plane < planes.end; ++plane) {
    for (size_t host = hosts.begin; host < hosts.end; ++host) {
      if (links.leaf && *links.leaf != LeafOf(options_, host)) continue;
      chosen.push_back({&HostLink({host, plane}), host});
    }
    for (size_t leaf = leaves.begin; leaf < leaves.end; ++leaf) {
      for (size_t spine = spines.begin; spine < spines.end; ++spine) {
        chosen.push_back({&spine_links_[leaf][plane * options_.spines + spine], std::nullopt});
      }
    }
  }
  return chosen;
}

// The source names the leaf that hashes, so each leaf of each plane has a salt of its own.
uint32_t Topology::ChooseSpine(Port from, Port to, uint16_t entropy, Random& random) {
  const uint64_t source = from.host * kMaxPlanes + from.plane;
  const uint64_t destination = to.host * kMaxPlanes + to.plane;
  const uint64_t hash =
      options_.spray ? random.Next() : Mix(Mix(salt_ ^ source) ^ (destination << 16 | entropy));
  const auto connects = [&](size_t spine) {
    return SpineLink(from, spine).carrier() && SpineLink(to, spine).carrier();
  };
  const size_t first_choice = hash % options_.spines;
  if (connects(first_choice)) return first_choice;

  // Only the flows of a spine that is out of reach move, and they spread over all the others.
  std::vector<uint32_t> others;
  for (size_t spine = 0; spine < options_.spines; ++spine) {
    if (connects(spine)) others.push_back(spine);
  }
  return others.empty() ? first_choice : others[Mix(hash) % others.size()];
}

}  // namespace metaroce::sim
