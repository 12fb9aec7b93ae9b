// `metaroce stat`, `drain` and `restore`, on devices of this process and of its children.

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <nlohmann/json.hpp>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "command.h"
#include "tests/support/contact.h"
#include "tests/support/host.h"
#include "tests/support/key_file.h"
#include "tools/stat/sample.h"

namespace metaroce::cli {
namespace {

using nlohmann::json;
using test::Host;
using test::Memory;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

constexpr Duration kPatience = std::chrono::seconds(60);
constexpr int kIntervalNs = 20'000'000;

Output OnSelf(const std::string& verb, const std::string& more = "") {
  return RunCommand(absl::StrCat(verb, " ", getpid(), " ", more));
}

std::string TableOfSelf(const std::string& more = "") {
  return OnSelf("stat", "-i 1ms -n 1 " + more).out;
}

// None if it fails.
json DevicesOf(pid_t pid) {
  const Output output =
      RunCommand(absl::StrCat("stat ", pid, " --json -n 1 -i ", kIntervalNs, "ns"));
  return output.status == 0 ? json::parse(output.out)["devices"] : json::array();
}

Output Shell(const std::string& script) {
  return Command({"-c", script, METAROCE_COMMAND}, {.program = "/bin/sh"}).Finish();
}

class Stat : public testing::Test {
 protected:
  Stat() { test::Connect(a_.qp, b_.qp); }

  void Write() {
    EXPECT_OK(a_.qp.Write(source_.region, target_.region.remote()));
    EXPECT_THAT(a_.cq.Wait(kPatience).value(), test::Succeeded(0));
  }

