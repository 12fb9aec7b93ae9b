// The program `cable`, which stands in for netem, since some kernels lack that.

#include <chrono>
#include <string>

#include "base/status.h"
#include "bench/cable/cable.h"
#include "bench/cable/taps.h"
#include "lib/command/console.h"
#include "lib/command/subcommand.h"

namespace metaroce::bench {
namespace {

constexpr const char* kCableFooter =
    R"(It makes the tap interface "cable" in each namespace; give them addresses and bring them up.
It carries about 100,000 frames a second.)";

struct CableFlags {
  std::string first, second;
  CableOptions options;
  Duration duration = std::chrono::hours(1);
};

absl::Status RunCable(const CableFlags& flags) {
  METAROCE_ASSIGN_OR_RETURN(const UniqueFd first, OpenTap(flags.first, "cable"));
  METAROCE_ASSIGN_OR_RETURN(const UniqueFd second, OpenTap(flags.second, "cable"));
  Cable cable(flags.options);
  return Carry(cable, first, second, flags.duration);
}

cli::Subcommand CableCommand(CableFlags& flags) {
  using cli::TextFlag, cli::ValueFlag;
  CableOptions& options = flags.options;
  const cli::FlagGroup group = {
      "Options",
      {TextFlag("FIRST", "", flags.first, "A network namespace, as `ip netns` names it."),
       TextFlag("SECOND", "", flags.second, "Another."),
       ValueFlag("--rtt", "TIME", kinds::Interval{Duration::zero(), std::chrono::seconds(10)},
                 options.rtt, "Half of it delays each direction."),
       ValueFlag("--rate", "RATE", kinds::Rate{1e-5, 100}, options.gbps,
                 "Of each direction, in Ethernet frames without preamble, FCS or gap."),
       ValueFlag("--queue", "SIZE", cli::Bytes{{0, 1 << 30}}, options.queue_bytes,
                 "A frame that finds more than this waiting is dropped."),
       ValueFlag("--loss", "SHARE", kinds::Real{0, 1}, options.loss,
                 "Frames dropped at random in each direction, ahead of the queue."),
       ValueFlag("-D,--duration", "TIME", cli::kRunTime, flags.duration, "How long to run.")}};
  return {.summary = "Join two network namespaces by a link with delay, a rate, a queue and loss",
          .footer = kCableFooter,
          .groups = {group},
          .check =
              [&flags] {
                return cli::Require(!flags.second.empty() && flags.first != flags.second,
                                    "name two different network namespaces");
              },
          .run = [&flags] { return cli::Finish(RunCable(flags)); }};
}

}  // namespace
}  // namespace metaroce::bench

int main(int argc, char** argv) {
  metaroce::bench::CableFlags flags;
  return metaroce::cli::Main(argc, argv, metaroce::bench::CableCommand(flags));
}
