#include "transport/memory/window_table.h"

#include <utility>

namespace metaroce::transport {
namespace {

absl::Status NoSuchWindow() {
  return absl::InvalidArgumentError("no window of this protection domain has that key");
}

}  // namespace

void WindowTable::Add(uint32_t key, uint32_t domain, WindowType type) {
  windows_.emplace(IndexOf(key), Window{{.key = key}, {.domain = domain}, type});
}

void WindowTable::Remove(uint32_t key) { Unbind(windows_.extract(IndexOf(key)).mapped()); }

void WindowTable::UnbindFrom(uint32_t region_key) {
  if (!AnyBoundTo(region_key)) return;
  for (auto& [index, window] : windows_) {
    if (window.binding.bytes.key == region_key) Unbind(window);
  }
}

absl::Status WindowTable::Bind(const Binding& binding, KeyUser user) {
  const auto found = windows_.find(IndexOf(binding.key));
  if (found == windows_.end() || found->second.owner.domain != user.domain) return NoSuchWindow();
  Window& window = found->second;
  if (window.type == WindowType::kType2 && window.bound()) {
    return absl::InvalidArgumentError("a window of type 2 must be invalidated first");
  }
  if (window.type == WindowType::kType2 && binding.bytes.size == 0) {
    return absl::InvalidArgumentError("a window of type 2 cannot be empty");
  }
  Unbind(window);
  window.binding = binding;
  window.owner = user;
  if (window.bound()) ++bound_to_[binding.bytes.key];
  return absl::OkStatus();
}

absl::Status WindowTable::Invalidate(uint32_t key, KeyUser user) {
  const auto found = windows_.find(IndexOf(key));
  if (found == windows_.end() || found->second.owner.domain != user.domain ||
      found->second.binding.key != key) {
    return NoSuchWindow();
  }
  if (found->second.type == WindowType::kType1) {
    return absl::InvalidArgumentError("only another bind ends that of a window of type 1");
  }
  if (found->second.bound() && found->second.owner.qp_number != user.qp_number) {
    return absl::InvalidArgumentError("another queue pair has bound the window");
  }
  Unbind(found->second);
  return absl::OkStatus();
}

bool WindowTable::MayInvalidate(uint32_t key, KeyUser user) const {
  const Window* const window = FindBound(key, user);
  return window != nullptr && window->type == WindowType::kType2;
}

std::optional<Binding> WindowTable::Use(uint32_t key, KeyUser user, size_t shard) {
  if (FindBound(key, user) == nullptr) return std::nullopt;
  Window& window = windows_.at(IndexOf(key));
  window.shards |= uint64_t{1} << shard;
  return window.binding;
}

const WindowTable::Window* WindowTable::FindBound(uint32_t key, KeyUser user) const {
  const auto found = windows_.find(IndexOf(key));
  if (found == windows_.end()) return nullptr;
  const Window& window = found->second;
  const bool serves =
      window.owner.domain == user.domain &&
      (window.type == WindowType::kType1 || window.owner.qp_number == user.qp_number);
  return serves && window.bound() && window.binding.key == key ? &window : nullptr;
}

void WindowTable::Unbind(Window& window) {
  if (!window.bound()) return;
  const LocalBuffer bytes = std::exchange(window.binding.bytes, {});
  if (--bound_to_[bytes.key] == 0) bound_to_.erase(bytes.key);
  unsettled_ |= std::exchange(window.shards, 0);
}

}  // namespace metaroce::transport
