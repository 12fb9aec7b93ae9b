// Gloo's interfaces over a Group. Only this file knows of Gloo, or throws.

#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/process/fork.h"
#include "gloo/common/error.h"
#include "lib/adapters/gloo/group.h"
#include "lib/adapters/gloo/packed_address.h"
#include "metaroce/gloo.h"
#include "metaroce/settings.h"

namespace metaroce {
namespace gloo_transport {
namespace {

namespace base = ::gloo::transport;
using Milliseconds = std::chrono::milliseconds;

static_assert(kPackedAddressBytes <= base::Address::kMaxByteSize);

// Long enough to stand for no timeout, and short enough not to overflow in nanoseconds.
constexpr Milliseconds kLongestTimeout = std::chrono::hours(24 * 365 * 100);

void ThrowIfError(const absl::Status& status) {
  if (status.ok()) return;
  const std::string text = absl::StrCat("metaroce: ", status.message());
  if (absl::IsInvalidArgument(status)) throw ::gloo::InvalidOperationException(text);
  throw ::gloo::IoException(text);
}

void ThrowIfInherited(const HomeProcess& home) {
  if (home.inherited()) ThrowIfError(absl::InvalidArgumentError(home.Check().message()));
}

template <typename T>
T ValueOrThrow(absl::StatusOr<T> result) {
  ThrowIfError(result.status());
  return *std::move(result);
}

std::span<std::byte> Part(void* data, size_t size, size_t offset, size_t length) {
  // Gloo's algorithms name empty parts beyond the end.
  if (length == 0) return {};
  if (length == base::UnboundBuffer::kUnspecifiedByteCount && offset <= size)
    length = size - offset;
  if (offset > size || length > size - offset) {
    ThrowIfError(absl::InvalidArgumentError(absl::StrFormat(
        "%d bytes at offset %d are outside a buffer of %d bytes", length, offset, size)));
  }
  return {static_cast<std::byte*>(data) + offset, length};
}

// Each buffer keeps its context alive, and so the connections open.
class GlooContext final : public base::Context, public std::enable_shared_from_this<GlooContext> {
 public:
  GlooContext(std::shared_ptr<Dispatcher> dispatcher, int own_rank, int ranks)
      : Context(own_rank, ranks), group_(new Group(std::move(dispatcher), own_rank, ranks)) {
    setTimeout(::gloo::kNoTimeout);
  }

  std::unique_ptr<base::Pair>& createPair(int peer) override;
  std::unique_ptr<base::UnboundBuffer> createUnboundBuffer(void* data, size_t bytes) override;

  bool inherited() const { return home_.inherited(); }
  Group& group() {
    ThrowIfInherited(home_);
    return *group_;
  }

  bool Wait(Queue& queue, const char* what, int* peer = nullptr,
            Milliseconds timeout = base::kUnsetTimeout) {
    const std::optional<int> finished = ValueOrThrow(group().Wait(queue, Limit(timeout), what));
    if (finished && peer != nullptr) *peer = *finished;
    return finished.has_value();
  }

  std::optional<Duration> Limit(Milliseconds timeout = base::kUnsetTimeout) const {
    if (timeout == base::kUnsetTimeout) timeout = getTimeout();
    // A zero may also be what is left until a deadline.
    if (timeout == ::gloo::kNoTimeout && getTimeout() == ::gloo::kNoTimeout) return std::nullopt;
    return std::clamp(timeout, Milliseconds::zero(), kLongestTimeout);
  }

 private:
  HomeProcess home_;
  const std::unique_ptr<Group, DeleteAtHome> group_;
};

// A buffer's pending transfers. Other threads change them, so a forked child must not destroy them.
struct Transfers {
  using Owner = std::unique_ptr<Transfers, DeleteAtHome>;

  explicit Transfers(Group& of) : group(of) {}
  ~Transfers() {
    group.Forget(sends);
    group.Forget(receives);
  }

  Group& group;
  Queue sends;
  Queue receives;
};

class GlooUnboundBuffer final : public base::UnboundBuffer {
 public:
  GlooUnboundBuffer(std::shared_ptr<GlooContext> context, void* data, size_t bytes)
      : UnboundBuffer(data, bytes), context_(std::move(context)) {}

