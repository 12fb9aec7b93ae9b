#include "providers/wrappers/capture/capture_provider.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

#include "providers/wrappers/capture/outer_headers.h"
#include "tests/providers/contract.h"
#include "tests/providers/udp/open.h"
#include "tests/providers/wrappers/capture/frames.h"

namespace metaroce::testing {
namespace {

using frames::Hex;
using frames::ReadPcap;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::SizeIs;

std::string TextOf(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

std::string NewDirectory() {
  std::string path = ::testing::TempDir() + "metaroce-capture-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) std::abort();
  return path + "/";
}

absl::StatusOr<std::unique_ptr<Provider>> OpenCapturing(const std::string& path,
                                                        uint64_t limit_bytes = 1 << 20) {
  return WithCapture(OpenUdp(UdpConfig({"2"})),
                     {.capture = path, .capture_limit_bytes = limit_bytes});
}

ProviderPair OpenCapturingPair() {
  const std::string directory = NewDirectory();
  ProviderPair pair = {OpenCapturing(directory + "a").value(),
                       OpenCapturing(directory + "b").value()};
  std::filesystem::remove_all(directory);
  return pair;
}

INSTANTIATE_TEST_SUITE_P(Capture, ProviderContract,
                         ::testing::Values(Subject{"AroundUdp", OpenCapturingPair}), SubjectName);

class CaptureFile : public ::testing::Test {
 protected:
  ~CaptureFile() override { std::filesystem::remove_all(directory_); }

  std::string Refusal(const std::string& name) const {
    return std::string(OpenCapturing(directory_ + name).status().message());
  }

  const std::string directory_ = NewDirectory();
  const std::string path_ = directory_ + "a.pcap";
};

TEST_F(CaptureFile, ShardsShareOneFileAndOneLimit) {
  constexpr size_t kFileHeader = 24;
  constexpr size_t kRecord = 16 + 42 + 100;
  std::vector<std::unique_ptr<Provider>> shards;
  shards.push_back(OpenCapturing(path_, kFileHeader + 1000 * kRecord + 50).value());
  while (shards.size() < 4) shards.push_back(shards[0]->OpenShard().value());
  std::vector<std::thread> threads;
  threads.reserve(shards.size());
  for (const auto& shard : shards) {
    threads.emplace_back([&shard] {
      for (int i = 0; i < 100; ++i) Send(*shard, MakePackets(3, 100, RouteTo(*shard)));
    });
  }
  for (std::thread& thread : threads) thread.join();

  EXPECT_EQ(std::filesystem::file_size(path_), kFileHeader + 1000 * kRecord);
  EXPECT_THAT(ReadPcap(path_), SizeIs(1000));
  Counters sum;
  for (const auto& shard : shards) shard->AddCounters(sum);
  EXPECT_EQ(sum.capture_drops, 200);
}

TEST_F(CaptureFile, HoldsBothDirectionsWhileTheDeviceIsStillOpen) {
  const auto a = OpenCapturing(path_).value();
  const auto b = OpenUdp(UdpConfig({"2"}));
  const auto before = std::chrono::system_clock::now().time_since_epoch();
  Send(*a, MakePackets(2, 100, RouteTo(*b, 1)), std::chrono::steady_clock::now());
  Send(*b, MakePackets(1, 200, RouteTo(*a), 7));
  ASSERT_THAT(Await(*a, 1), SizeIs(1));

  const std::vector<frames::Record> records = ReadPcap(path_);
  ASSERT_THAT(records, SizeIs(3));
  EXPECT_EQ(records[1].bytes.substr(26, 8), Hex("7f000002 7f000002"));
  EXPECT_EQ(records[1].bytes.substr(36, 2), frames::Big16(b->info().planes[1].port));
  EXPECT_EQ(records[1].bytes.substr(42), TextOf(Pattern(1, 100)));
  EXPECT_EQ(records[2].bytes.substr(36, 2), frames::Big16(a->info().planes[0].port));
  EXPECT_EQ(records[2].bytes.substr(42), TextOf(Pattern(7, 200)));
  EXPECT_LT(abs(records[0].time - before), std::chrono::hours(1));
  EXPECT_EQ(std::filesystem::status(path_).permissions(), std::filesystem::perms{0600});
  EXPECT_EQ(CountersOf(*a).capture_drops, 0);
}

TEST_F(CaptureFile, EndsAtAWholeFrameWithinItsLimitAndTrafficGoesOn) {
  const auto a = OpenCapturing(path_, 1024).value();
  const auto b = OpenUdp(UdpConfig({"2"}));
  Send(*a, MakePackets(5, 300, RouteTo(*b)));
  Send(*a, MakePackets(1, 16, RouteTo(*b)));
  EXPECT_THAT(Await(*b, 6), SizeIs(6));
  EXPECT_THAT(ReadPcap(path_), SizeIs(2));
  EXPECT_EQ(CountersOf(*a).capture_drops, 4);
}

TEST_F(CaptureFile, CountsWhatAFailedWriteLost) {
  const auto a = OpenCapturing(path_).value();
  Send(*a, MakePackets(1, 300, RouteTo(*a)));
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit low = {1024, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &low), 0);
  Send(*a, MakePackets(3, 300, RouteTo(*a)));
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
  std::signal(SIGXFSZ, handler);
  Send(*a, MakePackets(1, 16, RouteTo(*a)));
  EXPECT_THAT(ReadPcap(path_), SizeIs(1));
  EXPECT_EQ(CountersOf(*a).capture_drops, 4);
}

TEST_F(CaptureFile, KeepsWithinTheProcessLimitThatWouldKillIt) {
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit low = {1024, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &low), 0);
  const auto a = OpenCapturing(path_).value();
  Send(*a, MakePackets(5, 300, RouteTo(*a)));
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);
  EXPECT_THAT(ReadPcap(path_), SizeIs(2));
}

