#include "tools/stat/processes.h"

#include <filesystem>
#include <fstream>
#include <set>
#include <sstream>
#include <system_error>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "lib/core/stat/protocol.h"

namespace metaroce::stat_tool {
namespace {

// The entries that are numbers, in order. Any of them may be gone by the time it is used.
std::set<int> NumbersIn(const std::string& directory, std::error_code& error) {
  std::set<int> numbers;
  for (std::filesystem::directory_iterator entry(directory, error), end; !error && entry != end;
       entry.increment(error)) {
    if (int number = 0; absl::SimpleAtoi(entry->path().filename().string(), &number)) {
      numbers.insert(number);
    }
  }
  return numbers;
}

}  // namespace

// The file reads "PID (COMMAND) STATE PARENT ...", and a command may hold any character.
std::optional<Process> ReadProcess(pid_t pid) {
  std::string text;
  std::getline(std::ifstream(absl::StrCat("/proc/", pid, "/stat")), text, '\0');
  const size_t open = text.find('(');
  const size_t close = text.rfind(')');
  if (open == std::string::npos || close == std::string::npos) return std::nullopt;
  Process process = {.pid = pid, .command = text.substr(open + 1, close - open - 1)};
  char state = 0;
  std::istringstream(text.substr(close + 1)) >> state >> process.parent;
  process.stopped = state == 'T' || state == 't';
  return process;
}

std::vector<Process> AllProcesses() {
  std::vector<Process> processes;
  std::error_code error;
  for (const pid_t pid : NumbersIn("/proc", error)) {
    if (const std::optional<Process> process = ReadProcess(pid)) processes.push_back(*process);
  }
  return processes;
}

std::vector<Process> DescendantsOf(pid_t ancestor) {
  std::vector<Process> processes = AllProcesses();
  std::set<pid_t> family = {ancestor};
  for (size_t known = 0; known != family.size();) {
    known = family.size();
    for (const Process& process : processes) {
      if (family.contains(process.parent)) family.insert(process.pid);
    }
  }
  family.erase(ancestor);
  std::erase_if(processes, [&](const Process& process) { return !family.contains(process.pid); });
  return processes;
}

absl::StatusOr<std::vector<std::string>> SocketsOf(pid_t pid) {
  const std::string directory = absl::StrCat("/proc/", pid, "/fd/");
  std::vector<std::string> sockets;
  std::error_code error;
  for (const int fd : NumbersIn(directory, error)) {
    const std::string path = absl::StrCat(directory, fd);
    const std::string name = std::filesystem::read_symlink(path, error).filename().string();
    if (error == std::errc::permission_denied) break;
    if (name.starts_with(stat_protocol::kSocketName)) sockets.push_back(path);
  }
  if (error != std::errc::permission_denied) return sockets;
  return absl::PermissionDeniedError(absl::StrCat(
      "process ", pid,
      " is another user's, or has privileges that you lack; look at it as its owner or as root"));
}

}  // namespace metaroce::stat_tool
