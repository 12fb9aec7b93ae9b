// Debian's and conda-forge's verbs programs under `metaroce run`. Some exit with 0 having moved
// nothing, so each test judges the figures that they print, and the bytes that our devices placed.
//
//   build/tests/bin/programs_test --gtest_filter='-Fabric*'
//   tools/fabric/fabric.sh start build/tests/bin/programs_test --gtest_filter='Fabric*'

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "program.h"

namespace metaroce::cli {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;

// ---- ibverbs-utils

class Queries : public Isolated {
 protected:
  void SetUp() override { Prepare(Network::kLoopback, "ibv_devinfo"); }
};

using Devices = Program;

TEST_P(Devices, ListsOurs) {
  const Output output = RunCommand("run -- " + command_);
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(output.out, ContainsRegex("metaroce0\\s+[0-9a-f]{16}\n$"));
}

INSTANTIATE_TEST_SUITE_P(Clean, Devices,
                         testing::Combine(testing::Values(Network::kLoopback),
                                          testing::Values("ibv_devices", "conda:ibv_devices")),
                         NameOf);

using Devinfo = Program;

TEST_P(Devinfo, ShowsAnActiveRocePortWithAGidForEachPlane) {
  const Output output =
      RunCommand("run --planes 127.0.0.1,127.0.0.9 --set mtu=2048 -- " + command_);
  EXPECT_EQ(output.status, 0);
  EXPECT_EQ(output.err, "");
  for (const char* line :
       {"hca_id:\\s+metaroce0", "max_qp:\\s+[1-9]", "atomic_cap:\\s+ATOMIC_HCA",
        "state:\\s+PORT_ACTIVE", "active_mtu:\\s+2048", "link_layer:\\s+Ethernet",
        "gid_tbl_len:\\s+2", "GID\\[  0\\]:\\s+::ffff:127.0.0.1, RoCE v2",
        "GID\\[  1\\]:\\s+::ffff:127.0.0.9, RoCE v2"}) {
    EXPECT_THAT(output.out, ContainsRegex(line));
  }
}

INSTANTIATE_TEST_SUITE_P(Clean, Devinfo,
                         testing::Combine(testing::Values(Network::kLoopback),
                                          testing::Values("ibv_devinfo -v",
                                                          "conda:ibv_devinfo -v")),
                         NameOf);

TEST_F(Queries, APlaneThatDoesNotExistIsNamed) {
  const Output output = RunCommand("run --planes eth9 -- ibv_devinfo");
  EXPECT_NE(output.status, 0);
  EXPECT_THAT(output.err, ContainsRegex("metaroce: cannot open metaroce0: [^\n]*eth9"));
}

using Pingpong = Program;

TEST_P(Pingpong, Runs) {
  const Ends ends = RunPair(command_, command_ + " HOST");
  const uint64_t iterations = Number("-n");
  const uint64_t bytes = iterations * Number("-s", 4 * kKiB);
  for (const End* end : {&ends.server, &ends.client}) {
    EXPECT_THAT(end->output.out, HasSubstr(absl::StrCat("\n", 2 * bytes, " bytes in ")));
    EXPECT_THAT(end->output.out, HasSubstr(absl::StrCat("\n", iterations, " iters in ")));
    EXPECT_THAT(end->output.out, testing::Not(HasSubstr("invalid data")));
    EXPECT_GE(end->bytes(), bytes);
  }
}

constexpr const char* kPingpongs[] = {
    "ibv_rc_pingpong -g 0 -n 300",
    "ibv_rc_pingpong -g 0 -n 1000 -e",
    "ibv_rc_pingpong -g 0 -n 300 -N",
    "ibv_rc_pingpong -g 0 -n 50 -s 65536 -c",
    "ibv_srq_pingpong -g 0 -n 1000",
    "conda:ibv_rc_pingpong -g 0 -n 300 -c",
    "conda:ibv_rc_pingpong -g 0 -n 300 -N",
    "conda:ibv_srq_pingpong -g 0 -n 300",
    "ibv_rc_pingpong -g 0 -n 300 -t",
    "ibv_uc_pingpong -g 0 -n 300 -c",
    "conda:ibv_uc_pingpong -g 0 -n 300 -e",
    "ibv_ud_pingpong -g 0 -n 1000 -s 1024 -c",
    "conda:ibv_ud_pingpong -g 0 -n 300 -s 1024 -e",
};
ON_EACH_NETWORK(Pingpong, kPingpongs, kPingpongs);
WITH_A_KEY(Pingpong, "ibv_rc_pingpong -g 0 -n 50 -s 65536 -c", "ibv_uc_pingpong -g 0 -n 300 -c",
           "ibv_ud_pingpong -g 0 -n 300 -s 1024 -c");

// ---- libfabric

using FiPingpong = Program;

TEST_P(FiPingpong, Runs) {
  const Ends ends = RunPair(command_, command_ + " HOST");
  const uint64_t iterations = Number("-I");
  for (const End* end : {&ends.server, &ends.client}) {
    EXPECT_THAT(end->output.out, HasSubstr(absl::StrCat(" =", iterations, " ")));
    EXPECT_GE(end->counters.at("datagrams_received"), iterations);
    EXPECT_GE(end->bytes(), iterations * Number("-S"));
  }
}

constexpr const char* kFiPingpongs[] = {"fi_pingpong -p verbs -e dgram -I 500 -S 1024 -c"};
ON_EACH_NETWORK(FiPingpong, kFiPingpongs, kFiPingpongs);

// ---- qperf

using Qperf = Program;

// The number after "NAME =" in qperf's output, or 0.
double Figure(const std::string& text, const std::string& name) {
  const size_t line = text.find(" " + name + " ");
  return line == std::string::npos ? 0 : std::atof(&text[text.find('=', line) + 1]);
}

TEST_P(Qperf, Runs) {
  const std::string& test = words_[1];
  // When its time is up, each end destroys its QP with work in flight, and the other may notice.
  const auto peer_left =
      ContainsRegex("refused (the answer to its read|.*: its queue has failed or been destroyed)");
  const Ends ends =
      RunPair("qperf", "qperf HOST -cm1 -t 1 -to 60 -uu -vs " + test + " quit", peer_left);
  const std::string& out = ends.client.output.out;
  const char* figure = absl::EndsWith(test, "_bw")    ? "bw"
                       : absl::EndsWith(test, "_lat") ? "latency"
                                                      : "msg_rate";
  EXPECT_GT(Figure(out, figure), 0) << out;
  EXPECT_EQ(std::ranges::count(ends.client.output.err, '\n'), ends.client.Diagnostics().size())
      << ends.client.output.err;
  EXPECT_GT(ends.server.counters.at("data_packets_received"), 0);
}

constexpr const char* kQperfs[] = {
    "qperf rc_bw",
    "qperf rc_bi_bw",
    "qperf rc_lat",
    "qperf rc_rdma_read_bw",
    "qperf rc_rdma_read_lat",
    "qperf rc_rdma_write_bw",
    "qperf rc_rdma_write_lat",
    "qperf rc_rdma_write_poll_lat",
    "qperf rc_compare_swap_mr",
    "qperf rc_fetch_add_mr",
    "qperf ver_rc_compare_swap",
    "qperf ver_rc_fetch_add",
};
// Each takes a second.
constexpr const char* kFewQperfs[] = {"qperf rc_bi_bw", "qperf rc_rdma_read_bw",
                                      "qperf ver_rc_fetch_add"};
ON_EACH_NETWORK(Qperf, kQperfs, kFewQperfs);

// ---- perftest

// Expects a row for each size. Its fifth column is a message rate, or a median latency.
void ExpectTable(const Output& output, const std::vector<uint64_t>& sizes, uint64_t iterations) {
  SCOPED_TRACE(output.out + output.err);
  // Its timing of the CPU's clock fails if it is preempted at a bad moment, and leaves no rates.
  const bool timed = !absl::StrContains(output.err, "Correlation coefficient");
  std::vector<uint64_t> printed;
  for (const auto line : absl::StrSplit(output.out, '\n')) {
    const std::vector<std::string> row =
        absl::StrSplit(line, absl::ByAnyChar(" \t"), absl::SkipEmpty());
    if (row.size() < 5 || !absl::ascii_isdigit(row[0][0])) continue;
    printed.push_back(std::stoull(row[0]));
    EXPECT_EQ(std::stoull(row[1]), iterations);
    const double figure = std::stod(row[4]);
    EXPECT_TRUE(!timed || (figure > 0 && std::isfinite(figure))) << line;
  }
  EXPECT_EQ(printed, sizes);
}

class Perftest : public Program {
 protected:
  bool Is(const char* part) const { return absl::StrContains(words_[0], part); }

