#ifndef METAROCE_LIB_ADAPTERS_RDMACM_PLANE_ADVICE_H_
#define METAROCE_LIB_ADAPTERS_RDMACM_PLANE_ADVICE_H_

#include <atomic>
#include <cstdint>
#include <set>
#include <string>

#include "base/net/ip_address.h"
#include "base/process/log.h"
#include "lib/adapters/rdmacm/device.h"

namespace metaroce::cm {

// Tells the user of addresses that do not suit the planes.
class PlaneAdvice {
 public:
  enum class Kind : uint8_t { kLoopback, kNoRoute, kNoClient, kRefused, kSilent, kUnreachable };

  explicit PlaneAdvice(const Device& device) : device_(device) {}

  // kError for the first of a kind, and kInfo after that, since programs retry.
  LogLevel LevelOf(Kind kind) {
    return given_.insert(kind).second ? LogLevel::kError : LogLevel::kInfo;
  }

  void CannotReach(const IpAddress& host);
  // libfabric tries every address of the host. So if there are planes, this is held back until
  // Conclude(), and dropped if any address can be used.
  void CannotBind(const IpAddress& host);
  void OnAddressUsed();
  // Only this call needs no lock, so that exit() can make it.
  void Conclude();

 private:
  enum class Held : uint8_t { kNothing, kAdvice, kSettled };

  // Returns false if the device has other planes.
  bool ExplainLoopback(const IpAddress& host);
  std::string Planes() const;

  const Device& device_;
  std::set<Kind> given_;
  std::atomic<Held> held_ = Held::kNothing;
  std::string held_advice_;  // Written once, before `held_` says so.
};

}  // namespace metaroce::cm

#endif  // METAROCE_LIB_ADAPTERS_RDMACM_PLANE_ADVICE_H_
