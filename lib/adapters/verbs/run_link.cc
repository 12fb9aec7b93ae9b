#include "lib/adapters/verbs/run_link.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <exception>
#include <string_view>
#include <thread>

#include "absl/strings/str_cat.h"
#include "base/net/socket.h"
#include "base/net/wait.h"
#include "base/process/log.h"
#include "base/process/thread.h"
#include "lib/adapters/sysfs/tree.h"
#include "lib/adapters/verbs/context.h"

namespace metaroce::verbs {
namespace {

// Unasked, for a process that gets killed, and a program that keeps a counter's file open.
constexpr Duration kCountingPeriod = std::chrono::milliseconds(100);
constexpr Duration kRequestPatience = std::chrono::seconds(1);

// These make QPs only to learn what the device can do, and their calls are those of a program that
// then takes TCP.
constexpr std::array<std::string_view, 4> kProbingPrograms = {"fi_info", "ompi_info", "ucc_info",
                                                              "ucx_info"};

}  // namespace

class RunLink::Server {
 public:
  Server(RunLink& link, ibv_context& context, const Device& core)
      : link_(link), context_(context), core_(core) {
    const sysfs::RunDirectory run(link.root_);
    if (!run.IsOurs()) return;
    const uint64_t tree = sysfs::TreeNumber();
    tree_ = run.Tree(tree).view();
    uint32_t unique = 0;
    if (!stop_.valid() || getentropy(&unique, sizeof(unique)) != 0) return;
    const std::string name = absl::StrCat(sysfs::OfTree(tree).c_str(),
                                          sysfs::OfThisProcess().c_str(), absl::Hex(unique));
    const UniqueFd devices(open(run.Devices().c_str(), O_PATH | O_CLOEXEC));
    const sockaddr_un address = sysfs::AddressIn(devices.get(), name);
    if (bind(listener_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0) {
      return;
    }
    socket_path_ = absl::StrCat(run.Devices().c_str(), "/", name);
    absl::StatusOr<std::thread> thread = absl::UnavailableError("");
    if (listen(listener_.get(), kLongestBacklog) == 0) {
      thread = StartThread("metaroce-sysfs", [this] { Run(); });
    }
    if (thread.ok()) {
      thread_ = *std::move(thread);
    } else {
      listener_ = UniqueFd();
    }
  }

  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

  ~Server() {
    if (thread_.joinable()) {
      stop_.Signal();
      thread_.join();
    }
    stopped_ = true;
    Do(sysfs::Request::kCount);
  }

 private:
  void Run() {
    while (true) {
      std::array<pollfd, 2> entries = {{{listener_.get(), POLLIN, 0}, {stop_.fd(), POLLIN, 0}}};
      WaitForEvents(entries, kCountingPeriod);
      // A program that closes all descriptors would otherwise make this spin.
      if (entries[1].revents != 0 || (entries[0].revents & ~POLLIN) != 0) return;
      sysfs::Request request = sysfs::Request::kCount;
      UniqueFd client;
      if (entries[0].revents != 0) {
        client = UniqueFd::CloseOnFork([&] {
          return accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
        });
        if (!client.valid()) {
          WaitReadable(stop_.fd(), kCountingPeriod);
        } else if (WaitReadable(client.get(), kRequestPatience)) {
          recv(client.get(), &request, sizeof(request), 0);
        }
      }
      Do(request);
    }
  }

  void Do(sysfs::Request request) {
    try {
      if (request == sysfs::Request::kReportExit) ReportCounters(ContextOf(&context_));
      if (!sysfs::RunDirectory(link_.root_).IsOurs()) return;
      if (request == sysfs::Request::kDescribe) sysfs::Describe(tree_, context_.device, &context_);
      const Counters now = core_.counters();
      if (now.data_packets_sent + now.data_packets_received > 0) link_.Leave(sysfs::Mark::kData);
      if (now.acks_received + now.data_packets_received > 0) link_.Leave(sysfs::Mark::kReceived);
      if (sysfs::AddToCounters(tree_, counted_, now)) counted_ = now;
      // A socket that is left says that its device may have had traffic that was never counted.
      if (request == sysfs::Request::kReportExit || stopped_) unlink(socket_path_.c_str());
    } catch (const std::exception& exception) {
      Log(LogLevel::kInfo, "cannot write the device's files: %s", exception.what());
    }
  }

  RunLink& link_;
  ibv_context& context_;
  const Device& core_;
  std::string tree_;
  std::string socket_path_;
  Counters counted_;
  bool stopped_ = false;
  UniqueFd listener_ = OpenSocket(AF_UNIX, SOCK_STREAM);
  Wakeup stop_;
  std::thread thread_;
};

RunLink::RunLink() : root_(sysfs::RunDirectory::FromEnvironment().root()) {
  if (std::ranges::count(kProbingPrograms, program_invocation_short_name) > 0) {
    left_ = BitOf(sysfs::Mark::kPrepared);
  }
}

RunLink::~RunLink() = default;

void RunLink::Start(ibv_context& context, const Device& core) {
  if (root_.empty()) return;
  Leave(sysfs::Mark::kOpened);
  server_ = std::make_unique<Server>(*this, context, core);
}

void RunLink::Stop() { server_.reset(); }

void RunLink::LeaveFirst(sysfs::Mark mark) {
  sysfs::RunDirectory(root_).Leave(mark);
  left_ |= BitOf(mark);
}

}  // namespace metaroce::verbs
