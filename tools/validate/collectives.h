// Gloo's collectives, from a module that is loaded only when they are wanted.

#ifndef METAROCE_TOOLS_VALIDATE_COLLECTIVES_H_
#define METAROCE_TOOLS_VALIDATE_COLLECTIVES_H_

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "metaroce/counters.h"
#include "tools/validate/figures.h"
#include "tools/validate/ranks.h"

namespace metaroce::validate {

class Collectives {
 public:
  virtual ~Collectives() = default;

  // One checked run and then the timed ones, as this rank saw them. `bytes` is rounded to give each
  // rank whole words.
  virtual absl::StatusOr<CollectiveFigure> Measure(Collective collective, uint64_t bytes,
                                                   uint32_t iterations) = 0;
  // All zero over TCP.
  virtual Counters counters() const = 0;
};

using OpenedCollectives = absl::StatusOr<std::unique_ptr<Collectives>>;

// Connects all ranks: over Gloo's own TCP transport if there is a `tcp_host` to use.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" void metaroce_open_collectives(Ranks& ranks, const Config& config,
                                          const std::string& tcp_host, OpenedCollectives& out);

}  // namespace metaroce::validate

#endif  // METAROCE_TOOLS_VALIDATE_COLLECTIVES_H_
