#include "tests/simulation/stream.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"

namespace metaroce::simulation {

Stream::Stream(World& world, std::string name, const End& requester, const End& responder,
               uint32_t mtu)
    : world_(world),
      dice_(world.dice),
      plan_(world.scenario.work),
      requester_(requester),
      responder_(responder),
      mtu_(mtu),
      model_({.name = std::move(name),
              .unordered_requests = requester.plan.options.unordered_requests,
              .unordered_receives = responder.plan.options.unordered_receives,
              .rc_ordering = responder.transport.rc_ordering,
              .shared_receives =
                  responder.plan.shared_receives ? &responder.host.shared_receives() : nullptr,
              .word = NewBlock(responder.host, sizeof(uint64_t), false)},
             world.graveyard, world.journal) {}

BlockPtr Stream::NewBlock(Host& host, size_t size, bool in_pieces) {
  const size_t pieces = in_pieces && dice_.Chance(0.2) ? dice_.Spread(2, kMaxBuffers) : 1;
  return host.NewBlock(size, pieces, dice_);
}

size_t Stream::DrawSize() {
  if (std::exchange(long_message_due_, false)) {
    const size_t one_message = size_t{mtu_} << 16;
    return one_message + dice_.Spread(1, kLongestMessage - one_message);
  }
  switch (dice_.Below(10)) {
    case 0:
      return 0;
    case 1:
    case 2:
      return dice_.Spread(1, mtu_);
    case 3:
    case 4:
    case 5: {
      const size_t whole_packets = mtu_ * dice_.Spread(1, plan_.most_packets);
      return whole_packets + dice_.OneOf({-4, -3, -1, 0, 0, 0, 1, 3, 4});
    }
    default:
      return dice_.Between(1, mtu_ * plan_.most_packets);
  }
}

// ---- Requests

Doom Stream::DrawDoom(Operation operation) {
  if (model_.doomed() || !dice_.Chance(plan_.doomed)) return Doom::kNone;
  if (operation != Operation::kSend) return Doom::kBadTarget;
  return dice_.OneOf({Doom::kTooLong, Doom::kTooLong, Doom::kBadInvalidation});
}

Request Stream::DrawRequest(bool may_fail) {
  Request request = {.operation = plan_.operations[dice_.Below(plan_.operations.size())],
                     .options = {.id = model_.next_id(),
                                 .signalled = !dice_.Chance(plan_.unsignalled),
                                 .fence = dice_.Chance(plan_.fence),
                                 .completion_fence = dice_.Chance(plan_.completion_fence),
                                 .more = dice_.Chance(0.1),
                                 .solicited = dice_.Chance(plan_.solicited)}};
  if (may_fail) request.doom = DrawDoom(request.operation);
  if (request.is_atomic()) {
    request.local = NewBlock(requester_.host, sizeof(uint64_t), false);
    return request;
  }
  long_message_due_ = plan_.long_message && !std::exchange(world_.had_long_message, true);
  if (dice_.Chance(long_message_due_ ? 0.7 : 0.3))
    request.options.immediate = static_cast<uint32_t>(dice_.Next());
  request.operation == Operation::kSend ? DrawSend(request) : DrawTransfer(request);

  const size_t size = request.contents.size();
  request.local = NewBlock(requester_.host, size, true);
  if (request.operation == Operation::kRead) return request;
  request.local->Fill(request.contents);
  request.options.inline_data = size <= kMaxInlineBytes && dice_.Chance(0.2);
  return request;
}

void Stream::DrawSend(Request& request) {
  size_t size = DrawSize();
  std::optional<size_t> room;
  const auto& pending = model_.receives().pending;
  if (responder_.plan.shared_receives) {
    room = plan_.shared_receive_bytes;
  } else if (const auto posted = pending.find(model_.receives_needed()); posted != pending.end()) {
    room = posted->second.buffer->size();
  }
  if (request.doom == Doom::kTooLong) {
    size = room.value_or(size) + dice_.Spread(1, 2 * mtu_);
  } else if (size > room.value_or(size)) {
    size = dice_.Chance(0.5) ? *room : dice_.Between(0, *room);
  }
  request.contents = DrawContents(dice_, size);

  RequestOptions& options = request.options;
  if (request.doom == Doom::kBadInvalidation) {
    options.immediate.reset();
    options.invalidate_key = ~model_.options().word->remote().key;
  } else if (!options.immediate && dice_.Chance(0.15)) {
    request.victim = last_written_ != nullptr ? std::exchange(last_written_, nullptr)
                                              : NewBlock(responder_.host, 8, false);
    options.invalidate_key = request.victim->remote().key;
  } else if (size < 8 && responder_.plan.shared_receives && model_.options().unordered_receives) {
    // Nothing else would tell the model which message a receive had got.
    options.immediate = static_cast<uint32_t>(dice_.Next());
  }
}

void Stream::DrawTransfer(Request& request) {
  // An empty request names no memory, so no key is wrong for it.
  const size_t size = std::max<size_t>(DrawSize(), request.doom == Doom::kNone ? 0 : 1);
  request.contents = DrawContents(dice_, size);
  request.remote = NewBlock(responder_.host, size, false);
  if (request.operation == Operation::kRead) request.remote->Fill(request.contents);
}

RemoteBuffer Stream::DrawTarget(const Request& request) {
  RemoteBuffer target = (request.is_atomic() ? model_.options().word : request.remote)->remote();
  if (request.doom == Doom::kNone) return target;
  const BlockPtr& invalidated = model_.invalidated();
  if (invalidated != nullptr && invalidated->size() >= target.size) return invalidated->remote();
  if (dice_.Chance(0.5)) {
    target.key = ~target.key;
  } else {
    target.address += 24;  // Its end lies beyond the guard bytes, and so beyond the region.
  }
  return target;
}

absl::Status Stream::PostAtomic(Tag& tag, Request& request) {
  const LocalBuffer original = request.local->pieces()[0];
  const RemoteBuffer target = DrawTarget(request);
  const uint64_t operand = dice_.Next();
  request.before = model_.last_word();
  if (request.operation == Operation::kFetchAdd) {
    request.after = request.before + operand;
    return tag.FetchAdd(original, target, operand, request.options);
  }
  const bool swaps = dice_.Chance(0.7);
  request.after = swaps ? operand : request.before;
  return tag.CompareSwap(original, target, request.before + (swaps ? 0 : 1), operand,
                         request.options);
}

bool Stream::Post(Tag& tag, Request request) {
  const std::span<const LocalBuffer> local = request.local->pieces();
  absl::Status status;
  if (request.is_atomic()) {
    status = PostAtomic(tag, request);
  } else if (request.operation == Operation::kSend) {
    status = tag.Send(local, request.options);
  } else if (request.operation == Operation::kWrite) {
    status = tag.Write(local, DrawTarget(request), request.options);
  } else {
    status = tag.Read(local, DrawTarget(request), request.options);
  }
  const QueuePairOptions& queue = requester_.plan.options;
  if (model_.incomplete() >= queue.send_depth) {
    if (absl::IsResourceExhausted(status)) return false;
    if (queue.slots_until_polled && !queue.unordered_requests) {
      world_.journal.Fail(model_.options().name + ": a slot was free before it was polled");
    }
  }
  world_.journal.ExpectOk(status);
  if (world_.journal.tracing()) {
    world_.journal.Trace(model_.options().name + ": posted " + Describe(request));
  }
  ++world_.tally.requests;
  if (request.doom != Doom::kNone) ++world_.tally.doomed;
  if (request.operation == Operation::kWrite) last_written_ = request.remote;
  model_.OnPosted(std::move(request));
  return true;
}

bool Stream::PostRequest(Tag& tag, bool may_fail) {
  const size_t depth = requester_.plan.options.send_depth;
  if (model_.incomplete() >= depth && !dice_.Chance(plan_.tight_cq ? 0.5 : 0.02)) return false;
  Request request = DrawRequest(may_fail);
  // Otherwise the queue could look full for good.
  if (model_.incomplete() + 1 >= depth) {
    request.options.signalled = request.options.completion_fence = true;
  }
  return Post(tag, std::move(request));
}

void Stream::PostLastRequest(Tag& tag) {
  if (model_.incomplete() == 0 || model_.ExpectsCompletion()) return;
  Request request = DrawRequest(false);
  request.options.signalled = request.options.completion_fence = true;
  Post(tag, std::move(request));
}

void Stream::Ping(Tag& tag, size_t planes, uint32_t mtu) {
  const PingOptions options = {.plane = static_cast<uint32_t>(dice_.Below(planes)),
                               .bytes = static_cast<uint32_t>(dice_.Spread(0, mtu)),
                               .timeout = std::chrono::milliseconds(2)};
  world_.journal.ExpectOk(tag.Ping(options));
  model_.OnPinged();
}

// ---- Receives

size_t Stream::DrawReceiveSize(const Request* taker) {
  if (taker == nullptr) return DrawSize();
  if (taker->operation != Operation::kSend) return dice_.OneOf({0, 0, 8});
  const size_t size = taker->contents.size();
  if (taker->doom == Doom::kTooLong) return size - dice_.Spread(1, size);
  return dice_.Chance(0.5) ? size : size + dice_.Spread(1, 2 * mtu_);
}

bool Stream::PostReceives(Tag& tag) {
  if (responder_.plan.shared_receives) return false;
  Receives& receives = model_.receives();
  const uint64_t before = receives.posted;
  while (receives.posted < model_.receives_needed() + responder_.plan.receives_ahead &&
         receives.pending.size() < responder_.plan.options.receive_depth) {
    const uint64_t id = receives.posted++;
    const Request* taker = id < model_.receives_needed() ? model_.TakerOf(id) : nullptr;
    const Receive receive = {NewBlock(responder_.host, DrawReceiveSize(taker), true),
                             dice_.Chance(plan_.completion_fence)};
    if (world_.journal.tracing()) {
      world_.journal.Trace(absl::StrFormat("%s: posted receive %d of %d bytes%s",
                                           model_.options().name, id, receive.buffer->size(),
                                           receive.completion_fence ? ", completion fence" : ""));
    }
    world_.journal.ExpectOk(tag.Receive(receive.buffer->pieces(), {id, receive.completion_fence}));
    receives.pending[id] = receive;
  }
  return receives.posted != before;
}

}  // namespace metaroce::simulation
