// A client of the socket that `metaroce stat` asks.

#ifndef METAROCE_TESTS_SUPPORT_STAT_H_
#define METAROCE_TESTS_SUPPORT_STAT_H_

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "base/unique_fd.h"

namespace metaroce::test {

inline std::vector<std::string> StatSockets(const std::string& process = "self") {
  std::vector<std::string> paths;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/" + process + "/fd")) {
    std::error_code error;
    if (read_symlink(entry, error).filename().string().starts_with("metaroce-stat-")) {
      paths.push_back(entry.path());
    }
  }
  return paths;
}

inline UniqueFd Tell(const std::string& path, const std::string& bytes) {
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  path.copy(address.sun_path, path.size());
  if (connect(fd.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) return {};
  send(fd.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  return fd;
}

inline std::string AnswerTo(const std::string& path, const std::string& bytes) {
  const UniqueFd fd = Tell(path, bytes);
  std::string answer;
  std::array<char, 1 << 16> part = {};
  for (ssize_t size = 0; (size = read(fd.get(), part.data(), part.size())) > 0;) {
    answer.append(part.data(), size);
  }
  return answer;
}

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_STAT_H_
