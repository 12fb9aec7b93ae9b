// A client of the socket that `metaroce stat` asks.

#ifndef METAROCE_TESTS_SUPPORT_STAT_H_
#define METAROCE_TESTS_SUPPORT_STAT_H_

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <sstream>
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

// For each device of this process, a counter of its QPs summed by shard.
inline std::vector<std::map<uint64_t, uint64_t>> BytesByShard(const std::string& counter) {
  std::vector<std::map<uint64_t, uint64_t>> devices;
  for (const std::string& path : StatSockets()) {
    std::map<uint64_t, uint64_t>& shards = devices.emplace_back();
    std::istringstream answer(AnswerTo(path, "stat\n"));
    for (std::string line; std::getline(answer, line);) {
      const auto field = [&](const std::string& key) {
        return std::stoull(line.substr(line.find('\t' + key + '=') + key.size() + 2));
      };
      if (line.starts_with("qp\t")) shards[field("shard")] += field(counter);
    }
  }
  return devices;
}

}  // namespace metaroce::test

#endif  // METAROCE_TESTS_SUPPORT_STAT_H_
