#include "lib/core/stat/server.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/net/socket.h"
#include "base/process/errors.h"
#include "base/process/thread.h"
#include "lib/core/stat/protocol.h"

namespace metaroce::internal {
namespace {

// One more evicts the oldest, so that stalled clients can neither keep others out nor pile up.
constexpr size_t kMaxClients = 16;
constexpr size_t kMaxRequestBytes = 64;
// With no descriptor or memory to spare, trying again at once would spin.
constexpr Duration kShortagePause = std::chrono::milliseconds(50);

// One connection, which never blocks: it reads a line, and writes the answer as it is taken.
class StatClient {
 public:
  explicit StatClient(UniqueFd socket) : socket_(std::move(socket)) {}

  pollfd interest() const {
    return {socket_.get(), static_cast<int16_t>(answer_.empty() ? POLLIN : POLLOUT), 0};
  }

  // Returns whether there is more to do.
  bool Serve(DeviceState& device) { return answer_.empty() ? Read(device) : Write(); }

 private:
  bool Read(DeviceState& device) {
    std::array<char, kMaxRequestBytes> bytes = {};
    const ssize_t size = recv(socket_.get(), bytes.data(), bytes.size(), 0);
    if (size <= 0) return size < 0 && errno == EAGAIN;
    request_.append(bytes.data(), size);
    const size_t end = request_.find('\n');
    if (end == std::string::npos) return request_.size() < kMaxRequestBytes;
    const std::optional<ucred> peer = stat_protocol::PeerOf(socket_.get());
    answer_ = peer && stat_protocol::MayLook(peer->uid, geteuid())
                  ? AnswerStat(device, request_.substr(0, end))
                  : RefuseStat("only its owner may look at it, or root of its user namespace");
    return true;
  }

  bool Write() {
    const ssize_t size =
        send(socket_.get(), answer_.data() + sent_, answer_.size() - sent_, MSG_NOSIGNAL);
    if (size < 0) return errno == EAGAIN;
    sent_ += size;
    return sent_ < answer_.size();
  }

  UniqueFd socket_;
  std::string request_;
  std::string answer_;
  size_t sent_ = 0;
};

// Returns false once `stop` is readable, or the listener is of no more use.
bool ServeClients(int listener, int stop, std::vector<StatClient>& clients, DeviceState& device) {
  // On the stack, so that malloc makes no arena for a thread that never gets a client.
  std::array<pollfd, kMaxClients + 2> entries = {{{listener, POLLIN, 0}, {stop, POLLIN, 0}}};
  const std::span<pollfd> of_clients = std::span(entries).subspan(2);
  for (size_t i = 0; i < clients.size(); ++i) of_clients[i] = clients[i].interest();
  if (WaitForEvents(std::span(entries).first(clients.size() + 2)) < 0) return errno == EINTR;
  if ((entries[0].revents & ~POLLIN) != 0 || entries[1].revents != 0) return false;

  for (size_t i = clients.size(); i-- > 0;) {
    // A client that gave up, as on a stopped process, must not have its plane drained later.
    const bool gone = (of_clients[i].revents & ~(POLLIN | POLLOUT)) != 0;
    if (gone || (of_clients[i].revents != 0 && !clients[i].Serve(device))) {
      clients.erase(clients.begin() + i);
    }
  }
  if (entries[0].revents == 0) return true;
  UniqueFd socket = UniqueFd::CloseOnFork(
      [&] { return accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK); });
  if (!socket.valid()) {
    // The program may have closed our descriptor, and have that number for something else.
    if (errno == ENOTSOCK || errno == EINVAL || errno == EBADF) return false;
    std::this_thread::sleep_for(kShortagePause);
    return true;
  }
  if (clients.size() == kMaxClients) clients.erase(clients.begin());
  clients.emplace_back(std::move(socket));
  return true;
}

}  // namespace

std::unique_ptr<StatServer> StatServer::Start(DeviceState& device) {
  std::unique_ptr<StatServer> self(new StatServer(device));
  if (!self->stop_.valid() || !self->Listen()) {
    WarnIfOutOfDescriptors(SystemError("listen"), "metaroce stat will not see this device");
    return nullptr;
  }
  absl::StatusOr<std::thread> thread =
      StartThread("metaroce-stat", [&self = *self] { self.Run(); });
  if (!thread.ok()) return nullptr;
  self->thread_ = *std::move(thread);
  return self;
}

StatServer::~StatServer() {
  if (!thread_.joinable()) return;
  stop_.Signal();
  thread_.join();
}

// It listens only after unlinking the file, so clients need /proc/PID/fd, which other users lack.
bool StatServer::Listen() {
  uint64_t unique = 0;
  listener_ = OpenSocket(AF_UNIX, SOCK_STREAM);
  if (!listener_.valid() || getentropy(&unique, sizeof(unique)) != 0) return false;
  fchmod(listener_.get(), S_IRUSR | S_IWUSR);  // The file takes its mode from the socket.
  const std::array<const char*, 3> directories = {"/dev/shm", "/tmp", secure_getenv("TMPDIR")};
  for (const char* directory : directories) {
    if (directory == nullptr) continue;
    const std::string path =
        absl::StrCat(directory, "/", stat_protocol::kSocketName, absl::Hex(unique));
    sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
    if (path.size() >= sizeof(address.sun_path)) continue;
    path.copy(address.sun_path, path.size());
    if (bind(listener_.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) {
      continue;
    }
    file_ =
        UniqueFd::CloseOnFork([&] { return open(path.c_str(), O_PATH | O_CLOEXEC | O_NOFOLLOW); });
    unlink(path.c_str());
    return file_.valid() && listen(listener_.get(), kLongestBacklog) == 0;
  }
  return false;
}

void StatServer::Run() {
  std::vector<StatClient> clients;
  while (true) {
    try {
      if (!ServeClients(listener_.get(), stop_.fd(), clients, device_)) return;
    } catch (const std::exception&) {
      clients.clear();
      std::this_thread::sleep_for(kShortagePause);
    }
  }
}

}  // namespace metaroce::internal
