// Moves blocks between the memory of processes, by the names that they gave their buffers.
// docs/transfers.md is the guide.
//
// Any thread may call any object. In a forked child, calls on inherited objects give
// FailedPrecondition or an empty value, and destroying them does nothing.
//
// Callbacks, and the destructors of Memory's owners, run with the endpoint locked, on whichever
// thread got there. They must be brief, and must not call the endpoint, its peers or its batches.

#ifndef METAROCE_TRANSFER_H_
#define METAROCE_TRANSFER_H_

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "metaroce/config.h"
#include "metaroce/counters.h"
#include "metaroce/handle.h"
#include "metaroce/time.h"

namespace metaroce::transfer {

inline constexpr size_t kMaxNameBytes = 1024;
inline constexpr size_t kMaxMessageBytes = size_t{1} << 20;
inline constexpr Duration kConnectTimeout = std::chrono::seconds(30);

// Local bytes. The endpoint holds their owner for as long as it may touch them; without one, the
// caller keeps them alive.
class Memory {
 public:
  Memory() = default;
  Memory(void* data, size_t size, std::shared_ptr<const void> owner = {})
      : bytes_(static_cast<std::byte*>(data), size), owner_(std::move(owner)) {}
  // Constant memory can only be read.
  Memory(const void* data, size_t size, std::shared_ptr<const void> owner = {})
      : bytes_(static_cast<std::byte*>(const_cast<void*>(data)), size),
        constant_(true),
        owner_(std::move(owner)) {}

  // The same for an array, vector, string or span, and for a shared one.
  // NOLINTBEGIN(google-explicit-constructor, bugprone-forwarding-reference-overload)
  template <std::ranges::contiguous_range Range>
  Memory(Range&& range, std::shared_ptr<const void> owner = {})
      : Memory(std::data(range), std::size(range) * sizeof(*std::data(range)), std::move(owner)) {
    static_assert(std::ranges::borrowed_range<Range>, "the memory must outlive this call");
    static_assert(std::is_trivially_copyable_v<std::ranges::range_value_t<Range>>);
  }
  template <std::ranges::contiguous_range Range>
  Memory(const std::shared_ptr<Range>& range) : Memory(*range, range) {}
  // NOLINTEND(google-explicit-constructor, bugprone-forwarding-reference-overload)

  std::span<std::byte> bytes() const { return bytes_; }
  bool constant() const { return constant_; }
  bool owned() const { return owner_ != nullptr; }

 private:
  std::span<std::byte> bytes_;
  bool constant_ = false;
  std::shared_ptr<const void> owner_;
};

// `size` bytes, at one offset in our memory and at another in the peer's buffer.
struct Block {
  uint64_t local = 0;
  uint64_t remote = 0;
  uint64_t size = 0;
};

struct BatchOptions {
  // In any order. No two may put different bytes in one place. By default there is one: all of our
  // memory, at the start of the peer's buffer.
  std::optional<std::vector<Block>> blocks = {};
  // A message for the peer, which is sent only if the batch succeeds. See Peer::Notify().
  std::optional<std::string> notify = {};
};

struct ExposeOptions {
  bool writable = false;
};

struct BufferInfo {
  std::string name = {};
  uint64_t size = 0;
  bool writable = false;

  friend bool operator==(const BufferInfo&, const BufferInfo&) = default;
};

// One call of Write(), Read() or Notify(). It goes on without its handle. If its memory has no
// owner, destroying the handle therefore waits. A failure that nobody has waited for is logged.
class Batch {
 public:
  Batch(Batch&&) noexcept = default;
  Batch& operator=(Batch&& other) noexcept;
  ~Batch();

  // Whether it has ended, well or not. Our memory is then the caller's again.
  bool done() const;
  // DeadlineExceeded means that it is still going on. Unavailable means that the connection has
  // ended. After any failure, some of the blocks may have been moved.
  absl::Status Wait(Duration timeout = Duration::max()) const;
  // Calls back once, when it has ended, which may be at once.
  void OnDone(std::function<void()> callback) const;

  uint64_t bytes_moved() const;
  uint64_t bytes_total() const;

 private:
  friend class Peer;

  explicit Batch(std::shared_ptr<internal::BatchState> state) : state_(std::move(state)) {}

