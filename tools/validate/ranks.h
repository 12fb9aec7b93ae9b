// The ranks of one run, joined by TCP in a star around rank 0. They keep in step through it, apart
// from the network under test.

#ifndef METAROCE_TOOLS_VALIDATE_RANKS_H_
#define METAROCE_TOOLS_VALIDATE_RANKS_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "metaroce/channel.h"
#include "tools/validate/options.h"

namespace metaroce::validate {

using Fields = std::vector<std::string>;

class Ranks {
 public:
  Ranks(const Meeting& meeting, const Config& config) : meeting_(meeting), config_(config) {}

  // Fails, naming them, if ranks are missing at the timeout, come twice, or have other `flags`.
  absl::Status Meet(const std::string& flags, const std::function<void(uint16_t)>& listening);

  // Returns every rank's fields, by rank, once all have called it with as many.
  absl::StatusOr<std::vector<Fields>> Share(const Fields& ours);
  absl::Status Barrier() { return Share({""}).status(); }

  // Our address on the way to the others. All must call it.
  absl::StatusOr<std::string> AgreeOnLocalHost();

  // Makes the others' Meet() or Share() fail with this cause.
  void Abort(const absl::Status& cause);

  // Waits for rank 0 to hang up. A launcher kills all ranks when one fails, so none may exit before
  // rank 0 has reported.
  void Leave();

  int rank() const { return meeting_.rank; }
  int size() const { return meeting_.size; }
  Duration timeout() const { return meeting_.timeout; }

 private:
  absl::Status Welcome(Listener& listener, const std::string& flags);
  absl::Status Admit(Channel channel, const Fields& hello, const std::string& flags);
  absl::Status Missing() const;
  absl::StatusOr<Fields> Hear(int rank, Duration timeout);

  Meeting meeting_;
  Config config_;
  std::map<int, Channel> channels_;
  // Of a rank that was turned away. It stays open for the sake of Leave().
  std::optional<Channel> refused_;
};

}  // namespace metaroce::validate

#endif  // METAROCE_TOOLS_VALIDATE_RANKS_H_