  // Flows that time out on a descheduled peer would otherwise soon try a drained plane.
  Host a_{Device::Open({.planes = {"127.0.0.1", "127.0.0.2"},
                        .transport = {.port_migration_limit = 255,
                                      .timeout = kPatience,
                                      .hrnr_timeout = kPatience}})
              .value()};
  Host b_{Device::Open({.planes = {"2"}}).value()};
  Memory source_{a_.domain, 1 << 20};
  Memory target_{b_.domain, 1 << 20};
};

TEST_F(Stat, ShowsEachDeviceWithItsPlanesAndQueuePairs) {
  Write();
  json devices = DevicesOf(getpid());
  ASSERT_EQ(devices.size(), 2U);
  json& qp = devices[0]["qps"][0];
  EXPECT_EQ(devices[0]["device"], a_.device.planes()[0]);
  EXPECT_EQ(devices[0]["planes"][1]["name"], "127.0.0.2");
  EXPECT_EQ(qp["qp"], a_.qp.number());
  EXPECT_EQ(qp["state"], "connected");
  EXPECT_EQ(qp["peer"], b_.device.planes()[0]);
  EXPECT_EQ(qp["peer_qp"], b_.qp.number());
  EXPECT_GT(qp["rtt_ns"], 0);
  EXPECT_EQ(qp["window"], a_.qp.send_state().qwnd);
  EXPECT_EQ(qp["window"],
            qp["planes"][0]["window"].get<int>() + qp["planes"][1]["window"].get<int>());
  EXPECT_EQ(qp["planes"][1]["bytes_sent"], a_.qp.counters().planes[1].bytes_sent);
  EXPECT_EQ(qp["send_gbps"], 0);
  EXPECT_EQ(devices[1]["bytes_received"], 1 << 20);

  EXPECT_THAT(
      TableOfSelf(absl::StrFormat("--qp %#x --device %s", a_.qp.number(), a_.device.planes()[0])),
      HasSubstr(b_.device.planes()[1]));
  ExpectOneLineError(OnSelf("stat", "--qp 1"), "there is no QP 0x1");
  ExpectOneLineError(OnSelf("stat", "--device eth0"), a_.device.planes()[0]);
}

TEST_F(Stat, ShowsASilentPlaneAsFailedAtBothEndsThoughTheyAreIdle) {
  Host silent(Device::Open({.planes = {"2"}, .faults = {.loss = 1, .planes = 0b10}}).value());
  Host other(Device::Open({.planes = {"2"}}).value());
  test::Connect(silent.qp, other.qp);
  const auto states = [](const json& device) {
    return absl::StrCat(device["planes"][0]["state"].get<std::string>(), " ",
                        device["planes"][1]["state"].get<std::string>());
  };
  EXPECT_TRUE(Eventually([&] {
    std::vector<std::string> all;
    for (const json& device : DevicesOf(getpid())) all.push_back(states(device));
    return std::ranges::count(all, "up failed") == 2 && std::ranges::count(all, "up up") == 2;
  }));
}

TEST_F(Stat, MeasuresGoodputInEachInterval) {
  std::atomic<bool> done = false;
  std::thread writer([&] {
    while (!done) Write();
  });
  EXPECT_TRUE(Eventually([] {
    json devices = DevicesOf(getpid());
    return devices[0]["qps"][0]["send_gbps"] > 0 && devices[1]["planes"][0]["receive_gbps"] > 0;
  }));
  const std::string lines = OnSelf("stat", "--json -i 1ms -n 3").out;
  done = true;
  writer.join();
  EXPECT_EQ(std::ranges::count(lines, '\n'), 3);
}

TEST_F(Stat, ShowsWhichPlaneNeedsRetransmissions) {
  Host lossy(Device::Open({.planes = {"2"},
                           .faults = {.loss = 0.1, .planes = 0b10},
                           .transport = {.timeout = kPatience}})
                 .value());
  QueuePair peer = b_.domain.CreateQueuePair(b_.cq).value();
  test::Connect(lossy.qp, peer);
  const Memory source(lossy.domain, 1 << 20);
  ASSERT_TRUE(Eventually([&] {
    EXPECT_OK(lossy.qp.Write(source.region, target_.region.remote()));
    EXPECT_THAT(lossy.cq.Wait(kPatience).value(), test::Succeeded(0));
    return lossy.qp.counters().planes[1].retransmissions > 0;
  }));
  const Counters counters = lossy.qp.counters();
  json device = json::parse(
      OnSelf("stat", "--json -i 1ms -n 1 --device " + lossy.device.planes()[0]).out)["devices"][0];
  EXPECT_EQ(device["qps"][0]["retransmissions"], counters.retransmissions);
  EXPECT_EQ(device["qps"][0]["planes"][1]["retransmissions"], counters.planes[1].retransmissions);
  EXPECT_EQ(device["planes"][1]["retransmissions"], counters.planes[1].retransmissions);
}

TEST_F(Stat, TracesASendWithNoReceiveAtBothEnds) {
  ASSERT_OK(a_.qp.Send(source_.region, {.id = 77}));
  ASSERT_TRUE(Eventually([&] { return a_.qp.counters().brnr_bits_received > 0; }));
  EXPECT_THAT(TableOfSelf(),
              ContainsRegex("send of 1048576 bytes, id 77, .* the peer to post a receive"));
  EXPECT_THAT(TableOfSelf(), HasSubstr("the peer waits for a receive to be posted"));

  ASSERT_OK(b_.qp.Receive(target_.region));
  ASSERT_OK(b_.qp.Receive(target_.region));
  ASSERT_THAT(a_.cq.Wait(kPatience).value(), test::Succeeded(77));
  EXPECT_EQ(DevicesOf(getpid())[1]["qps"][0]["tags"][0],
            json({{"tag", 0}, {"requests", 0}, {"receives", 1}, {"unpolled", 1}}));
}

TEST_F(Stat, PutsAQueuePairInErrorAheadOfManyIdleOnes) {
  std::vector<QueuePair> qps;
  while (qps.size() < 100) qps.push_back(a_.domain.CreateQueuePair(a_.cq).value());
  qps[70].Abort();
  const std::string table = TableOfSelf();
  EXPECT_THAT(table, ContainsRegex(absl::StrFormat("QP %#x: .*aborted", qps[70].number())));
  EXPECT_THAT(table, HasSubstr("and 81 more"));
  EXPECT_THAT(TableOfSelf("--all"), Not(HasSubstr("more")));
}

TEST_F(Stat, CountsWhatIsRefusedForItsKey) {
  const test::KeyFile key;
  Host keyed(Device::Open({.psp_key_file = key.path()}).value());
  EXPECT_THAT(TableOfSelf(), testing::AllOf(ContainsRegex("under PSP with key [0-9a-f]{8}"),
                                            Not(HasSubstr("refused"))));
  Host clear(Device::Open().value());
  ASSERT_OK(keyed.qp.Discover(test::ContactOf(clear.qp.address())));
  ASSERT_OK(clear.qp.Discover(test::ContactOf(keyed.qp.address())));
  EXPECT_TRUE(Eventually([] {
    return testing::Value(TableOfSelf(),
                          testing::AllOf(ContainsRegex("refused: [1-9][0-9]* not under PSP"),
                                         ContainsRegex("refused: [1-9][0-9]* under PSP, though")));
  }));
}

TEST(StatManual, AnswersForAProgramThatDrivesNothing) {
  Host a(Device::Open({.progress = Progress::kManual}).value());
  const Host b(Device::Open({.progress = Progress::kManual}).value());
  ASSERT_OK(a.qp.Connect(b.qp.address()));
  ASSERT_OK(a.qp.Send({}));
  a.device.Progress();
  EXPECT_THAT(TableOfSelf(), HasSubstr("for acks; none has ever come"));
  json devices = DevicesOf(getpid());
  EXPECT_GE(devices[0]["qps"][0]["tags"][0]["oldest"]["age_ns"], kIntervalNs);
  EXPECT_GE(devices[0]["since_progress_ns"], kIntervalNs);
  EXPECT_GE(devices[1]["since_progress_ns"], kIntervalNs);
}

TEST(StatManual, CountsARequestsAgeAcrossItsRetransmissions) {
  Host a(Device::Open({.transport = {.timeout = kPatience}}).value());
  const Host deaf(Device::Open({.progress = Progress::kManual, .stat = false}).value());
  ASSERT_OK(a.qp.Connect(deaf.qp.address()));
  ASSERT_OK(a.qp.Send({}));
  EXPECT_TRUE(Eventually([] {
    json qp = DevicesOf(getpid())[0]["qps"][0];
    return qp["tags"][0]["oldest"]["age_ns"] > 2 * TransportConfig().max_rto.count();
  }));
}

TEST_F(Stat, TracesARequestToAPeerThatHasNotConnected) {
  QueuePair early = a_.domain.CreateQueuePair(a_.cq).value();
  const QueuePair late = b_.domain.CreateQueuePair(b_.cq).value();
  ASSERT_OK(early.Connect(late.address()));
  ASSERT_OK(early.Send({}));
  EXPECT_TRUE(Eventually([] {
    return testing::Value(TableOfSelf(),
                          ContainsRegex("peer_not_ready.*has waited .* the peer to connect"));
  }));
  EXPECT_THAT(TableOfSelf(), HasSubstr("a peer is sending to it, but it is not connected"));
}

TEST_F(Stat, DrainsAndRestoresAPlaneByNumberOrName) {
  const std::string only_a = " --device " + a_.device.planes()[0];
  EXPECT_THAT(OnSelf("drain", "127.0.0.2" + only_a).out, HasSubstr("Drained plane 1 (127.0.0.2)"));
  EXPECT_FALSE(b_.device.plane_states()[1].drained);
  Write();
  EXPECT_EQ(a_.qp.counters().planes[1].bytes_sent, 0U);
  json device = DevicesOf(getpid())[0];
  EXPECT_EQ(device["planes"][1]["state"], "drained");
  EXPECT_EQ(device["planes"][1]["qps_avoiding"], 1);
  ExpectOneLineError(OnSelf("drain", "0" + only_a), "no other is in service");
  ExpectOneLineError(OnSelf("drain", "eth9"), "choose from 0 (127.0.0.1), 1 (127.0.0.2)");

  EXPECT_EQ(OnSelf("drain", "1").status, 0);
  EXPECT_TRUE(b_.device.plane_states()[1].drained);
  EXPECT_EQ(OnSelf("restore", "1").status, 0);
  EXPECT_FALSE(a_.device.plane_states()[1].drained || b_.device.plane_states()[1].drained);
}

TEST_F(Stat, EscapesANameInEveryFormat) {
  Write();
  ASSERT_EQ(prctl(PR_SET_NAME, "a\"b\\c\n) T\x1b\xc2\x9b\xff"), 0);
  EXPECT_EQ(DevicesOf(getpid())[0]["command"], "a\"b\\c\n) T\x1b\xc2\x9b\xef\xbf\xbd");
  EXPECT_THAT(TableOfSelf(), HasSubstr(R"((a"b\c\x0a) T\x1b\xc2\x9b\xef\xbf\xbd))"));