  std::shared_ptr<internal::BatchState> state_;
};

// The other end of a connection. Either end can use the other's buffers. Copies are equal, and the
// connection lasts without them, until either end closes it.
//
// Batches move at the same time and end in any order, but those that touch the same bytes, of our
// memory or under one name, take effect in the order of the calls.
class Peer {
 public:
  // These never wait, and all their errors come from Batch::Wait().
  Batch Write(Memory from, std::string_view name, BatchOptions options = {}) const;
  Batch Read(std::string_view name, Memory into, BatchOptions options = {}) const;
  // Messages arrive in the order of the calls, each after all earlier batches have ended.
  Batch Notify(std::string message) const;

  // What the peer exposes, by name.
  absl::StatusOr<std::vector<BufferInfo>> List(Duration timeout = kConnectTimeout) const;

  // A batch of nothing, which succeeds when all earlier ones have ended, well or not.
  [[nodiscard]] Batch WhenFlushed() const;
  // Waits for that, and ends the connection. If any is then pending, it aborts.
  void Close(Duration timeout = Duration::max()) const;
  // Cancels what is pending, and ends the connection. The peer reports that as it would our death.
  void Abort() const;

  // OK, or why the connection has ended.
  absl::Status status() const;
  // The address that was given to Connect(), or else the peer's host and process.
  const std::string& name() const;
  // The same for equal peers, and different for all others that exist.
  uintptr_t id() const { return reinterpret_cast<uintptr_t>(connection_.get()); }

  friend bool operator==(const Peer&, const Peer&) = default;

 private:
  friend class Endpoint;

  Peer(std::shared_ptr<internal::Shared> shared, std::shared_ptr<internal::Connection> connection)
      : shared_(std::move(shared)), connection_(std::move(connection)) {}

  std::shared_ptr<internal::Shared> shared_;
  std::shared_ptr<internal::Connection> connection_;
};

struct Message {
  Peer peer;
  // What it sent, or an Unavailable error if it has died or aborted. That comes last, and once.
  absl::StatusOr<std::string> data;
};

struct EndpointOptions {
  // The TCP port for Connect(), of which 0 takes a free one. By default there is none.
  std::optional<uint16_t> port = {};
  // The local address or name to listen on.
  std::string host = "::";
  // By default, ConfigFromEnvironment(). With no planes, each connection is on the address that
  // leads to its peer.
  std::optional<Config> config = {};
};

class Endpoint {
 public:
  static absl::StatusOr<Endpoint> Open(const EndpointOptions& options = {});

  Endpoint(Endpoint&&) noexcept = default;
  Endpoint& operator=(Endpoint&& other) noexcept;
  // Closes it.
  ~Endpoint();

  // Lets all peers read the memory, in place of any that had this name.
  absl::Status Expose(std::string_view name, Memory memory, const ExposeOptions& options = {});
  // When either call returns, no peer touches the earlier memory any more. A batch that was going
  // on then fails, or starts over on the new memory: one that succeeds never straddles the two.
  absl::Status Withdraw(std::string_view name);
  std::vector<BufferInfo> buffers() const;

  // To "node1:9000" or "[fd00::2]:9000". It keeps trying while nothing listens there.
  absl::StatusOr<Peer> Connect(std::string_view host_and_port, Duration timeout = kConnectTimeout);
  // The same without TCP, to the endpoint whose address() this is.
  absl::StatusOr<Peer> Join(std::string_view address, Duration timeout = kConnectTimeout);
  // Bytes to carry across by any means. They serve any number of peers, while this endpoint lasts.
  std::string address();
  std::optional<uint16_t> port() const;
  // Those that are connected now, whichever end began.
  std::vector<Peer> peers() const;

  // The next message from any peer. Returns DeadlineExceeded after `timeout`, and
  // FailedPrecondition if none can come: there is no peer, and no way for one to connect.
  absl::StatusOr<Message> Wait(Duration timeout = Duration::max());
  // Calls back once, when Wait() would not block, which may be at once.
  void OnMessage(std::function<void()> callback);

  // These do for all peers what Peer's do, withdraw all buffers, and end the endpoint. Wait() still
  // gives the messages that had come.
  void Close(Duration timeout = Duration::max());
  void Abort();

  // Those of its devices, added up.
  Counters counters() const;

 private:
  explicit Endpoint(std::shared_ptr<internal::EndpointState> state) : state_(std::move(state)) {}

  std::shared_ptr<internal::EndpointState> state_;
};

}  // namespace metaroce::transfer

#endif  // METAROCE_TRANSFER_H_
