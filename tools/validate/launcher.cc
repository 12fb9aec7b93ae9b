#include "tools/validate/options.h"

#include <array>
#include <string_view>
#include <utility>

namespace metaroce::validate {
namespace {

// The innermost first: Slurm may start mpirun, and either may start torchrun.
constexpr std::array<std::pair<const char*, const char*>, 4> kRankVariables = {{
    {"RANK", "WORLD_SIZE"},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    {"PMI_RANK", "PMI_SIZE"},
    {"SLURM_PROCID", "SLURM_NTASKS"},
}};

// "rack[1-2]n[07,09],other" gives "rack1n07".
std::string FirstNode(std::string_view list) {
  std::string node;
  bool in_brackets = false;
  bool past_first = false;
  for (const char c : list) {
    if (c == '[' || c == ']') {
      in_brackets = c == '[';
      past_first = false;
    } else if (in_brackets && (c == '-' || c == ',')) {
      past_first = true;
    } else if (c == ',') {
      break;
    } else if (!past_first) {
      node += c;
    }
  }
  return node;
}

}  // namespace

Launched AskLauncher(const std::function<const char*(const char*)>& variable) {
  Launched launched;
  for (const auto& [rank, ranks] : kRankVariables) {
    if (variable(rank) == nullptr || variable(ranks) == nullptr) continue;
    launched = {.rank = variable(rank), .ranks = variable(ranks)};
    break;
  }
  if (const char* address = variable("MASTER_ADDR")) {
    launched.root = address;
  } else if (const char* nodes = variable("SLURM_STEP_NODELIST")) {
    launched.root = FirstNode(nodes);
  }
  return launched;
}

}  // namespace metaroce::validate
