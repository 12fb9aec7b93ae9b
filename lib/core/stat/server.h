#ifndef METAROCE_LIB_CORE_STAT_SERVER_H_
#define METAROCE_LIB_CORE_STAT_SERVER_H_

#include <memory>
#include <thread>

#include <string>
#include "base/net/wait.h"
#include "base/unique_fd.h"
#include "metaroce/handle.h"

namespace metaroce::internal {

// Serves `metaroce stat` for one device; see stat/protocol.h. Its thread sleeps until a client
// comes, and does not drive any shard, so it answers when the program hangs.
class StatServer {
 public:
  // Null if it cannot listen. The device must outlive it.
  static std::unique_ptr<StatServer> Start(DeviceState& device);
  StatServer(const StatServer&) = delete;
  StatServer& operator=(const StatServer&) = delete;
  // The caller must hold no shard's lock.
  ~StatServer();

 private:
  explicit StatServer(DeviceState& device) : device_(device) {}

  bool Listen();
  void Run();

  DeviceState& device_;
  UniqueFd listener_;
  UniqueFd file_;
  Wakeup stop_;
  std::thread thread_;
};

// The answer to a request of stat/protocol.h, and an error answer. The first holds a shard's lock
// for a few QPs at a time, and fails if it cannot get one within a second.
std::string AnswerStat(DeviceState& device, const std::string& request);

std::string RefuseStat(const std::string& why);

}  // namespace metaroce::internal

#endif  // METAROCE_LIB_CORE_STAT_SERVER_H_