  void send(int peer, uint64_t slot, size_t offset, size_t length) override {
    ThrowIfError(context_->group().Send(transfers_->sends, peer, slot,
                                        Part(ptr, size, offset, length), std::nullopt));
  }
  void recv(int peer, uint64_t slot, size_t offset, size_t length) override {
    recv(std::vector<int>{peer}, slot, offset, length);
  }
  void recv(std::vector<int> peers, uint64_t slot, size_t offset, size_t length) override {
    ThrowIfError(context_->group().Receive(transfers_->receives, std::move(peers), slot,
                                           Part(ptr, size, offset, length)));
  }

  bool waitSend(int* peer, Milliseconds timeout) override {
    return context_->Wait(transfers_->sends, "send", peer, timeout);
  }
  bool waitRecv(int* peer, Milliseconds timeout) override {
    return context_->Wait(transfers_->receives, "recv", peer, timeout);
  }
  void abortWaitSend() override { context_->group().Abort(transfers_->sends); }
  void abortWaitRecv() override { context_->group().Abort(transfers_->receives); }

 private:
  const std::shared_ptr<GlooContext> context_;
  const Transfers::Owner transfers_{new Transfers(context_->group())};
};

class GlooBoundBuffer final : public base::Buffer {
 public:
  GlooBoundBuffer(std::shared_ptr<GlooContext> context, int peer, int slot, void* data, size_t size)
      : Buffer(slot, data, size), context_(std::move(context)), peer_(peer) {}

  void Bind() {
    ThrowIfError(
        context_->group().Bind(transfers_->receives, peer_, slot_, Part(ptr_, size_, 0, size_)));
  }

  void send(size_t offset, size_t length, size_t remote_offset) override {
    const std::span<std::byte> part = Part(ptr_, size_, offset, length);
    ThrowIfError(context_->group().Send(transfers_->sends, peer_, slot_, part, remote_offset));
    ThrowIfError(context_->group().WaitForRoom(peer_, context_->Limit()));
  }
  void waitSend() override { context_->Wait(transfers_->sends, "send"); }
  void waitRecv() override { context_->Wait(transfers_->receives, "recv"); }

 private:
  const std::shared_ptr<GlooContext> context_;
  const int peer_;
  const Transfers::Owner transfers_{new Transfers(context_->group())};
};

class GlooAddress final : public base::Address {
 public:
  explicit GlooAddress(std::vector<char> bytes) : bytes_(std::move(bytes)) {}

  std::string str() const override {
    return absl::StrCat("metaroce QP ", ValueOrThrow(Unpack(bytes_)).address.qp_number);
  }
  std::vector<char> bytes() const override { return bytes_; }

 private:
  const std::vector<char> bytes_;
};

// Debian's Gloo has no isConnected(), and later ones require it.
template <typename Pair>
concept AsksIfConnected = requires(Pair& pair) { pair.isConnected(); };

template <typename Pair>
class PairOfThisGloo : public Pair {
 protected:
  virtual bool IsConnected() = 0;
};

template <AsksIfConnected Pair>
class PairOfThisGloo<Pair> : public Pair {
 public:
  bool isConnected() override { return IsConnected(); }

 protected:
  virtual bool IsConnected() = 0;
};

class GlooPair final : public PairOfThisGloo<base::Pair> {
 public:
  GlooPair(std::weak_ptr<GlooContext> context, int peer, std::vector<char> address)
      : context_(std::move(context)), peer_(peer), address_(std::move(address)) {
    setLocalRank(0);
  }
  ~GlooPair() override { Close(); }

  const base::Address& address() const override { return address_; }
  void connect(const std::vector<char>& bytes) override {
    ThrowIfError(context()->group().Connect(peer_, bytes));
  }
  void close() override { Close(); }
  // A thread that waits always drives the device itself, which is what this asks for.
  void setSync(bool /*enable*/, bool /*busy_poll*/) override {}

