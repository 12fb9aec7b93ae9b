#ifndef METAROCE_LIB_TRANSFER_CONNECTION_H_
#define METAROCE_LIB_TRANSFER_CONNECTION_H_

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/transfer/data_qps.h"
#include "lib/transfer/local_device.h"
#include "lib/transfer/protocol.h"
#include "lib/transfer/shared.h"
#include "lib/transfer/transfer.h"

namespace metaroce::transfer::internal {

// How long we wait for a peer to acknowledge our goodbye.
inline constexpr Duration kGoodbyePatience = std::chrono::seconds(2);

// The control QP to one peer, and the parts that talk over it. Once it has ended, all that is left
// is its name and the cause. The endpoint's mutex guards it.
class Connection final : public std::enable_shared_from_this<Connection>, private ControlPath {
 public:
  using ListingSlot = std::optional<std::vector<BufferInfo>>;

  // It is in `shared.connections` until it ends. With an empty `name`, it takes the peer's own.
  static absl::StatusOr<std::shared_ptr<Connection>> Create(Shared& shared, LocalDevice& device,
                                                            ConnectionKey key, std::string name);
  ~Connection();

  const std::string& name() const { return name_; }
  const absl::Status& status() const { return status_; }
  // Whether the two ends have said hello. It stays so.
  bool established() const { return established_; }
  bool ended() const { return parts_ == nullptr; }

  // Set-up, of a connection that has not ended. The client calls Watch() first, so that it fails
  // if the server's device is out of reach, or has closed.
  Address address() const;
  absl::Status Watch(const Address& server);
  absl::Status Connect(const Address& peer);
  bool connected() const { return connected_; }

  void Submit(Transfer transfer);
  // The slot is filled when the answer comes. The status must be OK.
  std::shared_ptr<ListingSlot> AskForListing();
  void SubmitFlush(std::shared_ptr<BatchState> flush);

  void OnBufferGone(std::string_view name, bool replaced);
  void AnswerLookups();
  void OnInboxRoom();

  // Cancels what is pending and says goodbye. It ends when the peer has that.
  void Leave(bool abort);
  void End(const absl::Status& cause);

 private:
  struct Parts;

  Connection(Shared& shared, ConnectionKey key, std::string name);

  void Send(Control message) override;
  void Lose(const absl::Status& cause) override;

  void OnControlCompletion(const Completion& completion);
  void OnMessageCompletion(const Completion& completion);
  absl::Status Handle(const Control& message);
  absl::Status Handle(const Hello& hello);
  void Handle(const Goodbye& goodbye);
  // Ends it, and tells the program.
  void Fail(const absl::Status& cause);

  Shared& shared_;
  const ConnectionKey key_;
  std::string name_;
  bool connected_ = false;
  bool established_ = false;
  absl::Status status_;
  // The first failure, while we wait for the completions that came before it.
  absl::Status lost_;
  std::unique_ptr<Parts> parts_;
};

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_LIB_TRANSFER_CONNECTION_H_
