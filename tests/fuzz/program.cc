#include "tests/fuzz/program.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace metaroce::fuzz {
namespace {

using namespace std::chrono_literals;

// Limits are low and times short, so that a short script meets them.
Config PickConfig(Input& in, const std::string& key_file) {
  Config config = {.psp_key_file = key_file};
  TransportConfig& transport = config.transport;
  transport.mtu = in.Pick({256, 512});
  transport.send_last = !in.OneIn(4);
  transport.accept_send_without_last = in.OneIn(2);
  transport.max_reads = in.Pick({64, 2});
  transport.max_responses = in.Pick({256, 2});
  transport.rc_ordering = in.OneIn(2);
  transport.fail_on_overflow = in.OneIn(2);
  transport.flows = in.Pick({4, 1, 32});
  transport.receive_flows = in.Pick({256, 256, 256, 3});
  transport.average_window = in.Pick({30, 1});
  transport.sack =
      in.Pick({SackMode::kAdaptive, SackMode::kImmediate, SackMode::kDelayed, SackMode::kOff});
  transport.rto_packets = in.Pick({1, 0});
  transport.ack_delay = in.Pick({50us, 0us});
  transport.max_rto = 8ms;
  transport.timeout = 50ms;
  transport.hrnr_timeout = in.Pick({50ms, 2ms});
  transport.request_timeout = in.Pick({0ms, 0ms, 10ms});
  transport.keepalive = in.Pick({0ms, 5ms});
  transport.brnr_timeout = in.Pick({0ms, 10ms});
  transport.fast_start_idle = in.Pick({0ms, 1ms});
  transport.congestion_control = in.Pick<const char*>({"telemetry", "baseline"});
  transport.omega = in.Pick({10us, 0us});
  transport.port_debounce = in.Pick({5000us, 20us});
  transport.probe_interval = in.Pick({5000us, 100us});
  if (in.OneIn(3)) transport.wiring.fill(0xffff);
  return config;
}

}  // namespace

Program::Program(Input& in, SimNetwork& network, const std::string& key_file)
    : in_(in),
      device_(network.AddDevice(PickConfig(in, key_file)).value()),
      domain_(device_.CreateProtectionDomain()),
      other_domain_(device_.CreateProtectionDomain()),
      arena_(domain_, other_domain_),
      ledger_(arena_),
      cq_(device_.CreateCompletionQueue().value()),
      small_cq_(device_.CreateCompletionQueue({.capacity = 2, .id = 1}).value()),
      shared_(domain_.CreateSharedReceiveQueue({.depth = 8}).value()) {
  CreateQueuePair();
}

QueuePairOptions Program::PickOptions() {
  return {.send_depth = in_.Pick<uint32_t>({64, 4}),
          .receive_depth = in_.Pick<uint32_t>({64, 4}),
          .shared_receives = in_.OneIn(4) ? &shared_ : nullptr,
          .unordered_requests = in_.OneIn(3),
          .unordered_receives = !device_.config().transport.rc_ordering && in_.OneIn(2)};
}

void Program::CreateQueuePair() {
  const QueuePairOptions options = PickOptions();
  lanes_[0] = {&qp_.emplace(domain_.CreateQueuePair(cq_, options).value()), options};
  for (size_t index = 1; index < kTags.size(); ++index) {
    if (!in_.OneIn(4)) CreateTag(index);
  }
}

void Program::CreateTag(size_t index) {
  const QueuePairOptions options = PickOptions();
  const bool small = in_.OneIn(4);
  absl::StatusOr<Tag> tag = qp_->CreateTag(kTags[index], small ? small_cq_ : cq_, options);
  if (!tag.ok()) return;
  if (small) on_small_cq_.push_back(kTags[index]);
  lanes_[index] = {&tags_[index].emplace(*std::move(tag)), options};
}

void Program::DestroyTag(size_t index) {
  tags_[index].reset();
  lanes_[index] = {};
  // The next tag of this number may use the other queue, and so be polled first.
  Poll();
  ledger_.Forgive(kTags[index]);
}

void Program::Connect(Peer& peer) {
  // The peer starts afresh only if the engine does.
  if (connected_) return;
  const Address address = peer.Meet(qp_->address());
  const Contact contact = {{{0, address.planes[0].host}},
                           address.qp_number,
                           std::max(address.mtu, address.max_payload),
                           address.first_msn,
                           address.first_csn};
  connected_ = (in_.OneIn(6) ? qp_->Discover(contact) : qp_->Connect(address)).ok();
}

const Program::Lane& Program::PickLane() {
  const Lane& lane = lanes_[in_.OneIn(2) ? in_.Below(lanes_.size()) : 0];
  return lane.tag != nullptr ? lane : lanes_[0];
}

std::vector<LocalBuffer> Program::PickBuffers(size_t size) {
  std::vector<LocalBuffer> buffers;
  for (size_t parts = in_.Pick({1, 1, 1, 2, 3}); parts > 0; --parts) {
    const auto kind = static_cast<Arena::Kind>(in_.OneIn(8) ? in_.Below(Arena::kKinds)
                                                            : uint32_t{Arena::kPrivate});
    const size_t part = size / parts;
    const size_t offset = in_.Below(16) * (Arena::kRegionBytes - part) / 15;
    buffers.push_back(arena_.local(kind).Slice(offset, part));
    size -= part;
  }
  return buffers;
}