  std::unique_ptr<base::Buffer> createSendBuffer(int slot, void* data, size_t size) override {
    return std::make_unique<GlooBoundBuffer>(context(), peer_, slot, data, size);
  }
  std::unique_ptr<base::Buffer> createRecvBuffer(int slot, void* data, size_t size) override {
    auto buffer = std::make_unique<GlooBoundBuffer>(context(), peer_, slot, data, size);
    buffer->Bind();
    return buffer;
  }

  void send(base::UnboundBuffer* buffer, uint64_t slot, size_t offset, size_t length) override {
    buffer->send(peer_, slot, offset, length);
  }
  void recv(base::UnboundBuffer* buffer, uint64_t slot, size_t offset, size_t length) override {
    buffer->recv(peer_, slot, offset, length);
  }

 private:
  bool IsConnected() override { return context()->group().IsConnected(peer_); }

  std::shared_ptr<GlooContext> context() const {
    std::shared_ptr<GlooContext> context = context_.lock();
    if (context == nullptr)
      ThrowIfError(absl::InvalidArgumentError("this pair's context has been destroyed"));
    return context;
  }

  // Destructors call it, so it does not throw.
  void Close() {
    const std::shared_ptr<GlooContext> context = context_.lock();
    if (context != nullptr && !context->inherited()) context->group().Close(peer_);
  }

  const std::weak_ptr<GlooContext> context_;
  const int peer_;
  const GlooAddress address_;
};

std::unique_ptr<base::Pair>& GlooContext::createPair(int peer) {
  const Milliseconds close_timeout = getTimeout() == ::gloo::kNoTimeout
                                         ? kLongestTimeout
                                         : std::min(getTimeout(), kLongestTimeout);
  std::vector<char> address = ValueOrThrow(group().AddPeer(peer, close_timeout));
  return pairs_[peer] = std::make_unique<GlooPair>(weak_from_this(), peer, std::move(address));
}

std::unique_ptr<base::UnboundBuffer> GlooContext::createUnboundBuffer(void* data, size_t bytes) {
  return std::make_unique<GlooUnboundBuffer>(shared_from_this(), data, bytes);
}

class GlooDevice final : public base::Device {
 public:
  explicit GlooDevice(std::shared_ptr<Dispatcher> dispatcher)
      : dispatcher_(std::move(dispatcher)) {}

  metaroce::Device& device() const { return dispatcher_->device(); }

  std::string str() const override {
    return absl::StrCat("metaroce, ", device().config().provider, ", ",
                        absl::StrJoin(device().planes(), " "));
  }
  // The planes are on several buses, or on none.
  const std::string& getPCIBusID() const override { return no_bus_; }
  // In Mbit/s.
  int getInterfaceSpeed() const override {
    double gbps = 0;
    for (const PlaneState& plane : device().plane_states()) gbps += plane.gbps;
    return static_cast<int>(gbps * 1000);
  }
  std::shared_ptr<base::Context> createContext(int rank, int size) override {
    ThrowIfInherited(home_);
    return std::make_shared<GlooContext>(dispatcher_, rank, size);
  }

 private:
  HomeProcess home_;
  const std::shared_ptr<Dispatcher> dispatcher_;
  const std::string no_bus_;
};

}  // namespace
}  // namespace gloo_transport

std::shared_ptr<::gloo::transport::Device> CreateGlooDevice() {
  return CreateGlooDevice(gloo_transport::ValueOrThrow(ConfigFromEnvironment()));
}

std::shared_ptr<::gloo::transport::Device> CreateGlooDevice(const Config& config) {
  return CreateGlooDevice(gloo_transport::ValueOrThrow(Device::Open(config)));
}

std::shared_ptr<::gloo::transport::Device> CreateGlooDevice(Device device) {
  return std::make_shared<gloo_transport::GlooDevice>(
      gloo_transport::ValueOrThrow(gloo_transport::Dispatcher::Open(std::move(device))));
}

Device& DeviceBehind(const ::gloo::transport::Device& device) {
  const auto* ours = dynamic_cast<const gloo_transport::GlooDevice*>(&device);
  if (ours == nullptr) {
    throw ::gloo::InvalidOperationException("metaroce: not one of our devices: " + device.str());
  }
  return ours->device();
}

Counters GlooCounters(const ::gloo::transport::Device& device) {
  return DeviceBehind(device).counters();
}

}  // namespace metaroce
