// The device's end of `metaroce stat`, with clients and programs that misbehave.

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "base/unique_fd.h"
#include "tests/support/host.h"
#include "tests/support/process.h"
#include "tests/support/stat.h"

namespace metaroce::test {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

bool HoldsInAChild(const std::function<bool()>& body) {
  const pid_t child = ForkToRun();
  if (child == 0) {
    alarm(60);
    _exit(body() ? 0 : 1);
  }
  int status = -1;
  return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

TEST(StatServer, HasNoFileAndGoesWithItsDevice) {
  {
    const Device device = Device::Open().value();
    ASSERT_EQ(StatSockets().size(), 1U);
    struct stat file = {};
    ASSERT_EQ(stat(StatSockets()[0].c_str(), &file), 0);
    EXPECT_EQ(file.st_nlink, 0U);
    EXPECT_EQ(file.st_mode & (S_IRWXG | S_IRWXO), 0U);
  }
  EXPECT_TRUE(StatSockets().empty());
}

TEST(StatServer, IsAbsentWhenTurnedOffOrSimulated) {
  const Device off = Device::Open({.stat = false}).value();
  const Device simulated =
      Device::Open({.progress = Progress::kManual}, {.clock = [] { return Time(); }}).value();
  EXPECT_TRUE(StatSockets().empty());
}

TEST(StatServer, RefusesWhatItDoesNotUnderstand) {
  const Device device = Device::Open({.planes = {"2"}}).value();
  const std::string path = StatSockets().at(0);
  for (const char* request : {"\n", "drain\n", "drain -1\n", "drain 2\n", "reboot 0\n"}) {
    EXPECT_THAT(AnswerTo(path, request), HasSubstr("\nerror\t")) << request;
  }
  EXPECT_EQ(AnswerTo(path, std::string(1000, 'x')), "");
  EXPECT_THAT(AnswerTo(path, "stat\n"), EndsWith("\nend\n"));
}

TEST(StatServer, ReportsThousandsOfQueuePairsPastStalledClientsWhileDataFlows) {
  constexpr size_t kIdle = 3000;
  Host a(Device::Open({.planes = {"2"}}).value());
  Host b(Device::Open({.planes = {"2"}, .stat = false}).value());
  Connect(a.qp, b.qp);
  std::vector<QueuePair> idle;
  idle.reserve(kIdle);
  for (size_t i = 0; i < kIdle; ++i) idle.push_back(a.domain.CreateQueuePair(a.cq).value());
  const std::string path = StatSockets().at(0);
  std::vector<UniqueFd> stalled(40);
  for (size_t i = 0; i < stalled.size(); ++i) {
    stalled[i] = Tell(path, i % 20 == 19 ? "stat\n" : "st");
  }

  auto answer = std::async(std::launch::async, [&] {
    for (const char* request : {"drain 1\n", "restore 1\n"}) {
      EXPECT_EQ(AnswerTo(path, request), "\nend\n");
    }
    return AnswerTo(path, "stat\n");
  });
  const Memory source(a.domain, 1 << 16);
  const Memory target(b.domain, 1 << 16);
  do {
    EXPECT_OK(a.qp.Write(source.region, target.region.remote()));
    EXPECT_THAT(a.cq.Wait(std::chrono::seconds(60)).value(), Succeeded(0));
  } while (answer.wait_for(Duration::zero()) != std::future_status::ready);
  const std::vector<std::string> parts = absl::StrSplit(answer.get(), "\nqp\t");
  EXPECT_EQ(parts.size() - 1, kIdle + 1);
}

TEST(StatServer, SaysSoWhenTheProgramIsStuckWithTheLock) {
  Host host(Device::Open({.progress = Progress::kManual}).value());
  const std::string path = StatSockets().at(0);
  std::string answer;
  CompletionQueue cq =
      host.device
          .CreateCompletionQueue({.on_notification = [&] { answer = AnswerTo(path, "stat\n"); }})
          .value();
  QueuePair qp = host.domain.CreateQueuePair(cq).value();
  ASSERT_OK(qp.Receive({}));
  cq.RequestNotification(Notify::kAny);
  qp.Abort();
  EXPECT_THAT(answer, HasSubstr("held the device's lock"));
  EXPECT_THAT(AnswerTo(path, "stat\n"), EndsWith("\nend\n"));
}

TEST(StatServer, DoesNotObeyAClientThatGaveUpWhileItWasStopped) {
  const pid_t child = ForkToRun();
  ASSERT_GE(child, 0);
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    const Device device = Device::Open({.planes = {"2"}}).value();
    raise(SIGSTOP);
    _exit(static_cast<int>(sleep(60)));
  }
  ASSERT_EQ(waitpid(child, nullptr, WUNTRACED), child);
  const std::string path = StatSockets(std::to_string(child)).at(0);
  EXPECT_TRUE(Tell(path, "drain 1\n").valid());
  kill(child, SIGCONT);
  const std::string answer = AnswerTo(path, "planes\n");
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  EXPECT_THAT(answer, EndsWith("\nend\n"));
  EXPECT_THAT(answer, testing::Not(HasSubstr("drained")));
}

TEST(StatServer, OutlivesAChildThatClosesTheDevice) {
  std::optional<Device> device = Device::Open({.progress = Progress::kManual}).value();
  const std::string path = StatSockets().at(0);
  ASSERT_THAT(AnswerTo(path, "stat\n"), EndsWith("\nend\n"));
  EXPECT_TRUE(HoldsInAChild([&] {
    device.reset();
    return StatSockets().empty();
  }));
  EXPECT_THAT(AnswerTo(path, "stat\n"), EndsWith("\nend\n"));
}

TEST(StatServer, RefusesAnotherUserEvenIfTheFileIsOpenToAll) {
  constexpr uid_t kNobody = 65534;
  if (geteuid() != 0 || !HoldsInAChild([] { return setuid(kNobody) == 0; })) {
    GTEST_SKIP() << "only root can become another user";
  }
  const Device device = Device::Open({.planes = {"2"}, .progress = Progress::kManual}).value();
  // A child inherits this descriptor, and so needs no way into our part of /proc.
  const UniqueFd file(open(StatSockets().at(0).c_str(), O_PATH));
  const std::string path = "/proc/self/fd/" + std::to_string(file.get());
  ASSERT_THAT(AnswerTo(path, "stat\n"), EndsWith("\nend\n"));
  EXPECT_TRUE(HoldsInAChild([&] { return setuid(kNobody) == 0 && !Tell(path, "").valid(); }));
  ASSERT_EQ(chmod(path.c_str(), 0666), 0);
  EXPECT_TRUE(HoldsInAChild([&] {
    return setuid(kNobody) == 0 &&
           AnswerTo(path, "drain 1\n").find("only its owner") != std::string::npos;
  }));
  EXPECT_FALSE(device.plane_states()[1].drained);
}

}  // namespace
}  // namespace metaroce::test