TEST_F(CaptureFile, IsNumberedWhileAnotherDeviceHasTheNameAndOtherwiseReplaced) {
  auto first = OpenCapturing(path_).value();
  Send(*first, MakePackets(1, 16, RouteTo(*first)));
  const auto second = OpenCapturing(path_).value();
  Send(*second, MakePackets(2, 16, RouteTo(*second)));
  EXPECT_THAT(ReadPcap(path_), SizeIs(1));
  EXPECT_THAT(ReadPcap(directory_ + "a.1.pcap"), SizeIs(2));
  first.reset();
  first = OpenCapturing(path_).value();
  EXPECT_THAT(ReadPcap(path_), SizeIs(0));
}

TEST_F(CaptureFile, MayBeNamedForTheProcess) {
  ASSERT_TRUE(OpenCapturing(directory_ + "%p.pcap").ok());
  EXPECT_THAT(ReadPcap(directory_ + std::to_string(getpid()) + ".pcap"), SizeIs(0));
}

TEST_F(CaptureFile, DestroysNothingElseAndSaysWhatIsInTheWay) {
  frames::WriteFile(directory_ + "notes", "keep this");
  std::filesystem::create_symlink("notes", directory_ + "link");
  ASSERT_EQ(mkfifo((directory_ + "pipe").c_str(), 0600), 0);
  EXPECT_THAT(Refusal("notes"), HasSubstr("notes': that file is not an earlier capture"));
  for (const char* name : {"link", "pipe", ""}) {
    EXPECT_THAT(Refusal(name), HasSubstr("a directory, a link, a pipe or a device")) << name;
  }
  EXPECT_THAT(Refusal("none/a.pcap"), EndsWith("none/a.pcap': No such file or directory"));
  EXPECT_EQ(frames::ReadFile(directory_ + "notes"), "keep this");
}

Endpoint EndpointAt(const std::string& host, uint32_t port) {
  Endpoint endpoint = {.port = port};
  std::ranges::copy(Hex(host), endpoint.host.begin());
  return endpoint;
}

// Of four bytes that a provider of this name sends with entropy 5, as class 0x62.
std::string HeadersOf(const std::string& name, const Endpoint& from, const Endpoint& to) {
  const ProviderInfo info = {
      .name = name, .planes = {from}, .has_mcrc = name != "ethernet", .entropy_values = 16};
  Bytes pdu(4, std::byte{1});
  return TextOf(
      capture::OuterHeaders(info).For({pdu, {to, 21, 0, 0x62}}, capture::Direction::kSent));
}

TEST(CaptureHeaders, AreIpv4WithItsChecksum) {
  EXPECT_EQ(HeadersOf("udp", EndpointAt("0000 0000 0000 0000 0000 ffff 0a00 0001", 2766),
                      EndpointAt("0000 0000 0000 0000 0000 ffff 0a00 0002", 9000)),
            Hex("02000a00fffd 02000a00fffe 0800 4562 0020 0000 4000 40 11 2669 0a000001 0a000002"
                "c005 2328 000c 0000"));
}

TEST(CaptureHeaders, AreIpv6WithAUsualPortWhereTheProviderHasNone) {
  const std::string from = "fd00 0000 0000 0000 0000 0000 0000 0001";
  const std::string to = "fd00 0000 0000 0000 0000 0000 0000 0002";
  EXPECT_EQ(HeadersOf("ibverbs", EndpointAt(from, 17), EndpointAt(to, 2766 + 0x10001)),
            Hex("0200fd000002 0200fd000001 86dd 66200000 000c 11 40" + from + to +
                "c005 0acf 000c 38fb"));
}

TEST(CaptureHeaders, KeepTheEncapsulationsWithoutIp) {
  const Endpoint from = EndpointAt("fe80 0000 0000 0000 0000 00ff fe00 000a", 0);
  const Endpoint to = EndpointAt("fe80 0000 0000 0000 0000 00ff fe00 000b", 0);
  EXPECT_EQ(HeadersOf("ethernet", from, to), Hex("02000000000b 02000000000a 88b6"));
  EXPECT_EQ(HeadersOf("esun", from, to), Hex("02000000000b 02000000000a fc0e ae 0005 f0"));
}

}  // namespace
}  // namespace metaroce::testing
