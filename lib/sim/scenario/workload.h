// The programs on the hosts. Each stream posts writes with immediate, and its receiver checks each
// as it completes.
//
// A stream posts whenever its QP is about to run out of packets that it has yet to send, however
// many are in flight. So the program is never the limit, and memory follows the window.

#ifndef METAROCE_LIB_SIM_SCENARIO_WORKLOAD_H_
#define METAROCE_LIB_SIM_SCENARIO_WORKLOAD_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/histogram.h"
#include "lib/sim/scenario/messages.h"
#include "lib/sim/scenario/plan.h"
#include "lib/sim/scenario/scenario.h"
#include "metaroce/metaroce.h"
#include "metaroce/sim.h"

namespace metaroce::scenario {

class Workload {
 public:
  // Adds the scenario's hosts to an empty network, and connects the streams. The network must not
  // run after the workload is gone.
  static absl::StatusOr<std::unique_ptr<Workload>> Open(SimNetwork& network,
                                                        const Scenario& scenario,
                                                        const std::vector<StreamPlan>& plans,
                                                        const Controllers& controllers);

  void Start(size_t stream);
  // For a stream without a size. What it has posted still completes.
  void Stop(size_t stream);

  // Whether every stream has completed at both ends, or anything has failed.
  bool done() const { return unfinished_ == 0 || errors_ > 0; }
  uint64_t errors() const { return errors_; }
  const absl::Status& first_error() const { return first_error_; }
  // Whether a QP ever had nothing to send only because there was no memory for another message.
  bool memory_limited() const { return memory_limited_; }

  // From a post to its completion at the receiver.
  const Histogram& latencies_ns() const { return latencies_ns_; }

  Device& device(size_t host) { return hosts_[host].device; }
  uint32_t mtu(size_t stream) const { return streams_[stream].mtu; }
  const QueuePair& sender(size_t stream) const { return streams_[stream].sender; }
  // In the receiver's memory, each byte counted once, whether or not its message is whole.
  uint64_t PlacedBytes(size_t stream) const;
  std::array<uint64_t, kMaxPlanes> PlacedBytesByPlane() const;
  // When the stream's receiver had all of it.
  std::optional<Time> received_at(size_t stream) const { return streams_[stream].received_at; }

 private:
  struct Host {
    Device device;
    ProtectionDomain domain;
    CompletionQueue cq;
    MemoryRegion source;
    MemoryRegion target;
    std::vector<size_t> outbound = {};
    size_t turn = 0;
    bool receives = false;
  };

  struct Stream {
    StreamPlan plan;
    QueuePair sender;
    std::optional<QueuePair> receiver = {};
    std::optional<size_t> downstream = {};  // The stream that passes on what this one delivers.
    uint32_t mtu = 0;
    bool posting = false;
    uint64_t posted_bytes = 0;
    uint64_t posted_packets = 0;
    uint64_t received_bytes = 0;
    // Messages posted and not yet complete at each end.
    size_t unacknowledged = 0;
    size_t unreceived = 0;
    std::optional<Time> received_at = {};
  };

  Workload(SimNetwork& network, MessagePool pool, size_t shared_slots)
      : network_(network), pool_(std::move(pool)), shared_slots_(shared_slots) {}

  absl::Status AddHost(const Config& config, const Controllers& controllers);
  absl::Status Connect(const Scenario& scenario, const std::vector<StreamPlan>& plans);

  void Serve(Host& host);
  void Complete(const Completion& completion);
  // Returns whether it posted anything.
  bool TopUp(size_t index);
  size_t NextMessageSize(const Stream& stream) const;
  absl::Status Post(size_t index, size_t bytes);
  void NoteProgress(Stream& stream);
  void Fail(const Stream& stream, const absl::Status& status);

  SimNetwork& network_;
  MessagePool pool_;
  size_t shared_slots_;  // That are free.
  std::vector<Host> hosts_;
  std::vector<Stream> streams_;
  std::array<Completion, 16> completions_;
  std::vector<Time> posted_at_;  // By slot.
  Histogram latencies_ns_;
  size_t unfinished_ = 0;
  uint64_t errors_ = 0;
  absl::Status first_error_;
  bool memory_limited_ = false;
};

}  // namespace metaroce::scenario

#endif  // METAROCE_LIB_SIM_SCENARIO_WORKLOAD_H_
