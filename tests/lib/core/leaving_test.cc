// A program that posts a last message, and leaves without waiting for its completion.

#include <unistd.h>

#include <cstdlib>
#include <functional>
#include <optional>
#include <vector>

#include "base/process/exit.h"
#include "tests/support/contact.h"
#include "tests/support/host.h"
#include "tests/support/process.h"

namespace metaroce::test {
namespace {

// Two queue pairs of one device that no thread drives, which meet as in verbs.
struct Ends {
  Ends() {
    EXPECT_OK(sender->Discover(ContactOf(host.qp.address())));
    EXPECT_OK(host.qp.Discover(ContactOf(sender->address())));
    EXPECT_OK(host.qp.Receive(target.region));
  }

  Host host{Device::Open({.progress = Progress::kManual}).value()};
  CompletionQueue cq = host.device.CreateCompletionQueue().value();
  std::optional<QueuePair> sender = host.domain.CreateQueuePair(cq).value();
  Memory source{host.domain, std::vector<std::byte>(8, std::byte{1})};
  Memory target{host.domain, 8};
};

TEST(Leaving, SendsAFirstMessageThatWaitedForThePeersHello) {
  const std::vector<std::function<void(Ends&)>> ways = {
      [](Ends& ends) { ends.sender.reset(); },
      [](Ends& ends) { ends.sender->Abort(); },
      [](Ends& ends) { ends.sender->AbortTag(); },
      [](Ends& ends) { EXPECT_OK(ends.sender->Reset()); },
  };
  for (const auto& leave : ways) {
    Ends ends;
    ASSERT_OK(ends.sender->Send(ends.source.region));
    leave(ends);
    ASSERT_GT(ends.host.device.counters().data_packets_sent, 0);
    EXPECT_EQ(ends.host.cq.Wait(kForever).value().status, CompletionStatus::kSuccess);
    EXPECT_EQ(ends.target.bytes, ends.source.bytes);
  }
}

TEST(Leaving, SoDoesExit) {
  EXPECT_TRUE(InChild([] {
    std::optional<Ends> ends;
    const ExitHook last([&] { _exit(ends->sender->counters().data_packets_sent > 0 ? 0 : 1); });
    EXPECT_OK(ends.emplace().sender->Send({}));
    std::exit(1);
  }));
}

TEST(Leaving, DoesNotWaitOutAPeerThatIsSilent) {
  Ends ends;
  Host absent(Device::Open({.progress = Progress::kManual}).value());
  ASSERT_OK(ends.sender->Reset());
  ASSERT_OK(ends.sender->Discover(ContactOf(absent.qp.address())));
  ASSERT_OK(ends.sender->Send(ends.source.region));
  ends.sender->Abort();
  EXPECT_EQ(ends.cq.Wait(kForever).value().status, CompletionStatus::kFlushed);
}

}  // namespace
}  // namespace metaroce::test