RequestOptions Program::PickRequestOptions(Operation operation) {
  RequestOptions options = {.id = ledger_.next_id(),
                            .signalled = !in_.OneIn(8),
                            .fence = in_.OneIn(16),
                            .completion_fence = in_.OneIn(8),
                            .more = in_.OneIn(8)};
  if (operation == Operation::kFetchAdd || operation == Operation::kCompareSwap) return options;
  if (in_.OneIn(4)) options.immediate = 1;
  if (operation == Operation::kSend && in_.OneIn(8)) options.invalidate_key = 2;
  options.inline_data = operation != Operation::kRead && in_.OneIn(8);
  return options;
}

absl::Status Program::Post(Tag& tag, const Ledger::Post& post, const RequestOptions& options) {
  constexpr RemoteBuffer kRemote = {0x10000, Arena::kRegionBytes, 3};
  // Inline data needs no region, so it would be read from a destroyed one too.
  std::vector<std::byte> bytes(options.inline_data ? post.buffers[0].size : 0);
  const Buffers buffers = options.inline_data ? Buffers(LocalBuffer{bytes.data(), bytes.size()})
                                              : Buffers(post.buffers);
  switch (post.operation) {
    case Operation::kWrite:
      return tag.Write(buffers, kRemote, options);
    case Operation::kSend:
      return tag.Send(buffers, options);
    case Operation::kRead:
      return tag.Read(buffers, kRemote, options);
    case Operation::kFetchAdd:
      return tag.FetchAdd(post.buffers[0], kRemote, 1, options);
    default:
      return tag.CompareSwap(post.buffers[0], kRemote, 1, 2, options);
  }
}

void Program::PostRequest() {
  const Lane& lane = PickLane();
  const auto operation =
      in_.Pick({Operation::kWrite, Operation::kSend, Operation::kSend, Operation::kRead,
                Operation::kRead, Operation::kFetchAdd, Operation::kCompareSwap});
  const bool atomic = operation == Operation::kFetchAdd || operation == Operation::kCompareSwap;
  const RequestOptions options = PickRequestOptions(operation);
  const size_t size = in_.Pick<size_t>({8, 0, 1, 255, 256, 257, 1024, Arena::kRegionBytes});
  Ledger::Post post = {operation, lane.tag->tag_number(), PickBuffers(size), options.signalled,
                       !lane.options.unordered_requests};
  if (atomic || options.inline_data) post.buffers.resize(1);
  if (atomic) post.buffers[0] = arena_.local(Arena::kPrivate).Slice(size / 2, sizeof(uint64_t));
  if (Post(*lane.tag, post, options).ok()) ledger_.Add(std::move(post));
}

void Program::PostReceives() {
  const Lane& lane = PickLane();
  const bool shared = lane.options.shared_receives != nullptr;
  for (uint32_t count = 1 + in_.Below(3); count > 0; --count) {
    Ledger::Post post = {
        .buffers = PickBuffers(in_.Pick<size_t>({2048, 2048, 2048, 2048, 512, 256, 7, 0}))};
    const ReceiveOptions options = {.id = ledger_.next_id(), .completion_fence = in_.OneIn(8)};
    if (!shared) post.tag = lane.tag->tag_number();
    post.ordered = !shared && !lane.options.unordered_receives;
    const absl::Status status =
        shared ? shared_.Receive(post.buffers, options) : lane.tag->Receive(post.buffers, options);
    if (status.ok()) ledger_.Add(std::move(post));
  }
}

void Program::Ping() {
  Tag& tag = *PickLane().tag;
  const PingOptions options = {ledger_.next_id(), in_.Below(2),
                               in_.Pick<uint32_t>({0, 5, 256, 513}), 5ms};
  if (tag.Ping(options).ok()) ledger_.Add({Operation::kPing, tag.tag_number()});
}

void Program::Poll() {
  Drain(cq_);
  Drain(small_cq_);
  while (const std::optional<AsyncEvent> event = device_.PollEvent())
    FUZZ_CHECK(event->cause.ok() == (event->kind == EventKind::kPortUp));
}

void Program::Drain(CompletionQueue& cq) {
  std::array<Completion, 4> batch;
  while (true) {
    const absl::StatusOr<size_t> count = cq.Poll(batch);
    if (!count.ok()) {
      FUZZ_CHECK(&cq == &small_cq_ && absl::IsDataLoss(count.status()));
      overflowed_ = true;
    }
    if (count.value_or(0) == 0) return;
    // Do this while their buffers may still be written.
    arena_.Check();
    for (const Completion& completion : std::span(batch).first(*count))
      ledger_.Complete(completion);
  }
}

void Program::ToggleRegion() { arena_.Toggle(static_cast<Arena::Kind>(in_.Below(Arena::kKinds))); }

void Program::ToggleTag() {
  const size_t index = 1 + in_.Below(kTags.size() - 1);
  tags_[index] ? DestroyTag(index) : CreateTag(index);
}

void Program::TogglePlane() {
  const size_t plane = in_.Below(planes());
  if (device_.plane_states()[plane].drained) {
    FUZZ_CHECK(device_.Restore(plane).ok());
  } else {
    const bool drained = device_.Drain(plane).ok();
    FUZZ_CHECK(device_.plane_states()[plane].drained == drained);
  }
}

void Program::Abort() { qp_->Abort(); }

void Program::Reset() {
  FUZZ_CHECK(qp_->Reset().ok());
  connected_ = false;
}

void Program::Replace() {
  qp_.reset();
  ledger_.Forgive(0);
  for (size_t index = 1; index < kTags.size(); ++index) DestroyTag(index);
  connected_ = false;
  CreateQueuePair();
}

void Program::Finish() {
  Abort();
  Poll();
  if (overflowed_) {
    for (const uint8_t tag : on_small_cq_) ledger_.Forgive(tag);
  }
  ledger_.CheckSettled();
}

}  // namespace metaroce::fuzz
