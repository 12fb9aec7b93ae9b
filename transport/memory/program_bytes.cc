#include "transport/memory/program_bytes.h"

#include <atomic>
#include <cstring>

#include "transport/memory/region_table.h"
#include "transport/wire/train.h"

namespace metaroce::transport {
namespace {

template <typename Copy>
bool Guarded(const RegionTable& regions, const std::byte* data, size_t size, uint32_t key,
             Copy copy) {
  MemoryGuard* const guard = regions.guard();
  if (guard != nullptr) {
    return guard->Run(data, size, [=, &regions] { return regions.IsLost(key, data, size); }, copy);
  }
  copy();
  return true;
}

template <typename Change>
bool ChangeWord(const RegionTable& regions, const LocalBuffer& word, Change change) {
  return Guarded(regions, word.data, sizeof(uint64_t), word.key, [&] {
    const std::atomic_ref<uint64_t> atomic(*reinterpret_cast<uint64_t*>(word.data));
#if defined(__SANITIZE_THREAD__)  // A fault in any but a relaxed one would leave its lock held.
    atomic.fetch_add(0, std::memory_order_relaxed);
#endif
    change(atomic);
  });
}

}  // namespace

bool ProgramBytes::Load(size_t offset, std::span<std::byte> into) const {
  const std::byte* const from = buffer_.data + offset;
  return into.empty() || Guarded(*regions_, from, into.size(), buffer_.key,
                                 [=] { std::memcpy(into.data(), from, into.size()); });
}

bool ProgramBytes::Store(size_t offset, std::span<const std::byte> bytes) const {
  std::byte* const to = buffer_.data + offset;
  return bytes.empty() || Guarded(*regions_, to, bytes.size(), buffer_.key,
                                  [=] { std::memcpy(to, bytes.data(), bytes.size()); });
}

bool ProgramBytes::StoreInOrder(size_t offset, std::span<const std::byte> bytes) const {
  std::byte* const to = buffer_.data + offset;
  return bytes.empty() ||
         Guarded(*regions_, to, bytes.size(), buffer_.key, [=] { CopyInOrder(to, bytes); });
}

uint32_t ProgramBytes::StoreEach(size_t piece_bytes,
                                 absl::FunctionRef<const std::byte*()> next) const {
  volatile uint32_t stored = 0;  // Volatile, because it is read after siglongjmp().
  Guarded(*regions_, buffer_.data, buffer_.size, buffer_.key, [&] {
    std::byte* to = buffer_.data;
    for (size_t room = buffer_.size; room >= piece_bytes; room -= piece_bytes, to += piece_bytes) {
      const std::byte* const piece = next();
      if (piece == nullptr) return;
      std::memcpy(to, piece, piece_bytes);
      stored = stored + 1;
    }
  });
  return stored;
}

bool ProgramBytes::FetchAdd(uint64_t addend, uint64_t& original) const {
  return ChangeWord(*regions_, buffer_,
                    [&](std::atomic_ref<uint64_t> word) { original = word.fetch_add(addend); });
}

bool ProgramBytes::CompareSwap(uint64_t expected, uint64_t desired, uint64_t& original) const {
  original = expected;
  return ChangeWord(*regions_, buffer_, [&](std::atomic_ref<uint64_t> word) {
    word.compare_exchange_strong(original, desired);
  });
}

size_t EncodeData(const RegionTable& regions, const wire::DataPacket& packet,
                  const wire::Framing& framing, std::byte* out) {
  if (packet.payload_key == 0 || packet.payload.empty()) return wire::Encode(packet, framing, out);
  size_t size = 0;
  const bool read = Guarded(regions, packet.payload.data(), packet.payload.size(),
                            packet.payload_key, [&] { size = wire::Encode(packet, framing, out); });
  return read ? size : 0;
}

uint32_t EncodeTrain(const RegionTable& regions, const wire::DataPacket& leader,
                     const wire::Framing& framing, uint32_t packets, uint32_t first_asking,
                     Outbox& outbox) {
  const size_t before = outbox.datagrams().size();
  const size_t mtu = leader.payload.size();
  const std::byte* const payloads = leader.payload.data() + mtu;
  Guarded(regions, payloads, packets * mtu, leader.payload_key, [=, &framing, &outbox] {
    const Datagram last = outbox.datagrams().back();
    wire::Train train(last.bytes, framing);
    for (uint32_t i = 0; i < packets; ++i) {
      train.Write(payloads + i * mtu, i >= first_asking, outbox.next());
      outbox.Commit(train.pdu_bytes(), last.route);
      // If the next payload faults, this packet must already be counted in the outbox.
      std::atomic_signal_fence(std::memory_order_seq_cst);
    }
  });
  return outbox.datagrams().size() - before;
}

}  // namespace metaroce::transport
