#include "lib/transfer/inbox.h"

#include <algorithm>
#include <utility>

#include "lib/transfer/await.h"

namespace metaroce::transfer::internal {
namespace {

size_t MessageCost(const std::string& message) { return message.size() + sizeof(Inbox::Entry); }

bool IsReport(const Inbox::Entry& entry) { return !entry.data.ok(); }

}  // namespace

void Inbox::Add(Entry entry) {
  if (!IsReport(entry)) {
    bytes_ += MessageCost(*entry.data);
  } else if (reports_ < kMaxReports) {
    ++reports_;
  } else {
    entries_.erase(std::ranges::find_if(entries_, IsReport));
  }
  entries_.push_back(std::move(entry));
  Announce();
}

void Inbox::DropReport(const Connection& connection) {
  if (reports_ == 0) return;
  reports_ -= std::erase_if(entries_, [&](const Entry& entry) {
    return IsReport(entry) && entry.from.get() == &connection;
  });
}

void Inbox::SetIdle(absl::Status cause) {
  idle_ = std::move(cause);
  Announce();
}

absl::Status Inbox::AwaitEntry(std::unique_lock<std::mutex>& hold, const Deadline& deadline) {
  if (!Await(changed_, hold, deadline, [&] { return ready(); })) {
    return absl::DeadlineExceededError("no message came in time");
  }
  return entries_.empty() ? idle_ : absl::OkStatus();
}

Inbox::Entry Inbox::Take() {
  Entry entry = std::move(entries_.front());
  entries_.pop_front();
  if (IsReport(entry)) {
    --reports_;
  } else {
    bytes_ -= MessageCost(*entry.data);
  }
  return entry;
}

void Inbox::OnReady(std::function<void()> callback) {
  callbacks_.push_back(std::move(callback));
  Announce();
}

void Inbox::Announce() {
  if (!ready()) return;
  changed_.notify_all();
  for (const auto& callback : std::exchange(callbacks_, {})) callback();
}

}  // namespace metaroce::transfer::internal