  std::vector<uint64_t> Sizes() const {
    if (Is("atomic")) return {8};
    if (!Has("-a")) return {Number("-s", Is("_bw") ? 64 * kKiB : 2)};
    std::vector<uint64_t> sizes;
    for (uint64_t size = 2; size <= 8 * kMiB; size *= 2) sizes.push_back(size);
    return sizes;
  }
};

TEST_P(Perftest, Runs) {
  // Without -F it gives up where the CPU's frequency varies.
  const Ends ends = RunPair(command_ + " -F", command_ + " -F HOST");
  const uint64_t messages = Number("-n") * Number("-q", 1);
  ExpectTable(ends.client.output, Sizes(), messages);

  const bool both_ways = Has("-b") || Is("write_lat") || Is("send_lat");
  const End& target = Is("read") ? ends.client : ends.server;
  const End& other = Is("read") ? ends.server : ends.client;
  if (Is("atomic")) {
    // They have no payload to count.
    EXPECT_GE(ends.server.counters.at("data_packets_received"), messages);
    EXPECT_GE(ends.client.counters.at("data_packets_received"), messages);
    return;
  }
  uint64_t bytes = 0;
  for (const uint64_t size : Sizes()) bytes += messages * size;
  EXPECT_GE(target.bytes(), bytes);
  EXPECT_GE(other.bytes(), both_ways ? bytes : 0);
}

constexpr const char* kPerftests[] = {
    "ib_write_bw -n 500",
    "ib_read_bw -n 500",
    "ib_send_bw -n 500",
    "ib_atomic_bw -n 2000",
    "ib_write_lat -n 300",
    "ib_read_lat -n 300",
    "ib_send_lat -n 300",
    "ib_atomic_lat -n 300",
    "ib_write_bw -a -n 5",
    "ib_write_bw -b -q 16 -n 20",
    "ib_read_bw -b -n 300",
    "ib_send_bw -q 16 -n 100 -s 16384",
    "ib_send_bw -e -n 500",
    "ib_send_lat -e -n 1000",
    "ib_write_lat -n 50 -s 65536",
    "ib_atomic_bw -A CMP_AND_SWAP -q 16 -n 200",
    "ib_write_bw -R -n 500",
    "ib_read_bw -R -q 16 -n 20",
    "ib_send_lat -R -n 300",
    "ib_write_bw -c UC -n 500",
    "ib_write_lat -c UC -n 300",
    // These post all their receives first, since a message that finds none is lost.
    "ib_send_bw -c UC -n 500",
    "ib_send_lat -c UC -n 300",
    "ib_send_bw -c UD -n 2000 -r 2000 -s 1024",
    "ib_send_lat -c UD -n 300",
    "ib_send_bw -R -c UD -n 500 -s 1024",
    "ib_send_lat -R -c UD -n 300",
};
ON_EACH_NETWORK(Perftest, kPerftests, kPerftests);

class FabricCut : public Isolated {
 protected:
  static constexpr uint64_t kMessages = 1024;
  static constexpr uint64_t kBytes = kMessages * 64 * kKiB;

