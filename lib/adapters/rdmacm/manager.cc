#include "lib/adapters/rdmacm/manager.h"

#include <pthread.h>

#include <algorithm>
#include <utility>

#include "base/process/process_lock.h"
#include "lib/adapters/rdmacm/abi.h"
#include "lib/adapters/rdmacm/shortage.h"

namespace metaroce::cm {
namespace {

constinit PerProcess<Manager> managers;
// A signal handler may interrupt the holder and call us, as from the static destructors that its
// exit() runs. Such a call fails rather than deadlock.
thread_local bool holds_lock = false;

[[gnu::destructor]] void ConcludeAdviceAtExit() {
  if (Manager* manager = managers.Find()) manager->ConcludeAdvice();
}

// The channel that this thread has last read, if it blocks and this thread has not destroyed it.
// A forked child has another manager.
using ChannelOf = std::pair<const Manager*, const rdma_event_channel*>;
thread_local ChannelOf last_read = {};

}  // namespace

void Manager::Lock::Acquire() {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  holds_lock = true;
  hold_.lock();
}

void Manager::Lock::Release() {
  hold_.unlock();
  holds_lock = false;
  pthread_setcancelstate(cancel_state_, nullptr);
}

// ---- The process

Manager::Manager(const Settings& settings, std::unique_ptr<Device> device)
    : services_(settings, std::move(device), mutex_) {}

Manager* Manager::Running() { return holds_lock ? nullptr : managers.Find(); }

// Threads that race each open a context and all but one close it again. A lock in place of that
// could be inherited in the locked state.
Manager* Manager::Start() {
  Manager* winner = Running();
  if (winner != nullptr) return winner;
  errno = holds_lock ? EDEADLK : EINVAL;
  if (holds_lock) return nullptr;
  int cancel_state = 0;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  Settings settings;
  if (auto device = settings.ReadEnvironment() ? Device::Open() : nullptr) {
    winner = &managers.Get(settings, std::move(device));
  }
  pthread_setcancelstate(cancel_state, nullptr);
  return winner;
}

// ---- Channels and ids

std::shared_ptr<Channel> Manager::CreateChannel() {
  std::shared_ptr<Channel> channel = Channel::Open();
  if (channel == nullptr) {
    ExplainShortage(errno, "make an event channel");
  } else {
    channels_[channel->visible()] = channel;
  }
  return channel;
}

std::shared_ptr<Channel> Manager::FindOrCreateChannel(const rdma_event_channel* channel) {
  if (channel == nullptr) return CreateChannel();
  const auto found = channels_.find(channel);
  if (found != channels_.end()) return found->second;
  errno = EBADF;
  return nullptr;
}

void Manager::DestroyChannel(const rdma_event_channel* channel) {
  if (channel == last_read.second) last_read = {};
  channels_.erase(channel);
}

int Manager::CreateId(const rdma_event_channel* channel, void* context, Id::Kind kind, Id*& id) {
  if (const int error = services_.reactor.Start()) return error;
  std::shared_ptr<Channel> found = FindOrCreateChannel(channel);
  if (found == nullptr) return errno;
  id = AddId(std::move(found), channel == nullptr, context, kind);
  return 0;
}

int NewId(rdma_event_channel* channel, void* context, int space, int type, rdma_cm_id** id) {
  if (space == RDMA_PS_IPOIB) return EOPNOTSUPP;
  if (id == nullptr || (space != RDMA_PS_TCP && space != RDMA_PS_UDP && space != RDMA_PS_IB))
    return EINVAL;
  const int own = space == RDMA_PS_UDP ? IBV_QPT_UD : IBV_QPT_RC;
  if (type == 0) type = own;
  if (type != IBV_QPT_RC && type != IBV_QPT_UC && type != IBV_QPT_UD) return EOPNOTSUPP;
  if (type != own && space != RDMA_PS_IB) {
    Log(LogLevel::kError,
        "rdmacm: RDMA_PS_TCP is for RC and RDMA_PS_UDP for UD; others need RDMA_PS_IB");
    return EINVAL;
  }

  Manager* manager = Manager::Start();
  if (manager == nullptr) return errno;
  const Manager::Lock lock(*manager);
  Id* made = nullptr;
  const Id::Kind kind = {static_cast<rdma_port_space>(space), static_cast<ibv_qp_type>(type)};
  if (const int error = manager->CreateId(channel, context, kind, made)) return error;
  *id = &made->visible();
  return 0;
}

Id* Manager::AddId(std::shared_ptr<Channel> channel, bool synchronous, void* context,
                   Id::Kind kind) {
  auto id = std::make_unique<Id>(services_, std::move(channel), synchronous, context, kind);
  const rdma_cm_id* handle = &id->visible();
  return (ids_[handle] = std::move(id)).get();
}

Id* Manager::Find(const rdma_cm_id* id) const {
  const auto found = ids_.find(id);
  return found == ids_.end() ? nullptr : found->second.get();
}

void Manager::DestroyId(Lock& lock, Id& id) {
  id.Close();
  AwaitAcks(lock, id);
  if (id.synchronous()) DestroyChannel(id.channel()->visible());
  ids_.erase(&id.visible());
}

int Manager::Migrate(Lock& lock, Id& id, const rdma_event_channel* channel) {
  if (id.synchronous() && (channel == nullptr || channel == id.channel()->visible())) return EINVAL;
  std::shared_ptr<Channel> target = FindOrCreateChannel(channel);
  if (target == nullptr) return errno;
  AwaitAcks(lock, id);
  if (id.synchronous()) DestroyChannel(id.channel()->visible());
  id.Migrate(std::move(target), channel == nullptr);
  return 0;
}

// ---- Events

int Manager::GetEvent(Lock& lock, const rdma_event_channel* channel, rdma_cm_event*& event) {
  if (channel == nullptr) return EINVAL;
  // This reference keeps the wait going if the channel is destroyed meanwhile, as rping's is.
  std::shared_ptr<Channel> source = FindOrCreateChannel(channel);
  // That may also happen between its ack and this call, which then waits just the same.
  if (source == nullptr && last_read == ChannelOf(this, channel)) source = Channel::Open();
  if (source == nullptr) return EBADF;
  last_read = source->blocks() ? ChannelOf(this, channel) : ChannelOf();
  while (true) {
    while (source->empty()) {
      lock.Release();
      const int error = source->Wait();
      lock.Acquire();
      if (error != 0) return error;
    }
    std::unique_ptr<Event> next = source->Pop();
    if (next->request != nullptr) {
      if (const int error = GiveId(*next)) return error;
    } else if (!next->owner->Deliver(next->visible)) {
      continue;
    }
    event = &next->visible;
    Log(LogLevel::kDebug, "rdmacm: %s, status %d", EventName(NumberOf(event->event)),
        event->status);
    unacked_[event] = std::move(next);
    return 0;
  }
}

int Manager::GiveId(Event& request) {
  Id& listener = *request.owner;
  listener.OnRequestTaken();
  std::shared_ptr<Channel> channel = listener.synchronous() ? CreateChannel() : listener.channel();
  if (channel == nullptr) return errno;
  Id* id = AddId(std::move(channel), listener.synchronous(), listener.visible().context,
                 listener.kind());
  id->Adopt(listener, std::move(request.request));
  request.visible.listen_id = &listener.visible();
  request.visible.id = &id->visible();
  return 0;
}

int Manager::Ack(const rdma_cm_event* event) {
  const auto found = unacked_.find(event);
  if (found == unacked_.end()) return EINVAL;
  // Otherwise a later event at the same address would be mistaken for this one.
  rdma_cm_id& owner = found->second->owner->visible();
  if (owner.event == event) owner.event = nullptr;
  unacked_.erase(found);
  acked_.notify_all();
  return 0;
}

void Manager::AwaitAcks(Lock& lock, Id& id) {
  Ack(id.visible().event);
  acked_.wait(lock.hold_, [&] {
    return std::none_of(unacked_.begin(), unacked_.end(),
                        [&](const auto& entry) { return entry.second->owner == &id; });
  });
}

int Manager::Complete(Lock& lock, Id& id) {
  if (!id.synchronous()) return 0;
  rdma_cm_event*& event = id.visible().event;
  Ack(event);
  if (const int error = GetEvent(lock, id.channel()->visible(), event)) return error;
  // A status above 0 is the reason for the peer's refusal.
  return event->status > 0 ? ECONNREFUSED : -event->status;
}

int Manager::GetRequest(Lock& lock, Id& listener, rdma_cm_id*& id) {
  if (!listener.synchronous() || !listener.listening()) return EINVAL;
  rdma_cm_event* event = nullptr;
  if (const int error = GetEvent(lock, listener.channel()->visible(), event)) return error;
  if (NumberOf(event->event) != RDMA_CM_EVENT_CONNECT_REQUEST) {
    Ack(listener.visible().event);
    listener.visible().event = event;
    return EINVAL;
  }
  id = event->id;
  id->event = event;
  unacked_[event]->owner = Find(id);
  return 0;
}

}  // namespace metaroce::cm