  if (Shell(METAROCE_PYTHON " -c 'import prometheus_client'").status != 0) {
    GTEST_SKIP() << "it needs python3-prometheus-client";
  }
  const Output parsed =
      Shell(absl::StrCat("\"$0\" stat --prometheus ", getpid(), " | " METAROCE_PYTHON R"sh( -c '
import sys
from prometheus_client.parser import text_string_to_metric_families as parse
families = list(parse(sys.stdin.buffer.read().decode()))
assert len({f.name for f in families}) == len(families)
assert all(f.type in ("counter", "gauge") and f.documentation for f in families)
samples = [s for f in families for s in f.samples]
assert len({(s.name, str(s.labels)) for s in samples}) == len(samples)
print(sum(s.value for s in samples if s.name == "metaroce_qp_plane_received_bytes_total"))
print(ascii({s.labels["command"] for s in samples if "command" in s.labels}))')sh"));
  EXPECT_THAT(parsed.out, testing::StartsWith("1048576")) << parsed.err;
  EXPECT_THAT(parsed.out, HasSubstr(R"({'a"b\\c\n) T\x1b\x9b\ufffd'})"));
}

TEST_F(Stat, DoesNotTakeAForkedChildForTheOwnerOfItsParentsDevices) {
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) _exit(static_cast<int>(sleep(60)));
  ExpectOneLineError(RunCommand(absl::StrCat("stat ", child)), "have no device");
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

TEST_F(Stat, IsShutToOtherUsers) {
  // The capability lets it into the build directory.
  const std::string other =
      "setpriv --reuid 65534 --regid 65534 --clear-groups --inh-caps +dac_read_search "
      "--ambient-caps +dac_read_search \"$0\" ";
  if (Shell(other + "--version").status != 0) GTEST_SKIP() << "it cannot run as another user";
  ExpectOneLineError(Shell(absl::StrCat(other, "drain ", getpid(), " 1")), "another user's");
}

TEST(StatProcess, SaysThatItIsStopped) {
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const Device device = Device::Open().value();
    raise(SIGSTOP);
    _exit(static_cast<int>(sleep(60)));
  }
  ASSERT_EQ(waitpid(child, nullptr, WUNTRACED), child);
  ExpectOneLineError(RunCommand(absl::StrCat("stat ", child)), "is stopped");
  kill(child, SIGCONT);
  EXPECT_EQ(DevicesOf(child).size(), 1U);
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

// Its own /proc keeps it from the devices of other tests.
TEST(StatProcess, FindsEveryProcessWithoutAPidInWhicheverNetworkNamespace) {
  const std::string apart = "exec unshare -rpf --kill-child --mount-proc ";
  if (Shell(apart + "unshare -n ip link set lo up").status != 0) {
    GTEST_SKIP() << "it cannot make namespaces";
  }
  const Output output = Shell(apart + R"(sh -c '
"$0" stat
"$0" stat --qp 5 && exit 1
unshare -n sh -c "ip link set lo up && exec $0 perf write_lat --local -D 60 --planes 2 >/dev/null" &
until "$0" stat --json -i 1ms -n 1 | grep -q "connected.*connected"; do sleep 0.1; done
"$0" drain $! 1 && "$0" stat -i 1ms -n 1' "$0")");
  EXPECT_EQ(output.status, 0) << output.err;
  EXPECT_THAT(output.out, ContainsRegex("^No process of yours has a device.*Process.*Process"));
  EXPECT_THAT(output.out, HasSubstr(" drained "));
}

#ifdef METAROCE_LOAD_DROP_INS
TEST(StatProcess, LeadsFromRunToItsVerbsProgram) {
  if (Shell("command -v ibv_asyncwatch").status != 0) GTEST_SKIP() << "it needs ibverbs-utils";
  const Command run("run -- ibv_asyncwatch");
  ASSERT_TRUE(Eventually([&] { return !DevicesOf(run.pid()).empty(); }));
  EXPECT_EQ(DevicesOf(run.pid())[0]["command"], "ibv_asyncwatch");
}
#endif

TEST(StatRates, AreOverTheDevicesClockAndLeaveOutWhatWasSentAgain) {
  const auto look = [](int64_t n) {
    return json::array(
        {stat_tool::ParseAnswer(
             absl::StrCat("device\tclock_ns=", n * 2'000'000'000,
                          "\nqp\tqp=7\tpackets_sent=", n * 1000, "\tretransmissions=", n * 100,
                          "\tbytes_sent=", n * 1'000'000'000, "\tbytes_received=", n * 500'000'000,
                          "\tmarks=", n * 6))
             .value()});
  };
  json devices = look(2);
  stat_tool::AddRates(look(1), devices);
  const json& qp = devices[0]["qps"][0];
  EXPECT_DOUBLE_EQ(stat_tool::Real(qp, "send_gbps"), 3.6);
  EXPECT_DOUBLE_EQ(stat_tool::Real(qp, "receive_gbps"), 2);
  EXPECT_DOUBLE_EQ(stat_tool::Real(qp, "retransmissions_per_s"), 50);
  EXPECT_DOUBLE_EQ(stat_tool::Real(qp, "marks_per_s"), 3);
}

TEST(StatFlags, RefusesWhatMakesNoSense) {
  ExpectOneLineError(RunCommand("stat me"), "PID takes");
  ExpectOneLineError(RunCommand("stat 2147483647"), "there is no process");
  ExpectOneLineError(OnSelf("stat", "-i 0"), "--interval takes");
  ExpectOneLineError(OnSelf("stat", "-n 0"), "--count takes");
  ExpectOneLineError(OnSelf("stat", "--prometheus --json"), "goes with none");
  ExpectOneLineError(OnSelf("restore"), "name a process and a plane");
}

}  // namespace
}  // namespace metaroce::cli
