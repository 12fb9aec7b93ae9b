#include "tools/stat/client.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/net/socket.h"
#include "base/net/wait.h"
#include "base/status.h"
#include "lib/core/stat/protocol.h"

namespace metaroce::stat_tool {
namespace {

constexpr std::chrono::milliseconds kAnswerPatience = std::chrono::seconds(10);
// A process that looks stopped may only be passing through a tracer.
constexpr std::chrono::milliseconds kStoppedPatience(300);
// Above what the most QPs on the most planes come to.
constexpr size_t kMaxAnswerBytes = size_t{1} << 29;

absl::Status Problem(const Target& target, const std::string& what) {
  return absl::UnavailableError(
      absl::StrCat("process ", target.process.pid, " (", target.process.command, ")", what));
}

absl::Status Silent(const Target& target) {
  if (!ReadProcess(target.process.pid).value_or(Process()).stopped) {
    return Problem(target, " does not answer; it may be frozen, or out of descriptors");
  }
  return Problem(target,
                 absl::StrCat(" is stopped, and cannot answer; continue it in its debugger, "
                              "or with kill -CONT ",
                              target.process.pid));
}

absl::StatusOr<UniqueFd> Connect(const Target& target) {
  UniqueFd fd = OpenSocket(AF_UNIX, SOCK_STREAM);
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  target.socket.copy(address.sun_path, sizeof(address.sun_path) - 1);
  if (!fd.valid() ||
      connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) {
    if (errno == ENOENT || errno == ECONNREFUSED) return absl::NotFoundError("it has closed");
    if (errno == EAGAIN) return Silent(target);
    return Problem(target, " cannot be reached: " + DescribeErrno(errno));
  }
  const std::optional<ucred> peer = stat_protocol::PeerOf(fd.get());
  if (!peer || peer->pid != target.process.pid) return absl::NotFoundError("it was inherited");
  if (!stat_protocol::MayLook(geteuid(), peer->uid)) {
    return Problem(target, " is another user's; look at it as its owner or as root");
  }
  return fd;
}

// The last record ends an answer, since a forked child may hold the far end open.
absl::StatusOr<std::string> ReadAnswer(const Target& target, int fd) {
  std::string answer;
  std::array<char, 1 << 16> bytes = {};
  const Deadline deadline(target.process.stopped ? kStoppedPatience : kAnswerPatience);
  while (!answer.ends_with("\nend\n") &&
         !(answer.starts_with("\nerror\t") && answer.back() == '\n')) {
    if (deadline.passed() || !deadline.Wait(fd, POLLIN)) return Silent(target);
    const ssize_t size = recv(fd, bytes.data(), bytes.size(), 0);
    if (size < 0 && errno == EAGAIN) continue;
    if (size <= 0) return absl::NotFoundError("it has closed");
    answer.append(bytes.data(), size);
    if (answer.size() > kMaxAnswerBytes) return Problem(target, " answers without end");
  }
  return answer;
}

void AskProcess(const Process& process, const std::vector<std::string>& sockets,
                const std::string& request, Survey& survey) {
  std::map<std::string, int> names;
  for (const std::string& socket : sockets) {
    const Target target = {process, socket};
    absl::StatusOr<Json> device = Ask(target, request);
    if (!device.ok()) {
      if (!absl::IsNotFound(device.status()) &&
          std::ranges::find(survey.problems, device.status()) == survey.problems.end()) {
        survey.problems.push_back(device.status());
      }
      continue;
    }
    // Devices in different namespaces, or of different providers, may share an address.
    const std::string name = Text(*device, "device");
    if (const int nth = ++names[name]; nth > 1) (*device)["device"] = absl::StrCat(name, "#", nth);
    (*device)["pid"] = static_cast<uint64_t>(process.pid);
    (*device)["command"] = ValidUtf8(process.command);
    survey.targets.push_back(target);
    survey.devices.push_back(*std::move(device));
  }
}

void AskEach(const std::vector<Process>& processes, const std::string& request, Survey& survey) {
  for (const Process& process : processes) {
    const absl::StatusOr<std::vector<std::string>> sockets = SocketsOf(process.pid);
    if (sockets.ok()) AskProcess(process, *sockets, request, survey);
  }
}

absl::Status AskFamily(pid_t pid, const std::string& request, Survey& survey) {
  const std::optional<Process> process = ReadProcess(pid);
  if (!process) return absl::NotFoundError(absl::StrCat("there is no process ", pid));
  METAROCE_ASSIGN_OR_RETURN(const std::vector<std::string> sockets, SocketsOf(pid));
  const auto nothing = [&] { return survey.targets.empty() && survey.problems.empty(); };
  AskProcess(*process, sockets, request, survey);
  if (nothing()) AskEach(DescendantsOf(pid), request, survey);
  if (!nothing()) return absl::OkStatus();
  return Problem({*process, ""},
                 " and its children have no device to look at; none is open, or the setting stat "
                 "is off, or they cannot write to /dev/shm, /tmp or TMPDIR");
}

}  // namespace

absl::StatusOr<Json> Ask(const Target& target, const std::string& request) {
  METAROCE_ASSIGN_OR_RETURN(const UniqueFd fd, Connect(target));
  const std::string line = request + "\n";
  if (send(fd.get(), line.data(), line.size(), MSG_NOSIGNAL) < 0) {
    return absl::NotFoundError("it has closed");
  }
  METAROCE_ASSIGN_OR_RETURN(const std::string answer, ReadAnswer(target, fd.get()));
  absl::StatusOr<Json> device = ParseAnswer(answer);
  if (!device.ok()) return Problem(target, absl::StrCat(": ", device.status().message()));
  return device;
}

Survey AskAll(std::optional<pid_t> pid, const std::string& request) {
  Survey survey;
  if (!pid) {
    AskEach(AllProcesses(), request, survey);
  } else if (const absl::Status status = AskFamily(*pid, request, survey); !status.ok()) {
    survey.problems.push_back(status);
  }
  return survey;
}

}  // namespace metaroce::stat_tool
