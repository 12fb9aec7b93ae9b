// Makes connections, in steps that never block. NCCL repeats each step until it gives one.

#ifndef METAROCE_LIB_ADAPTERS_NCCL_SETUP_H_
#define METAROCE_LIB_ADAPTERS_NCCL_SETUP_H_

#include <memory>

#include "base/process/fork.h"
#include "lib/adapters/nccl/handle.h"
#include "lib/adapters/nccl/node.h"
#include "lib/adapters/nccl/receiver.h"
#include "lib/adapters/nccl/sender.h"

namespace metaroce::nccl {

class Acceptor {
 public:
  static absl::StatusOr<std::unique_ptr<Acceptor>> Open();
  Acceptor(std::shared_ptr<Node> node, Handle handle)
      : node_(std::move(node)), handle_(std::move(handle)) {}
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor() { node_->Forget(handle_.token); }

  const HomeProcess& home() const { return home_; }
  const Handle& handle() const { return handle_; }
  // Null until a peer has used the handle.
  absl::StatusOr<std::unique_ptr<Receiver>> Accept();

 private:
  HomeProcess home_;
  std::shared_ptr<Node> node_;
  Handle handle_;
};

// Null until the peer has accepted.
absl::StatusOr<std::unique_ptr<Sender>> StepConnect(const void* context, const Handle& handle);
// Ends the calls of StepConnect() that this context left unfinished.
void AbandonConnects(const void* context);

}  // namespace metaroce::nccl

#endif  // METAROCE_LIB_ADAPTERS_NCCL_SETUP_H_
