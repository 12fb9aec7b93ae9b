// The codec, the CRC, and a flow's work for one ack.

#include <benchmark/benchmark.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "transport/flow/send_tracker.h"
#include "transport/wire/codec.h"

namespace metaroce::bench {
namespace {

wire::DataPacket WriteOf(std::span<const std::byte> payload) {
  return {.base = {.opcode = wire::Opcode::kWrite},
          .reth = {.length = static_cast<uint32_t>(payload.size())},
          .payload = payload};
}

void Crc(benchmark::State& state) {
  const std::vector<std::byte> bytes(state.range(0), std::byte{0x5a});
  while (state.KeepRunning()) benchmark::DoNotOptimize(wire::Mcrc(bytes));
  state.SetBytesProcessed(state.iterations() * state.range(0));
}
// An ack, a write of 8 bytes, and full writes.
BENCHMARK(Crc)->Arg(32)->Arg(56)->Arg(48 + 1024)->Arg(48 + 4096)->Arg(48 + 8192);

// The argument picks one of the implementations that this processor has. 0 is a copy, then ISA-L.
void CopyWithCrc(benchmark::State& state) {
  const std::vector<std::byte> from(4096, std::byte{0x5a});
  std::vector<std::byte> to(48 + from.size());
  const wire::CopyWithCrc way = wire::WaysToCopyWithCrc()[state.range(0)];
  while (state.KeepRunning())
    benchmark::DoNotOptimize(way(to.data(), 48, from.data(), &to[48], from.size()));
  state.SetBytesProcessed(state.iterations() * std::ssize(from));
}
BENCHMARK(CopyWithCrc)->DenseRange(0, std::ssize(wire::WaysToCopyWithCrc()) - 1);

void EncodeWrite(benchmark::State& state) {
  const std::vector<std::byte> payload(state.range(0), std::byte{0x5a});
  std::vector<std::byte> out(payload.size() + wire::kMaxOverheadBytes);
  const wire::DataPacket packet = WriteOf(payload);
  while (state.KeepRunning()) benchmark::DoNotOptimize(wire::Encode(packet, {}, out.data()));
}
BENCHMARK(EncodeWrite)->Arg(8)->Arg(4096);

void DecodeWrite(benchmark::State& state) {
  const std::vector<std::byte> payload(state.range(0), std::byte{0x5a});
  std::vector<std::byte> bytes(payload.size() + wire::kMaxOverheadBytes);
  bytes.resize(wire::Encode(WriteOf(payload), {}, bytes.data()));
  while (state.KeepRunning()) {
    const wire::Pdu pdu(bytes, {});
    if (pdu.validity() != wire::Validity::kValid) return state.SkipWithError("not valid");
    benchmark::DoNotOptimize(pdu.AsData());
  }
}
BENCHMARK(DecodeWrite)->Arg(8)->Arg(4096);

// Sends a window of packets, and takes their ack from its bytes. With a hole, the first packet is
// resent after a selective ack, and a second ack covers it.
void Ack(benchmark::State& state, uint32_t window, bool hole) {
  const TransportConfig config;
  transport::SendTracker tracker;
  std::vector<std::byte> bytes(wire::kMaxAckBytes);
  uint32_t settled = 0;
  const auto take = [&](const wire::AckPacket& sent) {
    const size_t size = wire::Encode(sent, {}, bytes.data());
    const wire::AckPacket ack = wire::Pdu(std::span(bytes).first(size), {}).AsAck();
    if (tracker.Check(ack) != transport::SendTracker::AckCheck::kAccept) return;
    tracker.Apply(ack, {}, [&](const PacketId& /*first*/, uint32_t packets, bool /*delivered*/) {
      settled += packets;
    });
    tracker.DetectLosses(ack, {}, window, window, config);
  };
  while (state.KeepRunning()) {
    settled = 0;
    tracker.Add({}, {});
    tracker.AddTrain(window - 1);
    const wire::Fsn last = tracker.next() - 1;
    if (hole) {
      take({.cumulative_fsn = tracker.una() - 1,
            .max_fsn = last,
            .status = wire::AckStatus::kOutOfOrder,
            .delivered = Bitset256::Below(window) & ~Bitset256::Below(1)});
      if (!tracker.TakeResend({})) return state.SkipWithError("the hole was missed");
    }
    take({.cumulative_fsn = last, .max_fsn = last});
    if (settled != window) return state.SkipWithError("packets were left unacknowledged");
  }
  state.SetItemsProcessed(state.iterations() * window);
}
BENCHMARK_CAPTURE(Ack, in_order_15, 15, false);
BENCHMARK_CAPTURE(Ack, hole_15, 15, true);
BENCHMARK_CAPTURE(Ack, hole_128, 128, true);

}  // namespace
}  // namespace metaroce::bench