  void SetUp() override { Prepare(Network::kFabric, "ib_write_bw"); }

  // Returns the bytes that the server's device placed.
  static uint64_t WriteWhileCutting(const std::string& router, const std::string& flags) {
    const auto passed = [&] { return std::stoull(Fabric("bytes " + router)); };
    const uint64_t before = passed();
    // At this rate the run would take half a minute, so the cut cannot come too late.
    Fabric("rate all 4 64");
    const std::string command = absl::StrCat("ib_write_bw -F -n ", kMessages, " ", flags);
    Pair pair(Network::kFabric, command, command + " HOST");
    Eventually([&] { return !pair.running() || passed() > before + kMiB / 8; });
    Fabric("cut " + router);
    EXPECT_TRUE(pair.running());
    Fabric("rate all 500");

    const Ends ends = pair.Finish();
    if (HasFailure()) return 0;
    EXPECT_THAT(ends.server.Diagnostics(), testing::IsEmpty());
    EXPECT_THAT(ends.client.Diagnostics(), testing::IsEmpty());
    ExpectTable(ends.client.output, {64 * kKiB}, kMessages);
    EXPECT_THAT(ends.server.bytes_by_plane, testing::Each(testing::Gt(0)));
    EXPECT_GT(ends.client.counters.at("plane_failures"), 0);
    return ends.server.bytes();
  }
};

TEST_F(FabricCut, WritesGoOnOverTheOtherPlanes) { EXPECT_EQ(WriteWhileCutting("p1", ""), kBytes); }

// With -R the two ends also exchange their results over RDMA, and so need no TCP of their own.
TEST_F(FabricCut, AConnectionOutlivesThePlaneThatItWasMadeOn) {
  EXPECT_GE(WriteWhileCutting("p0", "-R"), kBytes);
}

}  // namespace
}  // namespace metaroce::cli
