// The fixtures of tests that run a program's server and client.

#ifndef METAROCE_TESTS_PROGRAMS_PROGRAM_H_
#define METAROCE_TESTS_PROGRAMS_PROGRAM_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "network.h"

namespace metaroce::cli {

inline constexpr uint64_t kKiB = 1024;
inline constexpr uint64_t kMiB = kKiB * kKiB;

// A command that starts with "conda:" is conda-forge's, which has a current rdma-core.
inline std::string Located(const std::string& command) {
  return absl::StrReplaceAll(command, {{"conda:", CONDA_FORGE}});
}

class Isolated : public testing::Test {
 protected:
  void Prepare(Network network, const std::string& program) {
    if (Command({"-c", "command -v " + program}, {.program = "/bin/sh"}).Finish().status != 0) {
      GTEST_SKIP() << program << " is missing"
                   << (program.starts_with(CONDA_FORGE)
                           ? "; ./run test --all installs it if you have micromamba"
                           : "");
    }
    if (network == Network::kFabric) {
      Fabric("reset");
    } else if (!EnterPrivateNetwork()) {
      GTEST_SKIP() << "cannot make a network namespace; it takes root, or user namespaces";
    }
  }
};

// A program's command line, on one network.
class Program : public Isolated,
                public testing::WithParamInterface<std::tuple<Network, const char*>> {
 protected:
  void SetUp() override { Prepare(network_, words_[0]); }

  bool Has(const std::string& flag) const { return std::ranges::count(words_, flag) > 0; }

  uint64_t Number(const std::string& flag, uint64_t otherwise = 0) const {
    return Has(flag) ? std::stoull(*(std::ranges::find(words_, flag) + 1)) : otherwise;
  }

  // Our libraries may log only what `allowed` matches.
  Ends RunPair(const std::string& server, const std::string& client,
               const testing::Matcher<std::string>& allowed = testing::Not(testing::_)) const {
    Ends ends = Pair(network_, server, client).Finish();
    EXPECT_THAT(ends.server.Diagnostics(), testing::Each(allowed));
    EXPECT_THAT(ends.client.Diagnostics(), testing::Each(allowed));
    if (HasFailure()) return ends;
    if (network_ == Network::kLossy) {
      // With these seeds, an end that sends so many loses some.
      if (ends.Total("data_packets_sent") >= 100) {
        EXPECT_GT(ends.Total("faults_lost"), 0);
      }
      // The lost ones may be acks, but of so many, all are less than once in 10^8 runs.
      if (ends.Total("data_packets_sent") >= 2000) {
        EXPECT_GT(ends.Total("retransmissions"), 0);
      }
    }
    EXPECT_EQ(ends.Total("psp_associations") > 0, network_ == Network::kKeyed);
    // A datagram keeps to the plane of its address handle.
    if (ends.Total("datagrams_sent") > 0) return ends;
    // The programs exchanged one GID, so discovery must have found the other planes.
    EXPECT_GT(ends.Total("peers_discovered"), 0);
    for (const End* end : {&ends.server, &ends.client}) {
      if (end->bytes() >= 16 * kMiB) {
        EXPECT_THAT(end->bytes_by_plane, testing::Each(testing::Gt(0)));
      }
    }
    return ends;
  }

  const Network network_ = std::get<0>(GetParam());
  const std::string command_ = Located(std::get<1>(GetParam()));
  const std::vector<std::string> words_ = Words(command_);
};

inline std::string NameOf(const testing::TestParamInfo<Program::ParamType>& test) {
  return absl::StrJoin(
      absl::StrSplit(std::get<1>(test.param), absl::ByAnyChar(" -:"), absl::SkipEmpty()), "_");
}

#define ON_EACH_NETWORK(Suite, commands, again)                                                    \
  INSTANTIATE_TEST_SUITE_P(                                                                        \
      Clean, Suite,                                                                                \
      testing::Combine(testing::Values(Network::kLoopback), testing::ValuesIn(commands)), NameOf); \
  INSTANTIATE_TEST_SUITE_P(                                                                        \
      Lossy, Suite, testing::Combine(testing::Values(Network::kLossy), testing::ValuesIn(again)),  \
      NameOf);                                                                                     \
  INSTANTIATE_TEST_SUITE_P(                                                                        \
      Fabric, Suite,                                                                               \
      testing::Combine(testing::Values(Network::kFabric), testing::ValuesIn(again)), NameOf)

#define WITH_A_KEY(Suite, ...) \
  INSTANTIATE_TEST_SUITE_P(    \
      Keyed, Suite,            \
      testing::Combine(testing::Values(Network::kKeyed), testing::Values(__VA_ARGS__)), NameOf)

}  // namespace metaroce::cli

#endif  // METAROCE_TESTS_PROGRAMS_PROGRAM_H_
