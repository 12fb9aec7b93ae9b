// Programs that find each other through librdmacm.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <tuple>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "program.h"

namespace metaroce::cli {
namespace {

using ::testing::HasSubstr;

// ---- rdmacm-utils

using Rping = Program;

// In each round the server reads the client's text, and writes it back.
TEST_P(Rping, Runs) {
  const Ends ends = RunPair(command_ + " -s -a HOST", command_ + " -c -v -a HOST");
  const uint64_t rounds = Number("-C");
  EXPECT_TRUE(absl::StrContains(ends.client.output.out,
                                absl::StrCat("ping data: rdma-ping-", rounds - 1, ": ")));
  EXPECT_GE(ends.server.bytes(), rounds * Number("-S"));
  EXPECT_GE(ends.client.bytes(), rounds * Number("-S"));
}

constexpr const char* kRpings[] = {"rping -V -C 200 -S 20000", "conda:rping -V -C 50 -S 20000"};
ON_EACH_NETWORK(Rping, kRpings, kRpings);
WITH_A_KEY(Rping, kRpings[0]);

using Exchanges = Program;

// Each end sends -C messages of -S bytes on each of -c ids.
TEST_P(Exchanges, Runs) {
  const Ends ends = RunPair(command_, command_ + " -s HOST");
  for (const End* end : {&ends.server, &ends.client}) {
    EXPECT_THAT(end->output.out, HasSubstr("data transfers complete"));
    EXPECT_GE(end->bytes(), Number("-c", 1) * Number("-C") * Number("-S"));
  }
}

constexpr const char* kExchanges[] = {"udaddy -c 4 -C 250 -S 1000", "conda:udaddy -C 100 -S 1000",
                                      "ucmatose -c 4 -C 100 -S 5000 -m",
                                      "conda:ucmatose -P ib -C 100 -S 5000"};
ON_EACH_NETWORK(Exchanges, kExchanges, kExchanges);
WITH_A_KEY(Exchanges, kExchanges[0], kExchanges[2]);

using Endpoints = Program;

TEST_P(Endpoints, Runs) {
  constexpr uint64_t kMessageBytes = 16;
  const std::string client =
      Located(absl::StrReplaceAll(std::get<1>(GetParam()), {{"server", "client"}}));
  const Ends ends = RunPair(command_, client + " -s HOST");
  for (const End* end : {&ends.server, &ends.client})
    EXPECT_THAT(end->output.out, HasSubstr(": end 0"));
  EXPECT_EQ(ends.server.bytes(), kMessageBytes);
}

constexpr const char* kEndpoints[] = {"rdma_server", "conda:rdma_server", "conda:rdma_xserver"};
ON_EACH_NETWORK(Endpoints, kEndpoints, kEndpoints);

// ---- UCX

using UcxListener = Program;

// None of UCX's programs connects by socket address, but one of its examples does.
TEST_P(UcxListener, ServesItsExampleClient) {
  constexpr uint64_t kBytes = 100'000;
  const TemporaryDirectory directory;
  const std::string example = directory.path() + "/example";
  const std::string report = directory.path() + "/report";
  const std::string prefix = Located("conda:..");
  const Output compiled =
      Command({"-x", "c", prefix + "/share/ucx/examples/ucp_client_server.c", "-o", example,
               "-I" + prefix + "/include", "-L" + prefix + "/lib", "-Wl,-rpath," + prefix + "/lib",
               "-lucp", "-lucs"},
              {.program = COMPILER})
          .Finish();
  ASSERT_EQ(compiled.status, 0) << compiled.err;

  const std::string run =
      absl::StrCat("run --set timeout=1min --set hrnr_timeout=1min --planes ", kPlanes);
  const std::string size = std::to_string(kBytes);
  // It serves for ever.
  Command server(Words(run, {"--", example, "-s", size}));
  server.AwaitLine("server is listening");
  const Output client =
      Command(Words(run, {"--report", report, "--", example, "-s", size, "-a", "127.0.0.1"}))
          .Finish();
  EXPECT_EQ(client.status, 0) << client.err;
  End end;
  end.ReadReport(report);
  EXPECT_GE(end.bytes(), kBytes);
}

INSTANTIATE_TEST_SUITE_P(Clean, UcxListener,
                         testing::Combine(testing::Values(Network::kLoopback),
                                          testing::Values("conda:ucx_info")),
                         NameOf);

// ---- fio

using Fio = Program;

TEST_P(Fio, Runs) {
  constexpr uint64_t kBytes = 8 * kMiB;
  // Each job is a forked process, which ends with _exit().
  const std::string job =
      absl::StrCat("fio --name job --ioengine rdma --port 8998 --bs 64k --size ", kBytes);
  const std::string& verb = words_[1];
  // Its sends do not wait for a receive, so the server posts them all first.
  const Ends ends = RunPair(job + " --iodepth 128 --rw read",
                            job + " --iodepth 8 --rw write --hostname HOST --verb " + verb);
  EXPECT_THAT(ends.client.output.out, HasSubstr("io=8192KiB"));
  EXPECT_GE((verb == "read" ? ends.client : ends.server).bytes(), kBytes);
}

constexpr const char* kFios[] = {"fio write", "fio read", "fio send"};
ON_EACH_NETWORK(Fio, kFios, kFios);

}  // namespace
}  // namespace metaroce::cli
