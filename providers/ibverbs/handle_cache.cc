#include "providers/ibverbs/handle_cache.h"

#include <algorithm>
#include <utility>

#include "base/process/thread.h"

namespace metaroce::ibverbs {

HandleCache::HandleCache(std::mutex& mutex, size_t capacity, Make make,
                         std::function<void()> on_answer)
    : mutex_(mutex),
      capacity_(capacity),
      make_(std::move(make)),
      on_answer_(std::move(on_answer)) {}

HandleCache::~HandleCache() {
  {
    const std::lock_guard hold(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void HandleCache::Reset(const Source& source) {
  source_ = source;
  ++resets_;
  requests_.clear();
  index_.clear();
  entries_.clear();
}

HandleCache::Answer HandleCache::Find(Time now, const Route& route) {
  const Key key = KeyOf(route);
  const auto found = index_.find(key);
  const bool is_new = found == index_.end();
  // A flood of new routes must not push out those that work.
  if (is_new && requests_.size() >= kMaxRequests) return {};
  const auto entry = is_new ? Add(key) : found->second;
  if (entry == entries_.end()) return {};
  entries_.splice(entries_.begin(), entries_, entry);
  const Duration wait = entry->handle != nullptr ? kRenewAfter : kRetryAfter;
  if (!entry->pending && (is_new || now - entry->asked_at >= wait)) {
    entry->asked_at = now;
    entry->pending = Ask(*entry);
  }
  return {entry->handle, entry->pending && !entry->failed};
}

HandleCache::Answer HandleCache::Peek(const Route& route) const {
  const auto found = index_.find(KeyOf(route));
  if (found == index_.end()) return {};
  const Entry& entry = *found->second;
  return {entry.handle, entry.pending && !entry.failed};
}

// Gives the end if all the entries are pending.
HandleCache::Entries::iterator HandleCache::Add(const Key& key) {
  if (entries_.size() >= capacity_) {
    const auto oldest = std::find_if(entries_.rbegin(), entries_.rend(),
                                     [](const Entry& entry) { return !entry.pending; });
    if (oldest == entries_.rend()) return entries_.end();
    index_.erase(oldest->key);
    entries_.erase(std::next(oldest).base());
  }
  const IpAddress& host = std::get<IpAddress>(key);
  const auto sibling = index_.lower_bound({host, 0, 0});
  const bool failed = sibling != index_.end() && std::get<IpAddress>(sibling->first) == host &&
                      sibling->second->failed;
  entries_.push_front({.key = key, .failed = failed});
  return index_[key] = entries_.begin();
}

bool HandleCache::Ask(const Entry& entry) {
  if (requests_.size() >= (entry.failed ? kMaxRequests / 2 : kMaxRequests)) return false;
  if (threads_.empty() && !AddThread()) return false;
  requests_.push_back(entry.key);
  WakeWorker();
  return true;
}

// Sees that a thread takes the next request, if one may be taken.
void HandleCache::WakeWorker() {
  if (stopping_ || NextRequest() == requests_.end()) return;
  if (busy_.size() == threads_.size() && threads_.size() < kMaxThreads) AddThread();
  wake_.notify_one();
}

bool HandleCache::AddThread() {
  threads_.reserve(kMaxThreads);  // So that a thread that has started is sure of its place.
  absl::StatusOr<std::thread> thread = StartThread("metaroce-ah", [this] { Work(); });
  if (!thread.ok()) return false;
  threads_.push_back(*std::move(thread));
  return true;
}

std::deque<HandleCache::Key>::iterator HandleCache::NextRequest() {
  return std::find_if(requests_.begin(), requests_.end(), [&](const Key& key) {
    return std::find(busy_.begin(), busy_.end(), std::get<IpAddress>(key)) == busy_.end() &&
           (busy_.size() < kMaxThreads / 2 || !index_.at(key)->failed);
  });
}

void HandleCache::Work() {
  std::unique_lock hold(mutex_);
  while (true) {
    wake_.wait(hold, [&] { return stopping_ || NextRequest() != requests_.end(); });
    if (stopping_) return;
    const auto next = NextRequest();
    const Key key = *next;
    requests_.erase(next);
    const auto& [host, entropy, traffic_class] = key;
    busy_.push_back(host);
    WakeWorker();

    const Source source = source_;
    const uint64_t resets = resets_;
    hold.unlock();
    Handle handle =
        make_(source, {.peer = {host}, .entropy = entropy, .traffic_class = traffic_class});
    hold.lock();

    std::erase(busy_, host);
    if (resets == resets_) Record(key, std::move(handle));
    on_answer_();
  }
}

// A failure also answers the host's other requests, each of which would wait as long. The handles
// that it has stay in use.
void HandleCache::Record(const Key& key, Handle handle) {
  const IpAddress& host = std::get<IpAddress>(key);
  const bool failed = handle == nullptr;
  for (auto each = index_.lower_bound({host, 0, 0});
       each != index_.end() && std::get<IpAddress>(each->first) == host; ++each) {
    Entry& entry = *each->second;
    entry.failed = failed;
    if (failed || entry.key == key) entry.pending = false;
  }
  if (failed) {
    std::erase_if(requests_, [&](const Key& other) { return std::get<IpAddress>(other) == host; });
  } else {
    index_.at(key)->handle = std::move(handle);
  }
}

}  // namespace metaroce::ibverbs
