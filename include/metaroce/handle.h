// Not part of the API.

#ifndef METAROCE_HANDLE_H_
#define METAROCE_HANDLE_H_

#include <memory>
#include <utility>

namespace metaroce::internal {

class DeviceState;
struct DatagramQueuePairState;
struct DomainState;
struct RegionState;
struct CompletionQueueState;
struct SharedReceiveQueueState;
struct TagQueues;
struct TagState;
struct WindowState;

// A move-only share in the state behind a public object.
template <typename State>
class Handle {
 public:
  explicit Handle(std::shared_ptr<State> state) : state_(std::move(state)) {}
  Handle(Handle&&) noexcept = default;
  Handle& operator=(Handle&&) noexcept = default;
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() = default;

  State* operator->() const { return state_.get(); }
  const std::shared_ptr<State>& shared() const { return state_; }

 private:
  std::shared_ptr<State> state_;
};

}  // namespace metaroce::internal

namespace metaroce::transfer::internal {

class BatchState;
class Connection;
class EndpointState;
struct Shared;

}  // namespace metaroce::transfer::internal

#endif  // METAROCE_HANDLE_H_
