// Captures of real traffic, which must pass however little of it they show.

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <iterator>
#include <thread>
#include <vector>

#include "base/random.h"
#include "samples.h"
#include "tests/support/host.h"

namespace metaroce::cli {
namespace {

using CheckTraffic = CheckCommand;

test::PairOptions FourPlanes(const std::string& capture, const Faults& faults) {
  return {.network = {.planes = 4, .max_pdu = 1200},
          .config = {.capture = capture, .faults = faults},
          .connect = false};
}

TEST_F(CheckTraffic, PassesOurCapturesUnderFaultsAndAnyPartOfThem) {
  test::SimPair pair(
      FourPlanes(PathOf("a.pcap"), {.loss = 0.05, .reorder = 0.2, .duplicate = 0.05}));
  DoEverything(pair);
  Random random(1);
  for (const char* name : {"a.pcap", "a.1.pcap"}) {
    SCOPED_TRACE(name);
    const nlohmann::json report = Report(frames::ReadFile(PathOf(name)));
    EXPECT_EQ(report["status"], 0) << report;
    for (const char* key : {"retransmissions", "overtaken", "duplicates"})
      EXPECT_GT(report[key], 0) << key;

    const Records all = frames::ReadPcap(PathOf(name));
    for (const uint32_t percent_lost : {0, 5, 30, 60}) {
      Records part;
      for (size_t i = random.Below(all.size() / 2); i < all.size(); ++i) {
        if (random.Below(100) >= percent_lost) part.push_back(all[i]);
      }
      const Output output = Check(frames::Pcap(part));
      EXPECT_EQ(output.status, 0) << percent_lost << "% lost:\n" << output.out;
    }
  }
}

TEST_F(CheckTraffic, ReadsPacketsThatWentAsFragments) {
  test::SimPair pair(FourPlanes(PathOf("a.pcap"), {}));
  pair.network.SetTap([](SimPacket& packet) { packet.drop = packet.datagram.bytes.size() > 1080; });
  DoEverything(pair);
  EXPECT_GT(pair.a.qp.counters().packets_fragmented, 0U);
  for (const char* name : {"a.pcap", "a.1.pcap"}) {
    const nlohmann::json report = Report(frames::ReadFile(PathOf(name)));
    EXPECT_EQ(report["status"], 0) << report;
  }
}

TEST_F(CheckTraffic, CountsDatagramsAndTheirReceipts) {
  constexpr size_t kDatagrams = 50;
  test::SimPair pair(FourPlanes(PathOf("a.pcap"), {}));
  DatagramQueuePair from = pair.a.domain.CreateDatagramQueuePair(pair.a.cq).value();
  DatagramQueuePair to = pair.b.domain.CreateDatagramQueuePair(pair.b.cq).value();
  to.Accept(7);
  const test::Memory source(pair.a.domain, 101);
  const test::Memory target(pair.b.domain, kGrhBytes + source.bytes.size());
  for (size_t i = 0; i < kDatagrams; ++i) {
    ASSERT_OK(to.Receive(target.region));
    ASSERT_OK(from.Send(
        source.region,
        {.host = pair.b.device.endpoints()[0].host, .qp_number = to.number(), .q_key = 7}));
  }
  ASSERT_TRUE(pair.Finish(kDatagrams, kDatagrams));
  const nlohmann::json report = Report(frames::ReadFile(PathOf("a.pcap")));
  EXPECT_EQ(report["status"], 0) << report;
  EXPECT_EQ(report["datagrams"], kDatagrams);
  EXPECT_GT(report["receipts"], 0);
}

TEST_F(CheckTraffic, PassesTheCaptureOfADeviceWithSeveralShards) {
  constexpr uint32_t kShards = 3;
  {
    const Config config = {
        .planes = {"2"}, .capture = PathOf("a.pcap"), .threads = 4, .faults = {.loss = 0.02}};
    test::Host a(Device::Open(config).value());
    test::Host b(Device::Open(config).value());
    const test::Memory source(a.domain, 40000);
    std::vector<std::jthread> threads;
    threads.reserve(kShards);
    for (uint32_t shard = 0; shard < kShards; ++shard) {
      threads.emplace_back([&, shard] {
        // The last connection joins two shards of one device.
        test::Host& peer = shard + 1 < kShards ? b : a;
        const test::Memory target(peer.domain, source.bytes.size());
        CompletionQueue ours = a.device.CreateCompletionQueue({.shard = shard}).value();
        CompletionQueue theirs = peer.device.CreateCompletionQueue({.shard = shard + 1}).value();
        QueuePair from = a.domain.CreateQueuePair(ours).value();
        QueuePair to = peer.domain.CreateQueuePair(theirs).value();
        test::Connect(from, to);
        for (int i = 0; i < 30; ++i) {
          ASSERT_OK(from.Write(source.region, target.region.remote()));
          ASSERT_TRUE(ours.Wait().value().ok());
        }
      });
    }
    threads.clear();
    EXPECT_EQ(a.device.max_shards(), 4);
    EXPECT_EQ(a.device.counters().capture_drops, 0);
  }
  EXPECT_FALSE(std::filesystem::exists(PathOf("a.2.pcap")));
  const nlohmann::json report = Report(frames::ReadFile(PathOf("a.pcap")));
  EXPECT_EQ(report["status"], 0) << report;
  EXPECT_GE(report["packets"], kShards * 300) << report;
}

TEST_F(CheckTraffic, BlamesCorruptionOnTheMcrcAlone) {
  test::SimPair pair(FourPlanes(PathOf("a.pcap"), {.corrupt = 0.05}));
  DoEverything(pair);
  const nlohmann::json report = Report(frames::ReadFile(PathOf("a.pcap")));
  ASSERT_EQ(report["rules"].size(), 1) << report;
  EXPECT_EQ(report["rules"][0]["rule"], "mcrc");
  EXPECT_EQ(report["violations"],
            pair.a.device.counters().faults_corrupted + pair.b.device.counters().faults_corrupted);
}

TEST_F(CheckTraffic, StrictlyFollowsAConnectionOverItsPlanes) {
  test::SimPair pair(FourPlanes("", {}));
  Records records;
  pair.network.SetTap([&](SimPacket& packet) {
    const auto host = [&](size_t number) {
      return static_cast<char>(10 * packet.datagram.route.plane + number + 1);
    };
    const std::string pdu(reinterpret_cast<const char*>(packet.datagram.bytes.data()),
                          packet.datagram.bytes.size());
    records.push_back({frames::Ipv4(frames::Udp(pdu), host(packet.from_host), host(packet.to_host)),
                       pair.network.now().time_since_epoch()});
    packet.drop = records.size() % 23 == 0;
  });
  DoEverything(pair);
  pair.network.SetTap(nullptr);
  constexpr uint32_t kRawIp = 101;
  const Output whole = Check(frames::Pcap(records, kRawIp), "--strict");
  EXPECT_EQ(whole.status, 0) << whole.out;
  records.erase(records.begin());
  EXPECT_EQ(Check(frames::Pcap(records, kRawIp), "--strict").status, 1);
}

TEST_F(CheckTraffic, FindsNoPayloadInAKeyedCaptureAndPassesItWithTheKey) {
  const std::string key = WriteKeys({FixedKey(1)});
  const auto capture = [&](const std::string& name, const std::string& key_file) {
    test::PairOptions options = FourPlanes(PathOf(name), {.loss = 0.05, .duplicate = 0.05});
    options.config.psp_key_file = key_file;
    test::SimPair pair(options);
    DoEverything(pair);
    return frames::ReadFile(PathOf(name));
  };
  const std::string clear = capture("clear.pcap", "");
  const std::string keyed = capture("keyed.pcap", key);
  // What DoEverything() writes and sends.
  const std::vector<std::byte> pattern = test::Pattern(9001, 1);
  for (size_t at = 0; at < pattern.size() - 8; at += 256) {
    const std::string piece(reinterpret_cast<const char*>(&pattern[at]), 8);
    EXPECT_NE(clear.find(piece), std::string::npos) << at;
    EXPECT_EQ(keyed.find(piece), std::string::npos) << at;
  }

  const nlohmann::json report = Report(keyed, "--key " + key);
  EXPECT_EQ(report["status"], 0) << report;
  EXPECT_EQ(report["psp_decrypted"], report["psp_packets"]);
  for (const char* name : {"psp_handshakes", "retransmissions", "duplicates"}) {
    EXPECT_GT(report[name], 0) << name;
  }
  const nlohmann::json keyless = Report(keyed);
  EXPECT_EQ(keyless["verdict"], "nothing_checked");
  EXPECT_EQ(keyless["psp_unchecked"], report["psp_packets"]);

  Records late = frames::ReadPcap(PathOf("keyed.pcap"));
  late.erase(late.begin(), late.begin() + std::ssize(late) / 2);
  const Output output = Check(frames::Pcap(late), "--key " + key);
  EXPECT_EQ(output.status, 0) << output.out;
}

class CheckTcpdump : public CheckCommand {
 protected:
  void SetUp() override {
    if (RunProgram({"tcpdump", "--version"}).status != 0) GTEST_SKIP() << "tcpdump is missing";
    if (RunProgram(Words(unshare_, {"true"})).status != 0) {
      GTEST_SKIP() << "cannot make a network namespace";
    }
  }

