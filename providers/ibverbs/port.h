#ifndef METAROCE_PROVIDERS_IBVERBS_PORT_H_
#define METAROCE_PROVIDERS_IBVERBS_PORT_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "base/net/link_thread.h"
#include "base/net/wait.h"
#include "providers/ibverbs/framing.h"
#include "providers/ibverbs/objects.h"
#include "providers/ibverbs/planes.h"

namespace metaroce::ibverbs {

// The device port behind one plane: its state, and the verbs objects that are made on it. It must
// outlive those.
class Port {
 public:
  static absl::StatusOr<std::unique_ptr<Port>> Open(const PlaneChoice& choice);

  const std::string& name() const { return name_; }
  ibv_pd* domain() const { return domain_.get(); }
  const ibv_device_attr& limits() const { return limits_; }
  // Its `gid_index` may change with an event.
  const Source& source() const { return source_; }
  // These two are as they were when it opened, and so as peers know them.
  const IpAddress& host() const { return host_; }
  size_t mtu() const { return mtu_; }

  // Whether it is active, and still has its GID, its LID and as large an MTU.
  bool up() const { return up_; }
  uint32_t mbps() const { return mbps_; }
  // The device has failed or been removed, and this port will never be up again.
  bool gone() const { return gone_; }

  // Readable when the port may have changed.
  int event_fd() const { return reported_.fd(); }
  // Takes up the change, if there was one, and returns whether there was. It never waits.
  bool ReadEvents();

  absl::StatusOr<Owned<ibv_mr>> Register(std::span<std::byte> memory, int access) const;
  absl::StatusOr<Owned<ibv_comp_channel>> MakeChannel() const;
  absl::StatusOr<Owned<ibv_cq>> MakeCq(size_t entries, ibv_comp_channel* channel) const;
  // A UD QP that is ready to send.
  absl::StatusOr<Owned<ibv_qp>> MakeQp(ibv_cq* cq, uint32_t sends, uint32_t receives) const;
  // Makes it ready again from any state, with its number and without its requests. Gives an errno.
  int Restart(ibv_qp* qp) const;

 private:
  struct Report {
    ibv_port_attr attributes = {};
    Source source = {};
    bool gone = false;
  };

  explicit Port(const PlaneChoice& choice)
      : name_(choice.device), number_(choice.source.port), source_(choice.source) {}

  IpAddress HostAt(const ibv_port_attr& attributes) const;
  void Update(const ibv_port_attr& attributes);
  // On `thread_`, since a query may wait for firmware or for the lock on the network's
  // configuration. Returns whether the device is still there.
  bool QueryAfterEvents(const Source& opened);
  absl::Status Failure(const std::string& action, int error) const;

  std::string name_;
  // Apart from `source_`, so that Restart() reads nothing that changes and suits any thread.
  uint8_t number_;
  Source source_;
  Owned<ibv_context> context_;
  Owned<ibv_pd> domain_;
  ibv_device_attr limits_ = {};
  IpAddress host_ = {};
  size_t mtu_ = 0;
  bool gone_ = false;
  bool up_ = false;
  uint32_t mbps_ = 0;

  std::mutex report_mutex_;
  std::optional<Report> report_;
  Wakeup reported_;
  std::unique_ptr<LinkThread> thread_;
};

// From the codes in ibv_port_attr; 0 for those that it does not know.
uint32_t LinkMbps(Network network, uint8_t width, uint8_t speed);

}  // namespace metaroce::ibverbs

#endif  // METAROCE_PROVIDERS_IBVERBS_PORT_H_
