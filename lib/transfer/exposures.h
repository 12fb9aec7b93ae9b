#ifndef METAROCE_LIB_TRANSFER_EXPOSURES_H_
#define METAROCE_LIB_TRANSFER_EXPOSURES_H_

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/transfer/local_device.h"
#include "lib/transfer/protocol.h"
#include "metaroce/transfer.h"

namespace metaroce::transfer::internal {

absl::Status CheckBufferName(std::string_view name);

// The buffers that an endpoint exposes. Each is registered on a device when that first needs it.
class Exposures {
 public:
  // Returns whether it replaced one. After an error that one stays.
  absl::StatusOr<bool> Add(std::string_view name, Memory memory, bool writable,
                           LocalDevice& device);
  absl::Status Remove(std::string_view name);
  void Clear() { buffers_.clear(); }

  absl::StatusOr<Found> Find(std::string_view name, LocalDevice& device);
  std::vector<BufferInfo> List() const;

  // A client that was waiting for the port comes in before the program has exposed anything. So at
  // first, a name that is missing may only be late.
  bool starting() const { return starting_; }
  void FinishStarting() { starting_ = false; }

 private:
  struct Exposure {
    absl::StatusOr<Found> On(LocalDevice& device);

    Memory memory;
    bool writable;
    std::map<LocalDevice*, MemoryRegion> regions = {};
  };

  absl::Status NoSuchBuffer(std::string_view name) const;

  std::map<std::string, Exposure, std::less<>> buffers_;
  bool starting_ = true;
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_EXPOSURES_H_
