#include <utility>

#include "absl/strings/str_cat.h"
#include "base/process/log.h"
#include "base/status.h"
#include "base/text/text.h"
#include "lib/transfer/await.h"
#include "lib/transfer/batch_state.h"
#include "metaroce/transfer.h"

namespace metaroce::transfer {
namespace internal {

std::shared_ptr<BatchState> BatchState::Create(std::string subject, uint64_t bytes, bool borrows) {
  return {new BatchState(std::move(subject), bytes, borrows), DeleteAtHome()};
}

BatchState::~BatchState() {
  if (!result_ || result_->ok() || result_seen_ || absl::IsCancelled(*result_)) return;
  // A lost connection may fail thousands alike.
  static constinit std::atomic<size_t> last_logged = 0;
  const std::string message(result_->message());
  const size_t hash = std::hash<std::string>()(message);
  if (last_logged.exchange(hash) == hash) return;
  Log(LogLevel::kError, "a batch failed, and nobody waited for it: %s", message.c_str());
}

void BatchState::End(const absl::Status& status) {
  std::unique_lock hold(mutex_);
  result_ = status.ok() ? status : From(subject_, status);
  const std::vector<std::function<void()>> callbacks = std::move(callbacks_);
  hold.unlock();
  ended_.notify_all();
  for (const auto& callback : callbacks) callback();
}

bool BatchState::done() {
  if (home_.inherited()) return true;
  const std::lock_guard hold(mutex_);
  return result_.has_value();
}

absl::Status BatchState::Wait(Duration timeout) {
  METAROCE_RETURN_IF_ERROR(home_.Check());
  const Deadline deadline(timeout);
  std::unique_lock hold(mutex_);
  if (!Await(ended_, hold, deadline, [&] { return result_.has_value(); })) {
    const std::string progress = absl::StrCat(", at ", moved(), " of ", total_, " bytes");
    return absl::DeadlineExceededError(subject_ + ": still going on" +
                                       (total_ > 0 ? progress : ""));
  }
  result_seen_ = true;
  return *result_;
}

void BatchState::OnDone(std::function<void()> callback) {
  if (!home_.inherited()) {
    const std::lock_guard hold(mutex_);
    if (!result_) return callbacks_.push_back(std::move(callback));
  }
  callback();
}

void BatchState::AwaitBorrowed() {
  if (!borrows_ || home_.inherited()) return;
  std::unique_lock hold(mutex_);
  ended_.wait(hold, [&] { return result_.has_value(); });
}

}  // namespace internal

Batch& Batch::operator=(Batch&& other) noexcept {
  const Batch earlier(std::exchange(state_, std::move(other.state_)));
  return *this;
}

Batch::~Batch() {
  if (state_ != nullptr) state_->AwaitBorrowed();
}

bool Batch::done() const { return state_->done(); }

absl::Status Batch::Wait(Duration timeout) const { return state_->Wait(timeout); }

void Batch::OnDone(std::function<void()> callback) const { state_->OnDone(std::move(callback)); }

uint64_t Batch::bytes_moved() const { return state_->moved(); }

uint64_t Batch::bytes_total() const { return state_->total(); }

}  // namespace metaroce::transfer