  // Of `metaroce perf` on four planes in a new namespace.
  std::string Capture(const std::string& interface, const std::string& flags) const {
    const std::string path = PathOf("tcpdump.pcap");
    const std::string script =
        "PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && "
        "exec tcpdump -Z root -U --immediate-mode -s 65600 -B 65536 -i $0 -w \"$1\" udp";
    Command tcpdump(Words(unshare_, {"sh", "-c", script, interface, path}),
                    {.program = "/usr/bin/env"});
    tcpdump.AwaitLine("listening on");
    std::vector<std::string> words =
        Words(nsenter_, {std::to_string(tcpdump.pid()), METAROCE_COMMAND});
    for (const std::string& word :
         Words("perf write_bw --local --planes 4 -s 64K -n 16 " + flags)) {
      words.push_back(word);
    }
    const Output perf = RunProgram(words);
    EXPECT_EQ(perf.status, 0) << perf.err;
    EXPECT_TRUE(perf.status == 0 &&
                Eventually([&] { return std::filesystem::file_size(path) > 256 << 10; }));
    kill(tcpdump.pid(), SIGTERM);
    EXPECT_EQ(tcpdump.Finish().status, 0);
    return frames::ReadFile(path);
  }

 private:
  const bool root_ = geteuid() == 0;
  const std::string unshare_ = root_ ? "unshare -n" : "unshare -n --map-current-user --keep-caps";
  const std::string nsenter_ = root_ ? "nsenter -n -t" : "nsenter -n -U --preserve-credentials -t";
};

TEST_F(CheckTcpdump, PassesItsCapturesWithBatchesAndFaults) {
  for (const char* interface : {"lo", "any"}) {
    const nlohmann::json report =
        Report(Capture(interface, "--faults loss=0.03,reorder=0.05,seed=7"));
    EXPECT_EQ(report["status"], 0) << report;
    EXPECT_GT(report["batches"], 0);
    EXPECT_GT(report["packets"], 50);
  }
}

TEST_F(CheckTcpdump, SplitsBatchesOfPspWithAndWithoutTheKey) {
  const std::string key = WriteKeys({FixedKey(1)});
  const std::string capture = Capture("lo", "--set psp_key_file=" + key);
  const nlohmann::json report = Report(capture, "--key " + key);
  EXPECT_EQ(report["status"], 0) << report;
  EXPECT_GT(report["batches"], 0);
  EXPECT_GT(report["packets"], 50);
  EXPECT_EQ(Report(capture)["psp_unchecked"], report["psp_decrypted"]);
}

}  // namespace
}  // namespace metaroce::cli
